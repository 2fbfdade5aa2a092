"""The `xasc` and `xasc-opt` commands: arguments and rendering only."""

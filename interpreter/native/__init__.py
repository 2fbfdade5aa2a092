"""The native engine: whole launches compiled with LLVM."""

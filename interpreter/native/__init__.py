"""The native engine: vector functions compiled with LLVM."""

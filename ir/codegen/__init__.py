"""LLVM translation, objects and the C library."""

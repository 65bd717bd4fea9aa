"""The translation to LLVM IR, for hosts and for PTX, and from there to machine code."""

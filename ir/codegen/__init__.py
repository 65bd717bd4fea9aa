"""Translation to LLVM, object files and C libraries."""

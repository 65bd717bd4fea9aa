"""LLVM for the ops of the upstream dialects. Each module has a table, `EMITTERS`."""

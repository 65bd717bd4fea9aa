"""LLVM for the `rt` ops that `unpacked-api` leaves, and the thread pool."""

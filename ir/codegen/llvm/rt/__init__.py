"""LLVM for the `rt` ops that `unpacked-api` leaves, and the thread pool."""

from ir.codegen.llvm.emitter import Emitters
from ir.codegen.llvm.rt import calls, pointers, threads

EMITTERS = Emitters({**calls.EMITTERS, **pointers.EMITTERS, **threads.EMITTERS})

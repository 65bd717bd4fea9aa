"""Sets the number of threads of a module, as far as its stage allows."""

from __future__ import annotations

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.dialects import rt
from ir.rewrite.staging import has_passed
from ir.support.diagnostics import warn
from ir.support.errors import Error, counted
from ir.target.host import host_of


def set_threads(module: ModuleOp, threads: int) -> None:
    """Fewer will do at any stage. More need kernels that are divided for them, and scratch space for each."""
    planned = metadata.thread_count(module)
    if threads > planned and has_passed(module, "legalize"):
        warn(
            f"the module has been lowered for {counted(planned, 'thread')}, so it cannot use {threads}; "
            f"lower it again with 'ir-opt --threads {threads}', or start from a stage before 'legalize'"
        )
        return
    metadata.write(module, metadata.THREADS, threads)
    check_threads(module)
    if threads < planned and has_passed(module, "unpacked-api"):
        for op in module.walk():
            if isinstance(op, rt.Parallel):
                op.threads = min(op.threads, threads)
            elif isinstance(op, rt.Threads):
                op.count = min(op.count, threads)


def check_threads(module: ModuleOp) -> None:
    threads, host = metadata.thread_count(module), host_of(module)
    if threads > 1 and host.machine.is_microcontroller:
        raise Error(f"{host.cpu} has no threads, so it cannot use {threads}")

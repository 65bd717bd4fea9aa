"""Calls that return a status, on one thread or on several."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ir.core.attributes import DictAttr, from_attribute
from ir.core.codecs import SIZE, SIZES, SYMBOL, choice
from ir.core.facts import Access
from ir.core.fields import attribute, operand, operands, optional_attribute, results
from ir.core.operation import Executor, Op
from ir.core.sizes import certainly
from ir.core.types import I32, INDEX, FunctionType
from ir.dialects import func
from ir.dialects.rt.base import ADDRESS, dialect
from ir.dialects.rt.simulator import SIMULATES, simulate_hook, simulate_region
from ir.support.diagnostics import DiagnosticError

MAX_THREADS = 2**16 - 1

THREAD_RECORD_BYTES = 128
"""Two cache lines, which some CPUs fetch together."""


def thread_pool_bytes(threads: int) -> int:
    """The memory of a thread pool: four records that its threads share, and one for each."""
    return (4 + threads) * THREAD_RECORD_BYTES


class StatusCall(Op):
    """Calls a function whose first result is a status, and unless that is 0 returns it at once."""

    callee = attribute(SYMBOL)
    work = optional_attribute(SIZE)
    """Marks the call of a kernel or a region, and counts its arithmetic operations."""

    def require_type(self, type: FunctionType) -> None:
        wanted = func.callee_of(self, self.callee).function_type
        if type != wanted:
            raise self.error(f"calls @{self.callee} with type {type}, but it has type {wanted}")

    def invoke(self, executor: Executor, arguments: Sequence[Any]) -> Sequence[Any]:
        status, *values = executor.call(executor.symbol(self, self.callee), arguments)
        if status:
            raise DiagnosticError(f"@{self.callee} failed with status {status}", self.location)
        return values


@dialect.op("call")
class Call(StatusCall):
    """Call `callee`, whose first result is an `i32` status, and give its other results.

    Any status but 0 is returned from the enclosing function, after the cleanups around this op.
    """

    arguments = operands(access=Access.ANY)
    outputs = results()
    region = optional_attribute(SYMBOL)
    """The offloaded region whose code `callee` is, for the interpreter. Equal regions share their code."""

    def verify(self) -> None:
        if self.region is not None:
            func.callee_of(self, self.region)
        outputs = (I32, *(value.type for value in self.results))
        self.require_type(FunctionType(tuple(value.type for value in self.operands), outputs))

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        simulated = executor.symbol(self, self.callee).attributes.get(SIMULATES)
        if not isinstance(simulated, DictAttr):
            return self.invoke(executor, operands)
        if self.region is None:
            simulate_hook(self, from_attribute(simulated).get("hook"), operands)
        else:
            simulate_region(executor, self, executor.symbol(self, self.region), from_attribute(simulated), operands)
        return ()


@dialect.op("parallel")
class Parallel(StatusCall):
    """Like `rt.call`, for a kernel that also takes a range of tasks: the threads of `pool` share them out.

    Thread `t` gets the last argument advanced by `t * scratch` bytes, and only the first `threads` take part.
    No more do than there are tasks, or than `useful_threads` if it is given. `sizes` go before the range, as indices.
    """

    pool = operand(ADDRESS, Access.WRITE)
    arguments = operands(ADDRESS, Access.ANY)
    sizes = attribute(SIZES, default=())
    tasks = attribute(SIZE)
    threads = attribute(int)
    useful_threads = optional_attribute(SIZE)
    scratch = attribute(SIZE, default=0)

    def verify(self) -> None:
        if not 1 <= self.threads <= MAX_THREADS or certainly(self.threads > self.tasks):
            raise self.error(f"cannot share {self.tasks} tasks among {self.threads} threads")
        if self.scratch != 0 and not self.arguments:
            raise self.error("needs an argument for its scratch space")
        indices = [INDEX] * (len(self.sizes) + 2)
        self.require_type(FunctionType((*(value.type for value in self.arguments), *indices), (I32,)))

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        tasks, scratch, *sizes = map(executor.size, (self.tasks, self.scratch, *self.sizes))
        useful = tasks if self.useful_threads is None else executor.size(self.useful_threads)
        threads = max(1, min(self.threads, tasks, useful))
        bounds = [tasks * thread // threads for thread in range(threads + 1)]
        # The last share goes first, so that a kernel whose tasks depend on each other shows.
        for thread, (begin, end) in reversed(list(enumerate(pairwise(bounds)))):
            arguments = list(operands[1:])
            if scratch:
                arguments[-1] = arguments[-1].advanced(thread * scratch)
            self.invoke(executor, [*arguments, *sizes, begin, end])
        return ()


@dialect.op("threads")
class Threads(Op):
    """Manage the pool of `count` threads, the caller's among them, whose memory is at `pool`.

    `start` makes the threads, `resume` makes them again if the process has forked since, and `stop` ends them.
    """

    pool = operand(ADDRESS, Access.WRITE)
    action = attribute(choice("start", "resume", "stop"))
    count = attribute(int)

    def verify(self) -> None:
        if not 1 <= self.count <= MAX_THREADS:
            raise self.error(f"needs from 1 to {MAX_THREADS} threads, but got {self.count}")

    def evaluate(self, pool: Any) -> None:
        return None

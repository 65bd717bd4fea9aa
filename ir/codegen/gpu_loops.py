"""Checks that a kernel's loops run to their end. Some drivers cut long ones short in silence, to prevent a hang."""

from __future__ import annotations

import math

from ir.core.builder import Builder
from ir.core.operation import Value
from ir.dialects import arith, gpu, rt, scf
from ir.support.location import Location

_TRUSTED_ROUNDS = 1 << 15
"""Of all a thread's loops together: half of what lavapipe allows. A check costs the host a read of the status."""
_MESSAGE = "the device's driver cut a long loop short; exclude this op from the back end, or use another device"


def check_long_loops(kernel: gpu.Func, location: Location) -> None:
    """Where a thread may go round more often than any driver is trusted to. A failure names `location`."""
    loops = kernel.find_all(scf.For)
    if sum(map(_rounds, loops)) > _TRUSTED_ROUNDS:
        for loop in loops:
            reached = _carry_counter(loop)
            after = Builder.after(loop)
            has_ended = after(arith.CmpI, reached, loop.upper_bound, predicate="uge" if loop.unsigned else "sge")
            after.op(rt.Check, has_ended, message=_MESSAGE).location = location


def _rounds(loop: scf.For) -> float:
    """In one thread, at most. The test that ends the loop counts as one."""
    rounds = 1.0
    for each in (loop, *(outer for outer in loop.ancestors() if isinstance(outer, scf.For))):
        lower, upper, step = map(arith.known_integer, each.operands[:3])
        if lower is None or upper is None or not step:
            return math.inf
        rounds *= len(range(lower, upper, step)) + 1
    return rounds


def _carry_counter(loop: scf.For) -> Value:
    """A new result of the loop: the counter of the first round that it did not run."""
    counter, end = loop.block.arguments[0], loop.block.terminator
    loop.set_operands([*loop.operands, loop.lower_bound])
    loop.block.add_argument(counter.type)
    end.set_operands([*end.operands, Builder.before(end)(arith.AddI, counter, loop.step)])
    loop.results = (*loop.results, Value(counter.type, loop, len(loop.results)))
    return loop.results[-1]

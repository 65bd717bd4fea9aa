"""How a group's kernel reads its operands and stores its result. Schedules see only this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from ir.core.index import ZERO, Index, Position, flatten
from ir.core.kernel import Lanes, Movement, Reader, TensorOp
from ir.core.operation import Op, Value
from ir.core.types import I32
from ir.kernels.gpu.builder import GpuBuilder
from ir.kernels.gpu.grouping import Group
from ir.support.rounding import divide_up


@dataclass(eq=False)
class Temporary:
    """A buffer that holds no value of the graph."""

    byte_size: int


STATUS = Temporary(I32.byte_size)
"""The device's status word. It holds 0 until a check fails, and then the status of the first that did."""

Failure = Callable[[Op, str], int]
"""Gives the status that stands for a message about an op."""


@dataclass
class Access:
    group: Group
    failure: Failure
    _statuses: dict[tuple[Op, str], int] = field(default_factory=dict)

    def reader(self, k: GpuBuilder, value: Value) -> Reader:
        return lambda at: k.once((value, at), lambda: self._read(k, value, at))

    def _read(self, k: GpuBuilder, value: Value, at: Position) -> Lanes:
        op, constant = value.producer, value.constant
        if op is not None and op in self.group.inlined:
            return self.compute(k, op, at)
        if constant is not None and (constant.size == 1 or not any(constant.strides)):
            return k.constant(constant.flat[0].item(), value.element)
        memory = k.parameter(value, value.element, value.shaped.count, written=False)
        return k.load(memory, flatten(at, value.shape), value.element)

    def compute(self, k: GpuBuilder, op: Op, at: Position, readers: Sequence[Reader] | None = None) -> Lanes:
        """An element of `op`, by the op's own definition."""
        assert isinstance(op, TensorOp)
        outer, k.on_failure = k.on_failure, partial(self._report, k, op)
        element = op.compute(k, at, *(readers or [self.reader(k, operand) for operand in op.operands]))
        k.on_failure = outer
        return element if isinstance(op, Movement) else k.cast(element, op.result.element)

    def _report(self, k: GpuBuilder, op: Op, message: str) -> None:
        if (op, message) not in self._statuses:
            self._statuses[op, message] = self.failure(op, message)
        word = k.parameter(STATUS, I32, 1, written=True)
        is_first = k.compare("eq", k.load(word, ZERO, I32), 0)
        k.when(is_first, lambda: k.store(word, ZERO, k.constant(self._statuses[op, message], I32)))

    def store(self, k: GpuBuilder, at: Position, element: Lanes) -> None:
        """Take the root's element `at` a position through the epilogue, and into memory."""
        value = self.group.root.result
        known = {value: k.cast(element, value.element)}
        for op in self.group.epilogue:
            if isinstance(op, Movement):
                moved = op.destination(at)
                assert moved is not None
                at, known[op.result] = moved, known[value]
            else:
                readers = [_always(known[x]) if x in known else self.reader(k, x) for x in op.operands]
                known[op.result] = self.compute(k, op, at, readers)
            value = op.result
        memory = k.parameter(value, value.element, value.shaped.count, written=True)
        k.store(memory, flatten(at, value.shape), known[value])

    def distance(self, value: Value, position: Callable[[Index], Position]) -> int:
        """How many elements apart `position(0)` and `position(1)` of `value` lie in memory."""
        first, second = position(Index(0)), position(Index(1))
        while isinstance(op := value.producer, Movement) and op in self.group.inlined:
            value, first, second = op.operands[0], op.source(first), op.source(second)
        return abs((flatten(second, value.shape) - flatten(first, value.shape)).constant)


def _always(element: Lanes) -> Reader:
    return lambda _: element


def power_of_two(count: int) -> int:
    """The least that is not below `count`."""
    return 1 << (count - 1).bit_length()


def map_kernel(schedule: str, count: int, body: Callable[[GpuBuilder, Index], None]) -> GpuBuilder:
    """A kernel with a thread for each of `count` indices."""
    threads = min(256, max(32, power_of_two(count)))
    k = GpuBuilder(schedule, divide_up(count, threads), threads)
    index = k.group * threads + k.thread
    k.when_inside((index,), (count,), lambda: body(k, k.named(index, count)))
    return k

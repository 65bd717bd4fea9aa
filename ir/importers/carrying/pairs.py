"""An output that becomes an input of the next run, and what a run does to the value."""

from __future__ import annotations

from dataclasses import dataclass

from ir.core.operation import Block, Value
from ir.core.sizes import Size
from ir.core.types import TensorType
from ir.dialects import nn
from ir.support.errors import CarryMismatch, Error


@dataclass
class Step:
    """`block` makes the `new` value, and is all that uses the `old`."""

    block: Block
    old: Value
    new: Value

    @property
    def aliases(self) -> list[Value]:
        """The old value, and then the same tensor with the sizes that the graph ties its names to."""
        found = [self.old]
        while found[-1].has_one_use and isinstance(user := next(iter(found[-1].users)), nn.EnsureShape):
            found.append(user.result)
        return found

    def changing_axes(self) -> list[int]:
        views = [alias.shape for alias in self.aliases]
        return [axis for axis, after in enumerate(self.new.shape) if all(view[axis] != after for view in views)]

    def appending(self) -> nn.Concat | nn.Append | None:
        """The op that makes the new value by adding to the end of the old."""
        op = without_checks(self.new).producer
        if isinstance(op, nn.Concat | nn.Append) and len(op.operands) > 1 and op.parent is self.block:
            return op if without_checks(op.operands[0]) is self.old and self.changing_axes() == [op.axis] else None
        return None


class Pair:
    def __init__(self, input: str, output: str, argument: Value, result: Value) -> None:
        self.input, self.output, self.argument, self._result_type = input, output, argument, result.type
        before, after = argument.type, result.type
        if not all(isinstance(type, TensorType) and type.is_sized for type in (before, after)):
            raise self.mismatch("; both must be tensors whose sizes are numbers or names")
        if (argument.element, len(argument.shape)) != (result.element, len(result.shape)):
            raise self.mismatch()
        assert argument.block
        self.steps = [Step(argument.block, argument, result)]
        """A run takes one of them. All the pairs of a model have theirs in the same blocks."""

    def changing_axes(self) -> list[int]:
        return sorted({axis for step in self.steps for axis in step.changing_axes()})

    def mismatch(self, advice: str = "") -> Error:
        return CarryMismatch(
            f"cannot carry output '{self.output}', a {self._result_type}, "
            f"into input '{self.input}', a {self.argument.type}{advice}"
        )


def name_of(extent: int) -> str | None:
    return extent.name if isinstance(extent, Size) else None


def without_checks(value: Value) -> Value:
    while isinstance(value.producer, nn.EnsureShape):
        value = value.producer.x
    return value

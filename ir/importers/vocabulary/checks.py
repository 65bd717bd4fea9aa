"""Builds the checks of named sizes, and makes the operands of an op agree on theirs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.kernel import Elementwise
from ir.core.operation import Block, Op, Value
from ir.core.sizes import Condition, Dimension, SizeFacts, UnknownSize, equal, maximum, names_in, possibly, substitute
from ir.dialects import nn, size
from ir.support.errors import Error

Axis = tuple[int, int]
"""An operand's position, and one of its axes."""


class SizeChecker:
    """Knows what holds of the names at the end of the block that is being built."""

    def __init__(self, block: Block, dimensions: Sequence[Dimension] = ()) -> None:
        self.build = Builder(block)
        self.dimensions = {each.name: each for each in dimensions}
        self.facts = SizeFacts(dimensions)

    def typical(self, size: int) -> int:
        return substitute(size, {name: self.dimensions.get(name, Dimension(name)).likely for name in names_in(size)})

    def require(self, condition: Condition | bool, message: str, assumed: bool = False) -> None:
        """What is `assumed` is the compiler's choice between cases that ONNX allows."""
        if not possibly(condition):
            raise UnknownSize(f"it takes fixed sizes to tell whether {message}") if assumed else Error(message)
        if not self.facts.proves(condition):
            condition = self.facts.restated(condition)
            size.require(self.build, condition, message, assumed)
            self.facts = self.facts.given(condition)

    def decide(self, condition: Condition | bool, what: str) -> bool:
        """Whether an inequality holds. If that is open, it is assumed to be as for typical sizes."""
        if not isinstance(condition, Condition) or self.facts.proves(condition) or self.facts.refutes(condition):
            return self.facts.proves(condition)
        holds = self.typical(condition.excess) >= 0
        self.require(condition if holds else condition.excess < 0, f"{what} is not as compiled for", assumed=True)
        return holds

    def is_one(self, size: int, what: str) -> bool:
        """If that is open, it is assumed to be as for typical sizes."""
        return self.decide(size <= 1, what) and self.decide(size >= 1, what)

    def positive_part(self, size: int) -> int:
        return self.facts.simplified(maximum(size, 0))

    def common_size(self, a: int, b: int, message: str, broadcasts: bool = False) -> int:
        """The simpler of two sizes that must be equal. If it `broadcasts`, either may be 1 instead."""
        if a == b:
            return a
        is_assumed = False
        if broadcasts:
            for unit, other in (a, b), (b, a):
                if self.facts.equates(unit, 1):
                    return other
            is_assumed = not all(self.facts.implies(equal(x, 1), equal(y, 1)) for x, y in ((a, b), (b, a)))
        self.require(equal(a, b), message, is_assumed)
        return min(a, b, key=lambda n: (bool(names_in(n)), not names_in(n) <= self.dimensions.keys(), len(str(n))))

    def ensure_shape(self, x: Value, shape: Sequence[int], message: str, assumed: bool = False) -> Value:
        if x.shape == tuple(shape):
            return x
        if len(shape) != len(x.shape):
            raise Error(message)
        for old, new in zip(x.shape, shape, strict=True):
            self.require(equal(old, new), message, assumed)
        return self.build(nn.EnsureShape, x, shape=shape)

    def agreeing(self, kind: type[Op], operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Value]:
        """`operands`, with one expression for the sizes that an op of `kind` needs to be equal."""
        shapes = [list(each.shape) for each in operands]
        message = f"the shapes {' and '.join(map(str, shapes))} do not fit together"
        for axes, broadcasts in _tied_axes(kind, [len(shape) for shape in shapes], attributes):
            tied = [(at, axis) for at, axis in axes if at < len(shapes) and -len(shapes[at]) <= axis < len(shapes[at])]
            sizes = [shapes[at][axis] for at, axis in tied]
            if not names_in(*sizes):
                continue
            common = sizes[0]
            for other in sizes[1:]:
                common = self.common_size(common, other, message, broadcasts)
            for at, axis in tied:
                is_unit = broadcasts and shapes[at][axis] != common and self.facts.equates(shapes[at][axis], 1)
                shapes[at][axis] = 1 if is_unit else common
        return [self.ensure_shape(each, shape, message) for each, shape in zip(operands, shapes, strict=True)]


def _tied_axes(
    kind: type[Op], ranks: Sequence[int], attributes: Mapping[str, Any]
) -> Iterator[tuple[list[Axis], bool]]:
    """Each set of axes that must have one size, and whether those of size 1 broadcast. Some may not exist."""
    everyone, from_end = range(len(ranks)), range(-max(ranks), 0)
    if issubclass(kind, Elementwise | nn.Rotary):
        yield from (([(at, axis) for at in everyone], True) for axis in from_end)
    elif kind is nn.MatMul:
        yield [(0, -1), (1, -2)], False
        yield from (([(0, axis), (1, axis)], True) for axis in from_end[:-2])
    elif kind is nn.Concat:
        yield from (([(at, axis) for at in everyone], False) for axis in range(ranks[0]) if axis != attributes["axis"])
    elif kind in (nn.LayerNorm, nn.RmsNorm):
        yield [(0, -1), (1, 0), (2, 0)], False
    elif kind is nn.Conv:
        yield [(1, 0), (2, 0)], False
    elif kind is nn.Scatter:
        yield [(1, 0), (2, 0)], False
        yield from (([(0, axis), (2, axis)], False) for axis in range(1, ranks[0]))
    elif kind is nn.Attention:
        yield from (([(0, axis), (1, axis), (2, axis)], False) for axis in from_end[:-3])
        yield [(1, -3), (2, -3)], False
        yield from (([(0, -1), (1, -1)], False), ([(1, -2), (2, -2)], False))

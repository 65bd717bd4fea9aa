"""Named sizes at run time. A name has one value at a time in the whole module.

The inputs' shapes and the caller give most names their values. `size.define` gives the others theirs, so no op that
mentions such a name may be moved ahead of its definition.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.codecs import CONDITION, SIZE
from ir.core.constraints import INDEX_TYPE
from ir.core.dialect import Dialect
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, optional_attribute, result
from ir.core.operation import Executor, Op, Value
from ir.core.sizes import Condition, Size, certainly, explain_failure
from ir.core.sizes.algebra import Operation
from ir.core.sizing import names_used_by
from ir.core.types import INDEX, Type
from ir.dialects import arith
from ir.support.diagnostics import DiagnosticError

dialect = Dialect("size", "The values of named dimensions, and what must hold of them.")


class BadSize(DiagnosticError):
    """A run's sizes don't suit the model."""


@dialect.op("number", traits=[Trait.PURE])
class Number(Op):
    """The number that a size comes to."""

    size = attribute(SIZE)
    number = result(INDEX_TYPE)

    def infer(self) -> Type:
        return INDEX

    def evaluate(self) -> int:
        return int(self.size)


@dialect.op("define")
class Define(Op):
    """Give `dimension` the value `count`, for the rest of this block. One outside 0 to `most` stops the run.

    Memory is planned for `most`. Where the operands give no bound, that is a capacity: a name that the caller sets.
    """

    count = operand(INDEX_TYPE)
    dimension = attribute(str)
    most = attribute(SIZE)
    status = optional_attribute(int)
    """From `unpacked-api`: what the enclosing function returns when the run stops here."""

    def verify(self) -> None:
        earlier = self.previous
        while earlier is not None and not isinstance(earlier, Define):
            earlier = earlier.previous
        if earlier is not None or self.parent is None:
            return  # The first in a block checks them all.
        pending = {op.dimension for op in self.parent if isinstance(op, Define)}
        for op in self.parent:
            for nested in op.walk():
                for name in sorted(pending & names_used_by(nested))[:1]:
                    raise nested.error(f"uses the size '{name}' before its definition")
            if isinstance(op, Define):
                if op.dimension not in pending:
                    raise op.error(f"defines the size '{op.dimension}' again")
                pending.remove(op.dimension)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        (count,), most = operands, executor.size(self.most)
        if count > most:
            executor.raise_capacity(self.most, count)
        if not 0 <= count <= most:
            raise BadSize(f"the size '{self.dimension}' is {count}, outside 0 to {most}", self.location, self)
        executor.sizes[self.dimension] = count
        return ()


@dialect.op("require")
class Require(Op):
    """Stop the run with `message` unless `condition` holds.

    One that is `assumed` stands for no fault of the inputs: the compiler took two sizes to be equal where a 1 would
    broadcast, say. If it fails, the JIT compiles the model for those shapes.
    """

    condition = attribute(CONDITION)
    message = attribute(str)
    assumed = attribute(bool, default=False)
    status = optional_attribute(int)

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        condition = self.condition
        if not certainly(condition.substitute(executor.sizes) if isinstance(condition, Condition) else condition):
            raise BadSize(explain_failure(self.message, condition, executor.sizes), self.location, self)
        return ()


def as_index(build: Builder, size: int) -> Value:
    return build(Number, size=size) if isinstance(size, Size) else arith.index(build, size)


def require(build: Builder, condition: Condition | bool, message: str, assumed: bool = False) -> None:
    """Build a `size.require`, unless the condition always holds."""
    if not certainly(condition):
        build.op(Require, condition=condition, message=message, assumed=assumed)


def number(build: Builder, size: int) -> Value:
    """A size, with or without names, as an index."""
    return build(Number, size=size) if isinstance(size, Size) else arith.constant(build, size, INDEX)


_OPS: dict[Operation, type[Op]] = {"add": arith.AddI, "mul": arith.MulI, "min": arith.MinSI, "max": arith.MaxSI}


def size_operation(build: Builder, operation: Operation, a: Value, b: Value) -> Value:
    """One step of `Size.fold`, on indices."""
    if operation != "floordiv":
        return build(_OPS[operation], a, b)
    divisor = arith.known_integer(b)
    if divisor and divisor.bit_count() == 1 and divisor > 0:
        return build(arith.ShRSI, a, arith.index(build, divisor.bit_length() - 1))
    if divisor:
        return build(arith.FloorDivSI, a, b)
    zero, one = (arith.constant(build, number, INDEX) for number in (0, 1))
    is_zero = build(arith.CmpI, b, zero, predicate="eq")
    return build(arith.Select, is_zero, zero, build(arith.FloorDivSI, a, build(arith.Select, is_zero, one, b)))

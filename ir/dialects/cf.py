"""Branches between blocks, as in MLIR's `cf` dialect. `lift-cf-to-scf` replaces them before code is generated."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from ir.core import codecs
from ir.core.attributes import DenseArrayAttr
from ir.core.branches import Branch, Edge
from ir.core.builder import Builder
from ir.core.constraints import BOOL, INTEGER_OR_BOOL
from ir.core.descriptors import SEGMENT_SIZES
from ir.core.dialect import Dialect
from ir.core.elements import DenseAttr
from ir.core.fields import attribute, operand, operands, optional_attribute
from ir.core.operation import Op, Value
from ir.core.types import I32, IntegerType, VectorType, join_types
from ir.dialects import arith, rt
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import counted

dialect = Dialect("cf", "Branches between blocks.", upstream=True)


class _Branch(Branch):
    def _argument_counts(self) -> tuple[int, ...]:
        return tuple(len(target.arguments) for target in self.successors)

    def verify(self) -> None:
        if len(self.successors) != (count := len(self.forwarded())):
            raise self.error(f"expected {counted(count, 'successor')}, but found {len(self.successors)}")
        for position, (target, values) in enumerate(self.edges):
            given, taken = ([value.type for value in group] for group in (values, target.arguments))
            if given != taken:
                types = f"({join_types(given)}) to successor #{position}, which takes ({join_types(taken)})"
                raise self.error(f"passes {types}")

    def simplify(self, build: Builder) -> Sequence[Value] | None:
        edges = self.edges
        known = 0 if edges.count(edges[0]) == len(edges) else arith.known_integer(self.operands[0])
        if known is None:
            return None
        jump(build, edges[self.choose(known)])
        return ()


@dialect.op("br", syntax="branch")
class Br(_Branch):
    """Go on at the successor, with `values` as its arguments."""

    values = operands()

    def forwarded(self) -> list[Sequence[Value]]:
        return [self.operands]

    def simplify(self, build: Builder) -> None:
        return None


def jump(build: Builder, edge: Edge) -> None:
    build.op(Br, edge.values).successors = (edge.target,)


@dialect.op("cond_br", syntax="conditional_branch")
class CondBr(_Branch):
    """Go on at the first successor if `condition` holds, else at the second. `branch_weights` have no effect."""

    condition = operand(BOOL)
    true_values = operands()
    false_values = operands()
    branch_weights = optional_attribute(codecs.dense_array(I32))

    def forwarded(self) -> list[Sequence[Value]]:
        return [self.true_values, self.false_values]

    def supply_segments(self) -> None:
        self.attributes.setdefault(SEGMENT_SIZES, DenseArrayAttr(I32, (1, *self._argument_counts())))

    def verify(self) -> None:
        super().verify()
        if self.branch_weights and len(self.branch_weights) != 2:
            raise self.error(f"expected 2 branch weights, but found {len(self.branch_weights)}")

    def choose(self, condition: Any) -> int:
        return 0 if condition else 1


@dialect.op("switch", syntax="switch")
class Switch(_Branch):
    """Go on at the successor of the first case that equals `flag`, or else at the default, which is the first."""

    flag = operand(INTEGER_OR_BOOL)
    default_values = operands()
    case_operands = operands()
    case_values = optional_attribute(codecs.raw(DenseAttr, "a dense array of elements"))
    case_operand_segments = attribute(codecs.dense_array(I32))

    @property
    def cases(self) -> list[int]:
        """Each within the bounds of the flag's type."""
        stored = self.case_values
        if stored is None:
            return []
        size = stored.type.element.byte_size
        data = stored.data * stored.type.count if stored.is_splat else stored.data
        return [self._wrapped(int.from_bytes(data[at : at + size], "little")) for at in range(0, len(data), size)]

    def _wrapped(self, number: int) -> int:
        type = self.flag.type
        assert isinstance(type, IntegerType)
        least = type.bounds[0]
        return (number - least) % (1 << type.width) + least

    def forwarded(self) -> list[Sequence[Value]]:
        values, ends = self.case_operands, accumulate(self.case_operand_segments, initial=0)
        return [self.default_values, *(values[start:end] for start, end in pairwise(ends))]

    def supply_segments(self) -> None:
        counts = self._argument_counts()
        self.attributes.setdefault(SEGMENT_SIZES, DenseArrayAttr(I32, (1, *counts[:1], sum(counts[1:]))))
        self.attributes.setdefault("case_operand_segments", DenseArrayAttr(I32, counts[1:]))

    def verify(self) -> None:
        segments = self.case_operand_segments
        if sum(segments) != len(self.case_operands) or min(segments, default=0) < 0:
            raise self.error("requires an attribute 'case_operand_segments' that divides the cases' operands")
        wanted = VectorType((len(segments),), self.flag.type) if segments else None
        if (found := self.case_values and self.case_values.type) != wanted:
            raise self.error(f"expected case values of type {wanted or 'none'}, but got {found or 'none'}")
        super().verify()

    def choose(self, flag: Any) -> int:
        cases, number = self.cases, self._wrapped(int(flag))
        return cases.index(number) + 1 if number in cases else 0


@dialect.op("assert", syntax="assert")
class Assert(Op):
    """Unless `condition` holds, stop the run with `message`."""

    condition = operand(BOOL)
    message = attribute(str, key="msg")

    def evaluate(self, condition: bool) -> None:
        if not condition:
            raise DiagnosticError(self.message, self.location, self)

    def simplify(self, build: Builder) -> Sequence[Value] | None:
        return () if arith.known_integer(self.condition) else None

    def lower(self, build: Builder) -> Sequence[Value]:
        return build.op(rt.Check, self.condition, message=self.message).results

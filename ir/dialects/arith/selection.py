"""Comparisons, and the choice between two values."""

from __future__ import annotations

import operator
from typing import Any, ClassVar

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, result
from ir.core.operation import Op, Value
from ir.core.types import I1, MemRefType, TensorType, Type
from ir.dialects.arith.base import (
    BOOL_LIKE,
    FASTMATH,
    FLOAT_LIKE,
    INTEGER_LIKE,
    dialect,
    enumeration,
    integers,
    same_type,
    with_element,
)
from ir.dialects.arith.integer import known_integer
from ir.support.lazy import np


@dialect.op("cmpi", syntax="compare", traits=[Trait.PURE])
class CmpI(Op):
    """Compare integers. A predicate that starts with `s` is signed, and one with `u` unsigned."""

    predicates: ClassVar = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")

    lhs = operand(INTEGER_LIKE)
    rhs = operand(INTEGER_LIKE)
    predicate = attribute(enumeration(predicates))
    output = result(BOOL_LIKE)

    def infer(self) -> Type | None:
        return with_element(same_type(self, *self.operands), I1)

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        predicate = self.predicate
        unsigned = predicate[0] == "u"
        return getattr(operator, predicate[-2:])(integers(lhs, unsigned), integers(rhs, unsigned))


@dialect.op("cmpf", syntax="compare", traits=[Trait.PURE])
class CmpF(Op):
    """Compare floats. With a NaN, a predicate that starts with `o` is false, and one with `u` true."""

    predicates: ClassVar = (
        "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
        "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
    )  # fmt: skip

    lhs = operand(FLOAT_LIKE)
    rhs = operand(FLOAT_LIKE)
    predicate = attribute(enumeration(predicates))
    fastmath = attribute(FASTMATH, default=())
    output = result(BOOL_LIKE)

    def infer(self) -> Type | None:
        return with_element(same_type(self, *self.operands), I1)

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        predicate = self.predicate
        unordered = (lhs != lhs) | (rhs != rhs)
        if predicate in ("false", "true"):
            return np.full_like(unordered, predicate == "true")[()]
        if predicate in ("ord", "uno"):
            return unordered == (predicate == "uno")
        holds = getattr(operator, predicate[1:])(lhs, rhs)
        return holds | unordered if predicate[0] == "u" else holds & ~unordered


@dialect.op("select", syntax="select", traits=[Trait.PURE])
class Select(Op):
    """`if_true` where `condition` holds, else `if_false`. One `i1` chooses between whole values."""

    condition = operand(BOOL_LIKE)
    if_true = operand()
    if_false = operand()
    output = result()

    def infer(self) -> Type:
        condition, *choices = self.operands
        type = same_type(self, *choices)
        if condition.type != I1 and with_element(type, I1) not in (condition.type, None):
            raise self.error(f"expected a condition of the shape of '{type}', but got '{condition.type}'")
        return type

    def evaluate(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        if np.ndim(condition):
            return np.where(condition, if_true, if_false)
        return if_true if condition else if_false

    def simplify(self, build: Builder) -> Value | None:
        known = known_integer(self.condition)
        if known is None:
            return self.if_true if self.if_true is self.if_false else None
        return self.if_true if known else self.if_false

    def aliases(self) -> list[tuple[Value, Value]]:
        if isinstance(self.output.type, MemRefType | TensorType) and self.condition.type == I1:
            return [(self.output, self.if_true), (self.output, self.if_false)]
        return []

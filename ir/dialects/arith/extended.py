"""Integer arithmetic that also gives the bits that would be lost."""

from __future__ import annotations

from typing import Any, ClassVar

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.fields import operand, result
from ir.core.operation import Value
from ir.core.types import I1, IntegerType, Type
from ir.dialects.arith.base import (
    BOOL_LIKE,
    INTEGER_LIKE,
    SameTypeOp,
    as_value,
    dialect,
    integers,
    same_type,
    with_element,
)
from ir.dialects.arith.integer import AddI
from ir.dialects.arith.selection import CmpI
from ir.support.lazy import np


@dialect.op("addui_extended", syntax="same_type", traits=[Trait.COMMUTATIVE])
class AddUIExtended(SameTypeOp):
    """The unsigned sum, and whether it wrapped."""

    lhs = operand(INTEGER_LIKE)
    rhs = operand(INTEGER_LIKE)
    sum = result(INTEGER_LIKE)
    carry = result(BOOL_LIKE)

    def infer(self) -> tuple[Type, ...] | None:
        type = same_type(self, *self.operands)
        carry = with_element(type, I1)
        return None if carry is None else (type, carry)

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        total = as_value(integers(lhs, unsigned=True) + integers(rhs, unsigned=True), self.sum.type)
        return total, as_value(integers(total, unsigned=True) < integers(lhs, unsigned=True), self.carry.type)

    def lower(self, build: Builder) -> list[Value]:
        total = build(AddI, self.lhs, self.rhs)
        return [total, build(CmpI, total, self.lhs, predicate="ult")]


class ExtendedProduct(SameTypeOp):
    lhs = operand(INTEGER_LIKE)
    rhs = operand(INTEGER_LIKE)
    low = result(INTEGER_LIKE)
    high = result(INTEGER_LIKE)

    unsigned: ClassVar[bool] = False

    def infer(self) -> tuple[Type, ...]:
        return (same_type(self, *self.operands),) * 2

    def evaluate(self, lhs: Any, rhs: Any) -> Any:
        element = self.lhs.element
        width = element.width if isinstance(element, IntegerType) else 64
        product = integers(lhs, self.unsigned).astype(object) * integers(rhs, self.unsigned).astype(object)
        halves = (product, product >> width)
        return [as_value(np.array(half % 2**width, np.uint64), self.lhs.type) for half in halves]


@dialect.op("mulsi_extended", syntax="same_type", traits=[Trait.COMMUTATIVE])
class MulSIExtended(ExtendedProduct):
    """The low and the high half of the signed product."""


@dialect.op("mului_extended", syntax="same_type", traits=[Trait.COMMUTATIVE])
class MulUIExtended(ExtendedProduct):
    """The low and the high half of the unsigned product."""

    unsigned = True

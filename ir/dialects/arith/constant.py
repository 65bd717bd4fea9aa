"""`arith.constant`."""

from __future__ import annotations

from typing import Any

from ir.core import codecs
from ir.core.attributes import Attribute, FloatAttr, IntegerAttr
from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.elements import DenseAttr, ElementsAttr, elements
from ir.core.facts import Trait
from ir.core.fields import attribute, result
from ir.core.operation import Op, Value
from ir.core.types import INDEX, FloatType, IndexType, IntegerType, TensorType, Type, VectorType
from ir.dialects.arith.base import as_value, dialect
from ir.support.lazy import np


@dialect.op("constant", syntax="constant", traits=[Trait.PURE, Trait.CONSTANT])
class Constant(Op):
    """An integer, a float, or a vector or tensor of them."""

    value = attribute(codecs.ANY_ATTRIBUTE)
    output = result()

    def infer(self) -> Type | None:
        stored = self.value
        return stored.type if isinstance(stored, IntegerAttr | FloatAttr | ElementsAttr) else None

    def verify(self) -> None:
        type = self.output.type
        if isinstance(type, IntegerType) and type.signedness:
            raise self.error("integer return type must be signless")
        if self.infer() is None and isinstance(type, IntegerType | IndexType):
            raise self.error("value must be an integer, float, or elements attribute")

    def evaluate(self) -> Any:
        match self.attributes["value"]:
            case IntegerAttr(value=value, type=IndexType()):
                return value
            case IntegerAttr(value=value, type=type):
                return as_value(np.uint64(value % 2**64), type)
            case FloatAttr(bits=bits, type=type):
                return np.frombuffer(bits.to_bytes(type.byte_size, "little"), to_dtype(type))[0]
            case ElementsAttr() as stored:
                return stored.array
        raise self.error("holds a value that cannot be interpreted")


def constant(build: Builder, value: Any, type: Type) -> Value:
    """Build a constant of `type` from a number or an array. A number fills a vector or a tensor."""
    return build.insert(Constant((), (type,), {"value": _attribute(value, type)}, (), build.location)).result


def index(build: Builder, number: int) -> Value:
    return constant(build, number, INDEX)


def _attribute(value: Any, type: Type) -> Attribute:
    if isinstance(type, VectorType | TensorType):
        if np.ndim(value):
            return elements(as_value(value, type), type)
        return DenseAttr(type, np.asarray(as_value(value, type)).tobytes())
    if isinstance(type, FloatType):
        if isinstance(value, int | float):
            return FloatAttr.of(float(value), type)
        return FloatAttr(int.from_bytes(np.asarray(as_value(value, type)).tobytes(), "little"), type)
    if isinstance(type, IntegerType):
        least = type.bounds[0]
        return IntegerAttr((int(value) - least) % 2**type.width + least, type)
    return IntegerAttr(int(value), type)


dialect.make_constant = constant

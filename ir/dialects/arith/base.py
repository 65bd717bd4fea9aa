"""What elementwise ops share: their constraints, and how their values look to NumPy."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, ClassVar, Self

from ir.core.attributes import IntegerAttr, OpaqueAttr
from ir.core.codecs import Codec
from ir.core.constraints import Constraint
from ir.core.dialect import Dialect
from ir.core.dtypes import to_dtype
from ir.core.facts import Trait
from ir.core.operation import Op, Value
from ir.core.types import (
    DYNAMIC,
    I1,
    I64,
    FloatType,
    IndexType,
    IntegerType,
    OpaqueType,
    ShapedType,
    TensorType,
    Type,
    VectorType,
    element_of,
)
from ir.support.lazy import Array, np

dialect = Dialect("arith", "Constants, arithmetic, comparisons and casts.", upstream=True)


def is_unranked(type: Type, keyword: str) -> bool:
    """Whether this is `tensor<*x...>` or `memref<*x...>`, of which only the text is known."""
    return isinstance(type, OpaqueType) and type.text.startswith(f"{keyword}<*")


def _like(description: str, accepts: Callable[[Type], bool]) -> Constraint:
    return Constraint(
        f"{description}-like",
        lambda type: (
            accepts(type.element if isinstance(type, VectorType | TensorType) else type) or is_unranked(type, "tensor")
        ),
    )


def is_signless(type: Type) -> bool:
    return isinstance(type, IntegerType) and not type.signedness


FLOAT_LIKE = _like("floating-point", lambda type: isinstance(type, FloatType))
INTEGER_LIKE = _like("signless-integer", lambda type: is_signless(type) or isinstance(type, IndexType))
FIXED_WIDTH_LIKE = _like("signless-fixed-width-integer", is_signless)
BOOL_LIKE = _like("bool", lambda type: type == I1)


def _flags(mnemonic: str, *known: str) -> Codec[tuple[str, ...]]:
    prefix = f"#arith.{mnemonic}<"

    def names(stored: OpaqueAttr) -> tuple[str, ...]:
        return tuple(name for name in re.findall(r"\w+", stored.text[len(prefix) :]) if name != "none")

    return Codec(
        f"{prefix}...> with flags from {', '.join(known)}",
        lambda stored: (
            isinstance(stored, OpaqueAttr) and stored.text.startswith(prefix) and {*names(stored)} <= {*known}
        ),
        names,
        lambda flags: OpaqueAttr(f"{prefix}{','.join(flags) or 'none'}>"),
    )


FASTMATH = _flags("fastmath", "reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "fast")
OVERFLOW = _flags("overflow", "nsw", "nuw")


def enumeration(names: tuple[str, ...], type: Type = I64) -> Codec[str]:
    """A name, stored as its position among `names`."""
    return Codec(
        f"an integer from 0 to {len(names) - 1}",
        lambda stored: isinstance(stored, IntegerAttr) and 0 <= stored.value < len(names),
        lambda stored: names[stored.value],
        lambda name: IntegerAttr(names.index(name), type),
    )


class SameTypeOp(Op):
    """An op whose operands and result have one type."""

    traits = frozenset([Trait.PURE])

    def infer(self) -> Type | tuple[Type, ...] | None:
        first = self.operands[0].type
        # In the generic form, MLIR lets tensors differ in how much of one shape they state.
        if isinstance(first, TensorType) and all(_may_be_equal(first, other.type) for other in self.operands):
            return first
        return same_type(self, *self.operands)


class Family(SameTypeOp):
    """The base of ops that have the same fields, and differ only in the function that they apply."""

    owner: ClassVar[Dialect] = dialect
    compute: ClassVar[Callable[..., Any]]

    @classmethod
    def define(
        cls, name: str, compute: Callable[..., Any] | str, summary: str, *traits: Trait, **members: object
    ) -> type[Self]:
        """Add an op to the family. `compute` is a function, or the name of one in NumPy, which is imported late."""
        function = (lambda *inputs: getattr(np, compute)(*inputs)) if isinstance(compute, str) else compute
        members |= {"__doc__": summary, "__module__": cls.__module__, "compute": staticmethod(function)}
        return cls.owner.op(name, "same_type", traits)(type(name, (cls,), members))

    def evaluate(self, *inputs: Any) -> Any:
        return self.compute(*inputs)


def shapes_agree(first: ShapedType, second: ShapedType) -> bool:
    return first.rank == second.rank and all(
        a == b or DYNAMIC in (a, b) for a, b in zip(first.shape, second.shape, strict=True)
    )


def _may_be_equal(a: TensorType, b: Type) -> bool:
    return isinstance(b, TensorType) and shapes_agree(a, b) and a.with_shape(b.shape) == b


def same_type(op: Op, first: Value, *others: Value) -> Type:
    for other in others:
        if other.type is not first.type and other.type != first.type:
            raise op.error(f"requires operands of one type, but got '{first.type}' and '{other.type}'")
    return first.type


def with_element(type: Type, element: Type) -> Type | None:
    """A type of the same shape that holds `element`; None where the shape is unknown."""
    if isinstance(type, VectorType | TensorType):
        return type.with_element(element)
    return None if isinstance(type, OpaqueType) else element


def integers(value: Any, unsigned: bool) -> Array:
    """An interpreter value as an array of signed or unsigned integers. A true `i1` is -1 or 1."""
    array = np.asarray(value)
    if array.dtype.kind == "b":
        return array.astype(np.uint8) if unsigned else np.asarray(-array.astype(np.int8))
    return array.view(f"{'u' if unsigned else 'i'}{array.itemsize}")


def as_value(array: Any, type: Type) -> Any:
    """The interpreter value of `type` for `array`. Integers wrap, and floats round."""
    element = element_of(type)
    array = np.asarray(array)
    if element == I1 and array.dtype.kind != "b":
        array = np.asarray(array & 1)
    array = array.astype(to_dtype(element), copy=False)
    if element is not type:
        return array
    return int(array) if isinstance(type, IndexType) else array[()]

"""What the parser and the printer must agree on about the custom forms."""

from __future__ import annotations

from typing import Any

from ir.core.attributes import FALSE, AffineMapAttr, ArrayAttr, Attribute, OpaqueAttr
from ir.core.fields import AttributeField
from ir.core.forms import Form
from ir.core.operation import Op
from ir.core.types import ShapedType, Type, VectorType

SHORT_NAMES = {"module": "builtin.module", "return": "func.return", "call": "func.call"}

DYNAMIC_INDEX = -(1 << 63)
"""In a static list of positions, stands for the next operand."""

SUBVIEW_KEYS = ("static_offsets", "static_sizes", "static_strides")

FLAG_SETS = {"fastmath": "fastmath", "overflowFlags": "overflow"}
"""The attributes that are written `keyword<flag, flag>`, with their keywords."""

EXACT, ROUNDING = "isExact", "roundingmode"


def flag_set(key: str, flags: str) -> Attribute:
    return OpaqueAttr(f"#arith.{FLAG_SETS[key]}<{flags}>")


def field_by_key(kind: type[Op], key: str) -> AttributeField[Any] | None:
    return next((field for field in kind.attribute_fields.values() if field.key == key), None)


_NO_FLAGS = {key: str(flag_set(key, "none")) for key in FLAG_SETS}


def drop_default_flags(op: Op) -> None:
    """MLIR's generic form spells out empty sets of flags. Without them, equal ops have equal attributes."""
    for key, default in _NO_FLAGS.items():
        stored = op.attributes.get(key)
        # On a cast, MLIR tells `fastmath<none>` from no flags at all.
        if type(stored) is OpaqueAttr and stored.text == default and (op.syntax, key) != (Form.CAST, "fastmath"):
            del op.attributes[key]


def transfer_defaults(buffer: Type, vector: Type) -> dict[str, Attribute]:
    """What a vector transfer's attributes are when its custom form leaves them out."""
    if not isinstance(buffer, ShapedType) or not isinstance(vector, VectorType):
        return {}
    rank = max(vector.rank - (buffer.element.rank if isinstance(buffer.element, VectorType) else 0), 0)
    permutation = AffineMapAttr.minor_identity(buffer.rank, rank)
    if buffer.rank == 0 and vector == VectorType((1,), vector.element):
        permutation = AffineMapAttr(0, 0, ("0",))
    return {"permutation_map": permutation, "in_bounds": ArrayAttr((FALSE,) * rank)}

"""What the parser and the printer must agree on about the custom forms."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ir.core.attributes import FALSE, AffineMapAttr, ArrayAttr, Attribute, OpaqueAttr
from ir.core.descriptors import AttributeField
from ir.core.forms import Form
from ir.core.operation import Op
from ir.core.types import ShapedType, Type, VectorType

SHORT_NAMES = {"module": "builtin.module", "return": "func.return", "call": "func.call"}

DYNAMIC_INDEX = -(1 << 63)
"""In a static list of positions, stands for the next operand."""

SUBVIEW_KEYS = ("static_offsets", "static_sizes", "static_strides")
FORALL_KEYS = ("staticLowerBound", "staticUpperBound", "staticStep")

FLAG_SETS = {"fastmath": "fastmath", "overflowFlags": "overflow"}
"""The attributes that are written `keyword<flag, flag>`, with their keywords."""

EXACT, ROUNDING = "isExact", "roundingmode"


def format_flags(key: str, flags: Iterable[str]) -> str:
    listed = ("," if key == "fastmath" else ", ").join(flag for flag in flags if flag != "none")
    return f"{FLAG_SETS[key]}<{listed or 'none'}>"


def flag_set(key: str, flags: Iterable[str]) -> OpaqueAttr:
    return OpaqueAttr(f"#arith.{format_flags(key, flags)}")


def field_by_key(kind: type[Op], key: str) -> AttributeField[Any] | None:
    return next((field for field in kind.attribute_fields.values() if field.key == key), None)


_NO_FLAGS = {key: flag_set(key, []) for key in FLAG_SETS}
_NEWLINE = OpaqueAttr("#vector.punctuation<newline>")


def normalise_flags(op: Op) -> None:
    """Give each set of flags one spelling, and leave out the defaults that MLIR's generic form spells out."""
    if op.syntax is Form.PRINT and op.attributes.get("punctuation") == _NEWLINE:
        del op.attributes["punctuation"]
    for key, keyword in FLAG_SETS.items():
        stored = op.attributes.get(key)
        if type(stored) is not OpaqueAttr or op.dialect is None or not op.dialect.upstream:
            continue
        if stored != _NO_FLAGS[key] and (listed := re.fullmatch(rf"#arith\.{keyword}<([\w,\s]+)>", stored.text)):
            stored = op.attributes[key] = flag_set(key, re.findall(r"\w+", listed[1]))
        # On a cast, MLIR tells `fastmath<none>` from no flags at all.
        if stored == _NO_FLAGS[key] and (op.syntax, key) != (Form.CAST, "fastmath"):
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

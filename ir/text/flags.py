"""The flags of arithmetic ops, on whose spelling the parser and the printer must agree."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ir.core.attributes import OpaqueAttr
from ir.core.operation import Op

FLAG_SETS = {"fastmath": "fastmath", "overflowFlags": "overflow"}
"""The attributes that are written `keyword<flag, flag>`, with their keywords."""

EXACT, ROUNDING = "isExact", "roundingmode"

KEYS = {"exact": EXACT} | {keyword: key for key, keyword in FLAG_SETS.items()}
"""The attribute that each keyword sets. Any other word is a rounding mode."""


def format_flags(key: str, flags: Iterable[str]) -> str:
    listed = ("," if key == "fastmath" else ", ").join(flag for flag in flags if flag != "none")
    return f"{FLAG_SETS[key]}<{listed or 'none'}>"


def flag_set(key: str, flags: Iterable[str]) -> OpaqueAttr:
    return OpaqueAttr(f"#arith.{format_flags(key, flags)}")


_NO_FLAGS = {key: flag_set(key, []) for key in FLAG_SETS}
_NEWLINE = OpaqueAttr("#vector.punctuation<newline>")


def normalise_flags(op: Op) -> None:
    """Give each set of flags one spelling, and leave out the defaults that MLIR's generic form spells out."""
    if op.syntax == "print" and op.attributes.get("punctuation") == _NEWLINE:
        del op.attributes["punctuation"]
    for key, keyword in FLAG_SETS.items():
        stored = op.attributes.get(key)
        if type(stored) is not OpaqueAttr or op.dialect is None or not op.dialect.upstream:
            continue
        if stored != _NO_FLAGS[key] and (listed := re.fullmatch(rf"#arith\.{keyword}<([\w,\s]+)>", stored.text)):
            stored = op.attributes[key] = flag_set(key, re.findall(r"\w+", listed[1]))
        # On a cast, MLIR tells `fastmath<none>` from no flags at all.
        if stored == _NO_FLAGS[key] and (op.syntax, key) != ("cast", "fastmath"):
            del op.attributes[key]

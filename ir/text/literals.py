"""The meaning of strings, numbers and `dense<...>` literals. A fault is a `LiteralError`, with no place yet."""

from __future__ import annotations

import math
import re

from ir.core.elements import DenseAttr, fills_its_bytes
from ir.core.floats import float_to_bits
from ir.core.types import I1, ComplexType, FloatType, IndexType, IntegerType, ShapedType, Type
from ir.text.limits import MAX_INTEGER_DIGITS

_ESCAPE = re.compile(rb"\\(?:([0-9A-Fa-f]{2})|(.))", re.DOTALL)
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_FLOAT = re.compile(r"-?[0-9]+\.[0-9]*(?:[eE][+-]?[0-9]+)?")
_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]+|[0-9]+)")
_PIECES = re.compile(r'//[^\n]*|("(?:[^"\\]++|\\.)*"|[][(),]|[^][(),\s]+)')


class LiteralError(Exception):
    pass


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[1]:
        return bytes.fromhex(match[1].decode())
    if match[2] not in _ESCAPED:
        raise LiteralError(r"unknown escape in a string: use \n, \t, \", \\ or two hex digits")
    return _ESCAPED[match[2]]


def unquote(literal: str) -> str:
    """The inverse of `quote`."""
    body = literal[1:-1]
    if "\\" not in body:
        return body
    return _ESCAPE.sub(_unescape, body.encode("utf-8", "surrogateescape")).decode("utf-8", "surrogateescape")


def scalar(text: str, type: Type) -> int:
    """The bits of a float, or the value of an integer. A signless one is signed, but `true` is 1."""
    if isinstance(type, FloatType) and _FLOAT.fullmatch(text):
        return float_to_bits(float(text), type)
    if text in ("true", "false"):
        if not isinstance(type, IntegerType) or type.width != 1:
            raise LiteralError(f"'{text}' is a value of type 'i1', not of type '{type}'")
        return 0 if text == "false" else -1 if type.signedness == "s" else 1
    if not _INTEGER.fullmatch(text):
        if _FLOAT.fullmatch(text):
            raise LiteralError(f"'{text[:40]}' is a float, which is not valid for type '{type}'")
        raise LiteralError(f"expected a number, but found '{text[:40]}'")
    if len(text) > MAX_INTEGER_DIGITS:
        raise LiteralError(f"an integer may have at most {MAX_INTEGER_DIGITS} digits")
    value = int(text, 16 if "x" in text else 10)
    if isinstance(type, FloatType):
        if "x" not in text:
            raise LiteralError(f"'{text}' is an integer, but the type is '{type}': write '{text}.0'")
        if text.startswith("-") or value >> type.width:
            raise LiteralError(f"'{text}' is not a bit pattern of type '{type}'")
        return value
    if not isinstance(type, IntegerType | IndexType):
        raise LiteralError(f"a number cannot have type '{type}'")
    width, signedness = (type.width, type.signedness) if isinstance(type, IntegerType) else (64, "s")
    is_signed_value = value == 0 or (~value if value < 0 else value).bit_length() < width
    is_unsigned_value = value >= 0 and value.bit_length() <= width
    if not ((is_signed_value and signedness != "u") or (is_unsigned_value and signedness != "s")):
        raise LiteralError(f"integer {text} is out of range for type '{type}'")
    if type == I1:
        return value & 1
    return value if is_signed_value or signedness == "u" else value - (1 << width)


def _pack(value: int, type: Type) -> bytes:
    return value.to_bytes(type.byte_size, "little", signed=value < 0)


def split_elements(body: str, type: ShapedType) -> list[str]:
    """The scalars of a nested list or a splat, checked against the shape. A complex number gives two."""
    pieces = [piece for piece in _PIECES.findall(body) if piece]
    items = [piece for piece in pieces if piece not in "[](),"]
    outline = "".join([piece if piece in "[]()," else "x" for piece in pieces])
    one = "(x,x)" if isinstance(type.element, ComplexType) else "x"
    if outline == one or (not outline and type.count == 0):
        return items
    # A literal that is too short is refused before a huge outline is built to compare it with.
    wanted = one
    shape = type.shape[: type.shape.index(0) + 1] if 0 in type.shape else type.shape
    if math.prod(size or 1 for size in shape) <= len(outline):
        for size in reversed(shape):
            wanted = f"[{','.join([wanted] * size)}]"
        if outline == wanted:
            return items
    found = len(items) // one.count("x")
    if found != type.count:
        raise LiteralError(f"type '{type}' needs {type.count} elements, but the literal has {found}")
    raise LiteralError(f"the brackets and commas of this literal don't fit the shape of '{type}'")


def hex_bytes(literal: str) -> bytes:
    """The bytes in `"0x..."`."""
    try:
        if literal.startswith('"0x') and literal.endswith('"'):
            return bytes.fromhex(literal[3:-1])
    except ValueError:
        pass
    raise LiteralError("expected a string of hex digits, two for each byte, that starts with '0x'")


def _from_hex(data: bytes, type: ShapedType, part: Type) -> bytes:
    if isinstance(type.element, IntegerType) and type.element.width == 1:
        true = _pack(scalar("true", part), part)
        if data in (b"\x00", b"\xff"):
            return true if data[0] else data
        if len(data) != (type.count + 7) // 8:
            raise LiteralError(f"type '{type}' needs {(type.count + 7) // 8} bytes, but the literal has {len(data)}")
        return b"".join([true if data[at >> 3] >> (at & 7) & 1 else b"\0" for at in range(type.count)])
    width = part.width if isinstance(part, IntegerType | FloatType) else 64
    size = (width + 7) // 8
    one = size * (1 if part is type.element else 2)
    if len(data) not in (one, one * type.count):
        raise LiteralError(f"type '{type}' needs {one * type.count} bytes, but the literal has {len(data)}")
    if not size:
        return bytes(type.element.byte_size)
    if fills_its_bytes(part):
        return data
    values = [int.from_bytes(data[at : at + size], "little") % (1 << width) for at in range(0, len(data), size)]
    if isinstance(part, IntegerType) and part.signedness != "u":
        values = [value - (value >> width - 1 << width) for value in values]
    return b"".join([_pack(value, part) for value in values])


def dense(body: str, type: ShapedType) -> DenseAttr:
    """`dense<body>`, for a type that holds numbers."""
    part = type.element.part if isinstance(type.element, ComplexType) else type.element
    if body.startswith('"'):
        data = _from_hex(hex_bytes(body.rstrip()), type, part)
    else:
        data = b"".join([_pack(scalar(item, part), part) for item in split_elements(body, type)])
    size = type.element.byte_size
    if data[size : 2 * size] == data[:size] and data[size:] == data[:-size]:
        data = data[:size]
    return DenseAttr(type, data)

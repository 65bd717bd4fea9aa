"""Sizes and conditions from their text, which is Python's. A name that is no identifier stands in quotes."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache

from ir.core.sizes.algebra import Condition, equal, maximum, minimum, named, total

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_LONGEST = 1 << 16
_MOST_TERMS = 1024


def _summands(node: ast.expr) -> Iterator[int]:
    """Without recursion, since a join may have hundreds."""
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        yield _size_of(node.right) if isinstance(node.op, ast.Add) else -_size_of(node.right)
        node = node.left
    yield _size_of(node)


def _size_of(node: ast.expr) -> int:
    match node:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            return number
        case ast.Name(name) | ast.Constant(str(name)) if name and name.isprintable() and not {*name} & {*"'\"\\"}:
            return named(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -_size_of(operand)
        case ast.BinOp(_, ast.Add() | ast.Sub()):
            if len(getattr(size := total(_summands(node)), "terms", ())) <= _MOST_TERMS:
                return size
        case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
            size = _OPERATORS[type(kind)](_size_of(left), _size_of(right))
            if len(getattr(size, "terms", ())) <= _MOST_TERMS:
                return size
        case ast.Call(ast.Name("min" | "max" as kind), [_, *_] as operands, []):
            return (minimum if kind == "min" else maximum)(*map(_size_of, operands))
    raise SyntaxError


@lru_cache(maxsize=4096)
def parse_size(text: str) -> int | None:
    """None if the text is not a size."""
    try:
        return _size_of(ast.parse(text.strip(), mode="eval").body) if len(text) <= _LONGEST else None
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError):
        return None


def parse_condition(text: str) -> Condition | bool | None:
    """From two sizes with `==` or `>=` between them; None for any other text."""
    for sign, compare in ((" == ", equal), (" >= ", operator.ge)):
        left, right = map(parse_size, text.partition(sign)[::2])
        if left is not None and right is not None:
            found: Condition | bool = compare(left, right)
            return found
    return None

"""Named sizes in C: that of a region, and a library's header."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable

from ir.core.sizes import Size
from ir.core.sizes.algebra import Operation

HELPERS = """\
#ifndef GRAFT_SIZE_HELPERS
#define GRAFT_SIZE_HELPERS
#ifdef __GNUC__
#define GRAFT_INLINE static inline __attribute__((unused))
#else
#define GRAFT_INLINE static inline
#endif
GRAFT_INLINE int64_t graft_min(int64_t a, int64_t b) { return a < b ? a : b; }
GRAFT_INLINE int64_t graft_max(int64_t a, int64_t b) { return a > b ? a : b; }
GRAFT_INLINE int64_t graft_floordiv(int64_t a, int64_t b) {
    return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0;
}
#endif
"""
"""What the expressions call."""


def c_size(size: int) -> str:
    """A C expression for a dimension, a count or an offset, in a function that `Region.c_function` defines.

    A number is itself. One with names is an `int64_t`, in parentheses where an operator beside it would need them.
    """
    return c_expression(size, _parameter)


def c_expression(size: int, variable: Callable[[str], str], constant: Callable[[int], int] = int) -> str:
    """With the `variable` that holds each name, and the `constant` that stands for each number."""
    if not isinstance(size, Size):
        return str(size)
    text = size.fold(lambda number: str(constant(number)), variable, _operate)
    return text if size.name else f"({text})"


def _parameter(name: str) -> str:
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return f"size_of_{name}" if plain == name else f"size_{zlib.crc32(name.encode()):08x}_{plain}"


def _operate(operation: Operation, a: str, b: str) -> str:
    # A size is a sum of products, so no operand of a product is a sum.
    if operation == "mul":
        return f"{a} * {b}"
    return f"{a} + {b}".replace("+ -", "- ") if operation == "add" else f"graft_{operation}({a}, {b})"

"""Named sizes in the host code that launches a region's kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache

from ir import api
from ir.backends.gpu.device import i64


def size_reader(code: api.HostFunction, names: Mapping[str, str]) -> Callable[[int], str]:
    """Gives a size as an `i64`. Each step is computed once, so call it outside any branch."""

    @cache
    def operate(operation: str, a: str, b: str) -> str:
        if operation == "floordiv":
            return _floor_divide(code, a, b)
        if operation in ("min", "max"):
            return code.select(code.compare("slt" if operation == "min" else "sgt", a, b), a, b)
        return code.binary(operation, a, b)

    return cache(lambda size: size.fold(i64, names.__getitem__, operate) if isinstance(size, api.Size) else i64(size))


def _floor_divide(code: api.HostFunction, a: str, b: str) -> str:
    is_zero = code.compare("eq", b, i64(0))
    b = code.select(is_zero, i64(1), b)
    rest = code.binary("srem", a, b)
    signs_differ = code.compare("slt", code.binary("xor", rest, b), i64(0))
    was_rounded_up = code.binary("and", signs_differ, code.compare("ne", rest, i64(0)))
    quotient = code.binary("sub", code.binary("sdiv", a, b), code.convert("zext", was_rounded_up, "i64"))
    return code.select(is_zero, i64(0), quotient)

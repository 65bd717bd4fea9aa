"""Finds symbols in loaded libraries."""

from __future__ import annotations

import ctypes


def address_in(library: ctypes.CDLL, symbol: str) -> int | None:
    try:
        return ctypes.cast(library[symbol], ctypes.c_void_p).value
    except AttributeError:
        return None

"""What an extern function declares about its buffers."""

from __future__ import annotations

from typing import NamedTuple

from ir.core.codecs import INTS
from ir.core.facts import Access
from ir.dialects.func import Func
from ir.support.errors import did_you_mean

_ACCESSES = {"mem.reads": Access.READ, "mem.writes": Access.WRITE, "mem.keeps": Access.ANY}
_RETURNS = "mem.returns"
_KEYS = (*_ACCESSES, _RETURNS)


class FunctionSummary(NamedTuple):
    """What a function does with its arguments."""

    accesses: tuple[Access, ...]
    """For each argument."""
    returns: tuple[tuple[int, ...], ...]
    """For each result, the arguments that it may be an alias of."""
    alignments: tuple[int, ...]
    """For each argument, what its address must be a multiple of."""


def worst_summary(function: Func) -> FunctionSummary:
    type = function.function_type
    count = len(type.inputs)
    return FunctionSummary((Access.ANY,) * count, (tuple(range(count)),) * len(type.results), (1,) * count)


def declared_summary(function: Func) -> FunctionSummary:
    """From `mem.reads`, `mem.writes`, `mem.keeps` and `mem.returns`, each a list of argument positions.

    A function that has none of them may do anything. In one that has any, a missing list is empty.
    """
    type, worst = function.function_type, worst_summary(function)
    lists: dict[str, tuple[int, ...]] = {}
    for key, stored in function.attributes.items():
        if not key.startswith("mem."):
            continue
        if key not in _KEYS:
            raise function.error(f"has an unknown attribute '{key}'{did_you_mean(key, _KEYS)}")
        if not INTS.accepts(stored) or not all(0 <= position < len(type.inputs) for position in INTS.decode(stored)):
            raise function.error(
                f"attribute '{key}' must list positions among its {len(type.inputs)} arguments, but got {stored}"
            )
        lists[key] = INTS.decode(stored)
    if not lists:
        return worst
    accesses = [Access.NONE] * len(type.inputs)
    for key, access in _ACCESSES.items():
        for position in lists.get(key, ()):
            accesses[position] |= access
    return FunctionSummary(tuple(accesses), (lists.get(_RETURNS, ()),) * len(type.results), worst.alignments)

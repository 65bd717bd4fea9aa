"""Makes a failing graph smaller while it still fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from ir.support.errors import Error
from ir.support.lazy import Array

from .cases import Case

_MOST_TRIALS = 150


def shrink(case: Case, fault: str, fault_of: Callable[[Case], str | None]) -> tuple[Case, str]:
    trials = _MOST_TRIALS
    tried: set[tuple[str, ...]] = set()
    is_smaller = True
    while is_smaller:
        is_smaller = False
        for make in _smaller(case):
            try:
                candidate = make()
            except (Error, ValueError):
                continue
            outline = (*(op.label for op in candidate.ops), *(str(value.type) for value in candidate.arrays))
            outline += tuple(value.producer.label for value in candidate.end.operands if value.producer)
            if outline in tried or not trials:
                continue
            tried.add(outline)
            trials -= 1
            if found := fault_of(candidate):
                case, fault, is_smaller = candidate, found, True
                break
    return case, fault


def _smaller(case: Case) -> Iterator[Callable[[], Case]]:
    """Fewer ops first, then fewer outputs, then smaller shapes."""
    ops, outputs = case.ops, case.end.operands
    if len(ops) > 1:
        for kept in (*([op] for op in ops), *([op for op in ops if op is not dropped] for dropped in reversed(ops))):
            results = (value for op in kept for value in op.results)
            needed = [value for value in results if not set(kept).issuperset(value.users)]
            yield partial(case.rebuilt, kept, needed)
    for output in outputs:
        if len(output.users) > 1:
            yield partial(case.rebuilt, ops, [value for value in outputs if value is not output])
    leaves = [array for value, array in case.arrays.items() if value.producer not in ops]
    for size in sorted({size for array in leaves for size in array.shape}, reverse=True):
        for smaller in sorted({1, 2, 3, size // 4, size // 2, size * 2 // 3, size - 1}):
            if 0 < smaller < size:
                yield partial(case.rebuilt, ops, outputs, partial(_cut, size, smaller))


def _cut(size: int, smaller: int, array: Array) -> Array:
    return array[(*(slice(smaller if extent == size else None) for extent in array.shape), ...)]

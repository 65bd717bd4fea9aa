"""Named sizes in a C library: the bounds that it needs, and its formulas as numbers and as C."""

from __future__ import annotations

import math
import shlex
from collections.abc import Mapping

from ir.core.metadata import Signature
from ir.core.module import ModuleOp
from ir.core.sizes import parse_size, value_range
from ir.core.sizing import dimensions_of
from ir.dialects import carry
from ir.support.errors import Error
from ir.support.interface import Formula, Interface, Tensor
from ir.target.c_sizes import c_expression


def check_bounded(module: ModuleOp, signature: Signature | None = None) -> None:
    """With no heap, all memory is laid out for the greatest sizes."""
    unbounded = [each for each in dimensions_of(module, signature) if each.high is None or each.capacity_of]
    rooms = {each.capacity_name for each in carry.lengths_of(module)}
    names = [each.name for each in unbounded if not each.capacity_of and each.name not in rooms]
    counts = [each.capacity_of for each in unbounded if each.capacity_of]
    if rooms - {None} and not names and not counts:
        raise Error("a C library has no heap, so its carried state needs bounds; give them at a stage before 'fuse'")
    if not unbounded:
        return
    subjects = [f"the open dimension{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"] if names else []
    subjects += [f"the size '{name}', which depends on data" for name in counts]
    may_be_empty = {*counts, *(each.dimension for each in carry.lengths_of(module))}
    flags = [f"{name}={0 if name in may_be_empty else 1}..MOST" for name in (*names, *counts)]
    raise Error(
        f"a C library has no heap, so it needs a bound for {' and for '.join(subjects)}; "
        f"add {' '.join(f'--dim {shlex.quote(flag)}' for flag in flags)}"
        f"{', or fix the open dimensions with --shape' if names else ''}"
    )


def _size(formula: Formula) -> int:
    size = parse_size(formula) if isinstance(formula, str) else formula
    if size is None:
        raise Error(f"the module's interface has a size that cannot be read: {formula!r}")
    return size


class Formulas:
    """Those of one library, whose struct of dims has `fields`, by name."""

    def __init__(self, interface: Interface, fields: Mapping[str, str]) -> None:
        self._fields = fields
        self._ranges = {each.name: (each.low, each.high) for each in interface.dims if each.high is not None}
        for each in interface.dims:
            if each.high is None:
                self._ranges[each.name] = 0, self.greatest(each.formula)

    def bounds(self, name: str) -> tuple[int, int]:
        return self._ranges[name]

    def greatest(self, formula: Formula) -> int:
        return max(0, value_range(_size(formula), self._ranges)[1])

    def greatest_count(self, tensor: Tensor) -> int:
        """The elements that the caller gives room for."""
        return math.prod(map(self.greatest, tensor.shape if tensor.room is None else [tensor.room]))

    def in_c(self, formula: Formula) -> str:
        """An expression of a macro's argument, `dims`."""
        return c_expression(_size(formula), lambda name: f"(dims).{self._fields[name]}")

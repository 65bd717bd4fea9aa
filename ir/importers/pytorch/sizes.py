"""Names a program's dynamic dimensions, and collects what PyTorch assumed of them when it traced the program.

ONNX has no place for those assumptions, and where one fails the module may have taken another branch.
"""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ir.importers.dimensions import Bounds, Requirement
from ir.importers.pytorch.names import Path, joined
from ir.support.diagnostics import warn

_SYMBOL = re.compile(r"\b[a-z]+\d+\b")
_AXIS = re.compile(r"L((?:\[[^\]]+\]|\.\w+)+?)\.size\(\)\[(\d+)\]")
_EXEMPT_SIZES = 2
"""PyTorch traces as if no size were 0 or 1, and then lets a program take those sizes."""
_MOST_RESERVED_BYTES = 2**30
"""Of one tensor. A `Dim`'s `max` is often only a generous limit, and no size that anyone would run."""


def _axis_in(source: re.Match[str], inputs: Container[str]) -> tuple[str, int]:
    """From PyTorch's way to write it: `L['past'][0].size()[2]`. One of `*args` is named as `args_0`."""
    path = joined(*re.findall(r"[^\[\]'.]+", source[1]))
    spellings = path, path.replace(".", "_", 1), path.partition(".")[2]  # The last is for one of `**kwargs`.
    return next((name for name in spellings if name in inputs), path), int(source[2])


def forget_derived_ranges(values: Iterable[Any]) -> None:
    """`torch.export.load` files the range of `n + 1` among those of the symbols, and then decomposition fails."""
    sizes = (size for value in values for size in getattr(value, "shape", ()) if isinstance(size, torch.SymInt))
    for ranges in (size.node.shape_env.var_to_range for size in sizes):
        for derived in [each for each in ranges if not each.is_Symbol]:
            del ranges[derived]


def _is_too_large_to_reserve(program: Any) -> bool:
    """Whether a tensor is, with every size at its `max`."""
    greatest = {size: allowed.upper for size, allowed in program.range_constraints.items() if allowed.upper.is_Integer}
    for value in pytree.tree_leaves([node.meta.get("val") for node in program.graph.nodes]):
        if isinstance(value, torch.Tensor) and isinstance(count := math.prod(value.shape), torch.SymInt):
            most = count.node.expr.xreplace(greatest)
            if most.is_Integer and int(most) * value.element_size() > _MOST_RESERVED_BYTES:
                return True
    return False


class DynamicSizes:
    def __init__(self, program: Any, inputs: Mapping[Path, Any]) -> None:
        """`inputs` are the program's stand-ins for its arguments."""
        shapes = {joined(*path): getattr(value, "shape", ()) for path, value in inputs.items()}
        sizes = {
            (input, axis): size.node
            for input, shape in shapes.items()
            for axis, size in enumerate(shape)
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols
        }
        self.labels: dict[tuple[str, int], str] = {}
        """By input and axis."""
        self.bounds: dict[str, Bounds] = {}
        self.typical: dict[str, int] = {}
        """The example's sizes."""
        self._requirements: list[Requirement] = []
        self._symbols: dict[str, str] = {}
        """Each of PyTorch's symbols, in terms of `_axes`."""
        self._axes = {place: f"axis{number}" for number, place in enumerate(sizes)}
        self._checks_max_only = _is_too_large_to_reserve(program)
        # A `.pt2` file has lost the names of the user's `Dim`s.
        given = next(iter(sizes.values())).shape_env.source_name_to_debug_name if sizes else {}
        given = {_axis_in(found, shapes): name for source, name in given.items() if (found := _AXIS.fullmatch(source))}
        for place, size in sorted(sizes.items(), key=lambda each: (not each[1].expr.is_Symbol, each[0] not in given)):
            self._add(place, size, given.get(place, ""), program.range_constraints.get(size.expr))
        fixed = {(input, axis): str(size) for input, shape in shapes.items() for axis, size in enumerate(shape)}
        axes = fixed | self._axes
        for guard in program._guards_code:
            self._add_guard(_AXIS.sub(lambda source: axes.get(_axis_in(source, shapes), source[0]), guard))

    def _add(self, place: tuple[str, int], size: Any, name: str, allowed: Any) -> None:
        axis, expression = self._axes[place], size.expr
        unknown = [each for each in expression.free_symbols if str(each) not in self._symbols]
        if len(unknown) == 1:  # It is `scale * symbol + offset`, since `Dim`s allow no more.
            offset = expression.subs(unknown[0], 0)
            scale = expression.subs(unknown[0], 1) - offset
            shifted = f"({axis} - {offset})" if offset else axis
            self._symbols[str(unknown[0])] = axis if expression.is_Symbol else f"({shifted} // {scale})"
        text = _SYMBOL.sub(lambda symbol: self._symbols.get(symbol[0], symbol[0]), str(expression))
        label = self._labelled(text)
        if unknown or "//" in text:
            label = name if name.isidentifier() else re.sub(r"\W", "_", f"{place[0]}_{place[1]}")
            self.typical[label] = size.hint or 1
            if allowed is not None:
                low = int(allowed.lower) if allowed.lower > _EXEMPT_SIZES else 0
                high = int(allowed.upper) if allowed.upper < 2**31 - 1 else None
                self.bounds[label] = low, None if self._checks_max_only else high
                if self._checks_max_only and high is not None:
                    self._require(f"{axis} <= {high}", f"{label} is at most {high}")
        self.labels[place] = label
        if text != axis:
            self._require(f"{axis} == {text}", f"axis {place[1]} of input '{place[0]}' is {self._labelled(text)}")

    def _add_guard(self, text: str) -> None:
        # These two kinds come of PyTorch's reasoning about strides, and not of the module's code.
        if not re.fullmatch(r"axis\d+ != [01]", text) and "torch.sym_max(1, " not in text:
            text = text.replace("torch.sym_", "")
            self._require(text, self._labelled(text))

    def _labelled(self, text: str) -> str:
        labels = {self._axes[place]: label for place, label in self.labels.items()}
        return re.sub(r"\baxis\d+\b", lambda axis: labels.get(axis[0], axis[0]), text)

    def _require(self, condition: str, wording: str) -> None:
        axes = tuple((name, *place) for place, name in self._axes.items() if re.search(rf"\b{name}\b", condition))
        self._requirements.append(
            Requirement(condition, axes, f"the program was exported only for sizes where {wording}")
        )

    def requirements(self) -> tuple[Requirement, ...]:
        """Those that Graft can check. It warns of the first that it can't."""
        if unchecked := [each.message for each in self._requirements if each.parsed() is None]:
            warn(f"{unchecked[0]}, which will not be checked")
        return tuple(each for each in self._requirements if each.parsed() is not None)

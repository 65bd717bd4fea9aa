"""Names the open axes of a model's inputs, and says what is known and what is likely of each name."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ir.core.sizes import Dimension, named, names_in, parse_size, substitute, value_range
from ir.core.types import FloatType, TensorType
from ir.importers.dimensions import Bounds
from ir.importers.onnx.inputs import DeclaredInput

_MEANINGLESS = re.compile(r"[\W\d_]*|none|null|unk|unknown|dyn|dynamic|any", re.IGNORECASE)
"""Exporters write these for every open axis, so two axes that share one need not be equal."""

_BATCH, _SEQUENCE, _IMAGE_SIDE, _VOLUME_SIDE, _AUDIO_SAMPLES = 1, 128, 256, 64, 16000


class OpenInputs:
    """The types of the inputs, with a name for each axis that is still open."""

    def __init__(
        self, declared: Sequence[DeclaredInput], bounds: Mapping[str, Bounds], typical: Mapping[str, int] = {}
    ) -> None:
        self.types: dict[str, TensorType] = {}
        self.dimensions: dict[str, Dimension] = {}
        self.may_be_values = False
        """Whether the caller would rather give the values of the small inputs that fix a shape."""
        self._bounds = bounds
        self._labels = {label for each in declared for label in each.dimensions or () if isinstance(label, str)}
        for each in declared:
            shape: list[int] = []
            for axis, label in enumerate(each.dimensions or ()):
                if isinstance(label, str):
                    name = self._name(each, axis, label)
                    likely = typical.get(name) or _typical(each, axis, name)
                    self.dimensions.setdefault(name, Dimension(name, *bounds.get(name, (0, None)), likely))
                shape.append(named(name) if isinstance(label, str) else label)
            self.types[each.name] = TensorType(tuple(shape), each.element)

    def _name(self, input: DeclaredInput, axis: int, label: str) -> str:
        """A label that one input repeats may be a square's side, or may only say "open". The graph will tell."""
        if not _MEANINGLESS.fullmatch(label) and label not in (input.dimensions or ())[:axis]:
            return "".join(letter if letter.isprintable() and letter not in "'\"\\" else "_" for letter in label)
        name = re.sub(r"\W", "_", input.name, flags=re.ASCII) + f"_{axis}"
        while name in self._labels or name in self.dimensions:
            name += "_"
        return name

    def expressions(self) -> dict[str, int]:
        """What the labels such as "past + 1" say. Exporters often get these wrong, so they are only hints."""
        read = {name: parse_size(name) for name in self.dimensions if not name.isidentifier()}
        plain = self.dimensions.keys() - read.keys()
        return {name: size for name, size in read.items() if size is not None and set() < names_in(size) <= plain}

    def preferred_names(self) -> list[str]:
        """The model's own plain names come first."""
        hints = self.expressions()
        return sorted(self.dimensions, key=lambda name: (name in hints, name not in self._labels))

    def adopt(self, solved: Mapping[str, int]) -> None:
        """An axis takes the expression in its label if the graph agrees. A tied name is bounded by what it equals."""
        hints = self.expressions()
        for name, hint in hints.items():
            if solved.get(name) == substitute(hint, solved) and name not in self._bounds:
                del self.dimensions[name]
                for input, type in self.types.items():
                    self.types[input] = type.with_shape(substitute(size, {name: hint}) for size in type.shape)
        for name, size in (hints | dict(solved)).items():
            if name in self.dimensions and name not in names_in(size):
                self.dimensions[name] = self._following(self.dimensions[name], size)

    def _following(self, dimension: Dimension, size: int) -> Dimension:
        others = [self.dimensions[name] for name in names_in(size) if name in self.dimensions]
        if len(others) < len(names_in(size)):
            return dimension
        typical = max(0, substitute(size, {each.name: each.likely for each in others}))
        ranges = {each.name: (each.low, each.high) for each in others if each.high is not None}
        if dimension.high is None and self._bounds and len(ranges) == len(others):
            dimension = replace(dimension, high=max(dimension.low, 1, value_range(size, ranges)[1]))
        return replace(dimension, typical=typical)


def _typical(input: DeclaredInput, axis: int, name: str) -> int:
    shape, name = input.dimensions or (), name.lower()
    if "batch" in name:
        return _BATCH
    if re.search("seq|token|past|len|step|frame", name) and not re.search("audio|wav", name):
        return _SEQUENCE
    if axis == 0 and len(shape) > 1:
        return _BATCH
    if len(shape) > 3:
        return _IMAGE_SIDE if len(shape) == 4 else _VOLUME_SIDE
    is_signal = axis == len(shape) - 1 > 0 and all(size in (1, 2) for size in shape[1:axis])
    return _AUDIO_SAMPLES if is_signal and isinstance(input.element, FloatType) else _SEQUENCE

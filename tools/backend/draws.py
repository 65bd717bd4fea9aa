"""The choices that make one graph. Each has a name, so that a search can change one and keep the others."""

from __future__ import annotations

import math
import random
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.operation import Value
from ir.core.types import BF16, F16, F32, F64, I1, I8, I16, I32, I64, UI8, IntegerType, Type
from ir.support.lazy import Array
from ir.support.rounding import round_up

from .cases import Case

T = TypeVar("T")
Choices = Mapping[str, int]

ELEMENTS = (F32, I8, UI8, I16, I32, I64, F16, BF16, F64, I1)
MOST_ELEMENTS = 1 << 17
_SIZES = (1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 33)
_LONG_SIZES = (67, 131, 259, 1031)
"""Just past the usual sizes of tiles and blocks."""


class Draw:
    """Repeats the choices that are `kept`. Those that are `changed` are made at random, and others mostly plainly."""

    def __init__(
        self,
        case: Case,
        chance: random.Random,
        hints: Sequence[int] = (),
        kept: Choices | None = None,
        changed: Collection[str] = (),
    ) -> None:
        """`hints` are numbers that the back end's checks mention."""
        self.case, self._random, self._hints, self._kept, self._changed = case, chance, hints, kept or {}, changed
        self._plainness = 0.8 if kept else chance.choice((0.9, 0.6, 0.2))
        self._seed = chance.getrandbits(32)
        self.made: dict[str, int] = {}
        self.scope = ""
        """Starts the names of the choices for one op."""
        self._unit = self.number("unit", 1, 1, 4, 8, 16, 32, most=128)
        self._is_positive = self.pick("positive", False, True)
        self.element = self.any("element", F32, F32, F32, I8, I8, *ELEMENTS)

    def _choose(self, name: str, plain: int | None, others: Sequence[int]) -> int:
        key = self.scope + name
        if key not in self.made:
            if key in self._kept and key not in self._changed:
                self.made[key] = self._kept[key]
            elif plain is not None and key not in self._changed and self._random.random() < self._plainness:
                self.made[key] = plain
            else:
                self.made[key] = self._random.choice(others)
        return self.made[key]

    def pick(self, name: str, *options: T) -> T:
        """The first option is the plain one."""
        return options[self._choose(name, 0, range(len(options))) % len(options)]

    def any(self, name: str, *options: T) -> T:
        """Where no option is plainer than another."""
        return options[self._choose(name, None, range(len(options))) % len(options)]

    def number(self, name: str, plain: int | None, *others: int, least: int = 1, most: int = 16) -> int:
        """It may also be a hint, from `least` to `most`."""
        hinted = [hint for hint in self._hints if least <= hint <= most] if self._random.random() < 0.4 else []
        return self._choose(name, plain, hinted or [*others, *([] if plain is None else [plain])])

    def size(self, name: str) -> int:
        sizes = _LONG_SIZES if self._random.random() < 0.07 else _SIZES
        return round_up(self.number(name, None, *sizes, most=2048), self._unit)

    def shape(self, name: str, rank: int) -> tuple[int, ...]:
        return tuple(
            self.size(f"{name}{axis}") if axis >= -2 else self.number(f"{name}{axis}", None, 1, 1, 2, 3, 4, most=64)
            for axis in range(-rank, 0)
        )

    def narrower(self, name: str, shape: Sequence[int]) -> tuple[int, ...]:
        """A shape that broadcasts to `shape`."""
        whole, channels = tuple(shape), (*shape[1:2], *[1] * (len(shape) - 2))
        some = tuple(self.pick(f"{name}{axis}", size, 1) for axis, size in enumerate(shape))
        return self.pick(f"{name} shape", whole, (), whole[-1:], channels, some, some[1:], (1,) * len(shape))

    def numbers(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, zlib.crc32((self.scope + name).encode())])

    def array(self, name: str, shape: Sequence[int], element: Type) -> Array:
        if math.prod(shape) > MOST_ELEMENTS:
            raise ValueError("too large")
        if isinstance(element, IntegerType):
            (low, high), reach = element.bounds, self.pick(f"{name} reach", 1000, 1000, 3)
            low = 0 if self._is_positive else max(low, -reach)
            return self.numbers(name).integers(low, min(high, reach), shape, endpoint=True).astype(to_dtype(element))
        # Few digits keep a failure readable.
        values = self.numbers(name).uniform(0.1 if self._is_positive else -2, 2, shape).round(2)
        return np.asarray(values, to_dtype(element))

    def input(self, name: str, shape: Sequence[int], element: Type) -> Value:
        return self.case.leaf(self.array(name, shape, element), is_constant=False)

    def tensor(self, name: str, shape: Sequence[int], element: Type, is_weight: bool = False) -> Value:
        """A new input or constant, or a value that the graph has already. A weight is plainly a constant."""
        source = self.pick(f"{name} source", *(("constant", "input") if is_weight else ("input", "constant")), "known")
        known = [value for value in self.case.values if (value.shape, value.element) == (tuple(shape), element)]
        if source == "known" and known:
            return self.any(f"{name} known", *known)
        return self.case.leaf(self.array(name, shape, element), is_constant=source == "constant")

    def among(
        self, name: str, shape: Sequence[int], element: Type, values: Sequence[Any], is_constant: bool = True
    ) -> Value:
        """A tensor of some of `values`."""
        chosen = [values[at] for at in self.numbers(name).integers(len(values), size=math.prod(shape))]
        return self.case.leaf(np.array(chosen, to_dtype(element)).reshape(shape), is_constant)

"""Reads and writes the carried pools of a model, as its interface lays them out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ir.runtime.dlpack import numpy_dtype
from ir.runtime.formulas import compile_formulas
from ir.runtime.inputs import host_array, shape_of
from ir.support.errors import Error, RunError, did_you_mean
from ir.support.interface import HOST, CallerPool, CarriedTensor, HeldSize, Tensor
from ir.support.lazy import Array

Values = dict[str, Array]
"""Carried values, by the names of the inputs that they stand for."""
Sizes = Mapping[str, int]
Pools = Mapping[str, Array]
"""The bytes of each carried pool, by device."""


class CarriedPools:
    def __init__(self, tensors: Sequence[CarriedTensor], held: Sequence[HeldSize], pools: Sequence[CallerPool]) -> None:
        self.tensors, self.held = tensors, held
        self.pools = [pool for pool in pools if pool.is_carried]
        self.lengths = [each for each in held if each.most is not None]
        self._names = [*(each.name for each in held), *filter(None, (each.capacity for each in held))]
        self.layout_names = [name for name in self._names if all(name != each.name for each in self.lengths)]
        """Those on which the places of the values depend."""
        self._bytes = compile_formulas((pool.bytes for pool in self.pools), self._names)
        forms = {each: (each.offset, *each.shape, *(each.room or each.shape)) for each in tensors}
        self._place_ends = list(np.cumsum([len(form) for form in forms.values()]))
        self._places = compile_formulas((formula for form in forms.values() for formula in form), self._names)

    def pool_bytes(self, sizes: Sizes) -> tuple[int, ...]:
        return self._bytes(*(sizes[name] for name in self._names))

    def header(self, pool: Array) -> Array:
        return pool[: 8 * (1 + len(self.held))].view(np.int64)

    def held_in(self, pool: Array) -> dict[str, int] | None:
        """None if the state is fresh."""
        is_started, *sizes = self.header(pool).tolist()
        return {each.name: size for each, size in zip(self.held, sizes, strict=True)} if is_started else None

    def views(self, pools: Pools, sizes: Sizes) -> Values:
        numbers, views = self._places(*(sizes[name] for name in self._names)), {}
        for each, end in zip(self.tensors, self._place_ends, strict=True):
            rank, dtype = len(each.shape), numpy_dtype(each.dtype)
            offset, *extents = numbers[end - 1 - 2 * rank : end]
            room = pools[each.device][offset:][: math.prod(extents[rank:]) * dtype.itemsize]
            start: Any = (*map(slice, extents[:rank]), ...)
            views[each.name] = room.view(dtype).reshape(extents[rank:])[start]
        return views

    def fill(self, pools: Pools, sizes: Sizes, values: Values | None) -> None:
        """Without `values`, the state is fresh."""
        self.header(pools[HOST])[:] = 0 if values is None else [1, *(sizes[each.name] for each in self.held)]
        if values is not None:
            for name, view in self.views(pools, sizes).items():
                view[...] = values[name]

    def checked(self, values: Mapping[str, Any]) -> tuple[Values, dict[str, int]]:
        """The values as arrays, and what their shapes make of the held names."""
        from ir.runtime.sizing import bind

        ports = [Tensor(each.name, each.shape, each.dtype) for each in self.tensors]
        try:
            shapes = [shape_of(port.name, values[port.name]) for port in ports]
            sizes = bind(ports, (), shapes)
            return {port.name: host_array(port, values[port.name]) for port in ports}, sizes
        except Error as failure:
            raise Error(f"the state does not suit the model: {failure}") from None


def check_value_names(names: Sequence[str], values: Mapping[str, Any]) -> None:
    if not isinstance(values, Mapping):
        raise Error(f"a state's values must be a dictionary by input name, not a {type(values).__name__}")
    for name in (name for name in values if name not in names):
        raise Error(f"the model carries no value '{name}'{did_you_mean(str(name), names)}")
    for name in (name for name in names if values and name not in values):
        raise Error(f"a state needs all its values or none, but '{name}' is missing")


def check_held(name: str, held: int, found: int) -> None:
    if held != found:
        raise RunError(f"dimension '{name}' is {held} in the carried state, but {found} in the inputs")

"""The carried values of a run in the interpreter, in pools that are laid out as compiled code has them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from ir.analysis.carried import CarriedLayout
from ir.core.sizes import Dimension, parse_size
from ir.core.types import I8
from ir.dialects import memref
from ir.dialects.rt.simulator import bytes_of
from ir.interp import Interpreter
from ir.runtime.carried import CarriedPools, Values, check_held, check_value_names
from ir.support.errors import RunError
from ir.support.interface import FULL
from ir.support.lazy import Array


class InterpretedState:
    def __init__(self, interpreter: Interpreter, values: Values | None) -> None:
        self._interpreter, self._caller = interpreter, values
        self._layout = layout = CarriedLayout(interpreter.module)
        self._pools = CarriedPools(layout.tensors(), layout.held_sizes(), layout.pools())
        check_value_names([each.input for each in layout.declarations], {} if values is None else values)
        self._values: Values | None = None
        self._held = dict.fromkeys(layout.lengths, 0)
        if values:
            self._values, self._held = self._pools.checked(values)
        self.pools: dict[str, Array] = {}
        """By device."""

    def lay_out(self, dimensions: Sequence[Dimension]) -> None:
        """Give the interpreter the state's names, once it has the others."""
        sizes = self._interpreter.sizes
        for name, size in self._held.items():
            check_held(name, size, sizes.setdefault(name, size))
        for each in dimensions:
            if each.name in self._layout.lengths and each.high is not None and sizes[each.name] > each.high:
                raise RunError(
                    f"{FULL}: dimension '{each.name}' must be at most {each.high}, but is {sizes[each.name]}"
                )
        for length in (each for each in self._pools.lengths if each.capacity):
            most = self._interpreter.size(cast(int, parse_size(str(length.most))))
            # With a little to spare, so that no op can mistake the room for the value.
            sizes[length.capacity or ""] = max(most, sizes[length.name]) + 2
        counts = zip(self._pools.pools, self._pools.pool_bytes(sizes), strict=True)
        self.pools = {pool.device: bytes_of(memref.poisoned((count,), I8)) for pool, count in counts}

    def fill(self) -> None:
        if self.pools:
            self._pools.fill(self.pools, self._interpreter.sizes, self._values)

    def lend_to_ops(self) -> None:
        """Do what the entry points would, for a stage that has none yet."""
        self.fill()
        views = self._pools.views(self.pools, self._interpreter.sizes)
        for each, offset in self._layout.offsets.items():
            self._interpreter.state[each] = self.pools[each.tensor_type.device][self._interpreter.size(offset) :]
            if self._values is None:
                views[each.input][...] = 0 if each.initial is None else each.initial.array

    def advance(self) -> None:
        """Hand the caller the values after a run that has succeeded."""
        if self._caller is not None:
            after = {name: self._interpreter.size(each.after) for name, each in self._layout.lengths.items()}
            views = self._pools.views(self.pools, self._interpreter.sizes | after)
            self._caller.update({name: np.array(view) for name, view in views.items()})

"""What the interpreter makes of a graph, and how far a sound back end may stray from that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ir.core.facts import Trait
from ir.core.kernel import Movement, TensorOp
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.types import FloatType
from ir.interp import Interpreter
from ir.support.lazy import Array

from ..run.limits import is_float, largest

_ROUNDING = {"float16": 2.0**-11, "bfloat16": 2.0**-8, "float32": 2.0**-20, "float64": 2.0**-48}
"""How far, as a share of a tensor's largest value, any sound way of computing one op may round."""


class Expected(NamedTuple):
    array: Array
    allowance: Array

    def difference(self, found: Array) -> str | None:
        with np.errstate(invalid="ignore"):
            distance = abs(found.astype(np.float64) - self.array.astype(np.float64))
        is_close = (distance <= self.allowance) & (self.allowance > 0) | np.isinf(self.allowance)
        wrong = np.argwhere(~(is_close | (found == self.array)).reshape(found.shape or (1,)))
        if not len(wrong):
            return None
        first = tuple(wrong[0].tolist())[: found.ndim]
        # A region's outputs and scratch space are filled with these bytes before it runs.
        is_poison = found.dtype.itemsize > 2 and set(found[first].tobytes()) == {0xFF}
        return (
            f"is wrong at {len(wrong)} of {found.size} elements; at {list(first)} it is {found[first]!s}, "
            f"and the interpreter has {self.array[first]!s}" + (" (was it ever written?)" if is_poison else "")
        )


def expectations(
    module: ModuleOp, run: Callable[[Interpreter], Sequence[Any]], tolerance: float, precision: str | None = None
) -> list[Expected]:
    """Rounding differs between sound implementations, and a graph may magnify it, or turn it into a step.

    So the graph is run again with each op's result nudged, and a result may stray as far as that moves it. With a
    `precision`, which the ops have yet to be converted to, their operands are nudged too.
    """
    exact = [np.asarray(array) for array in run(Interpreter(module))]
    spreads = [np.zeros(array.shape) for array in exact]
    is_exact = not any(isinstance(value.element, FloatType) for op in module.walk() for value in op.results)
    for seed, direction in enumerate(() if is_exact else (1, -1, 0, 0, 0, 0)):
        for at, nudged in enumerate(run(_Nudging(module, direction, seed, precision))):
            with np.errstate(invalid="ignore"):
                moved = abs(np.asarray(nudged).astype(np.float64) - exact[at].astype(np.float64))
            spreads[at] = np.maximum(spreads[at], np.nan_to_num(moved, nan=np.inf))
    return [
        Expected(array, 4 * spread + tolerance * is_float(array) * largest(array))
        for array, spread in zip(exact, spreads, strict=True)
    ]


class _Nudging(Interpreter):
    def __init__(self, module: ModuleOp, direction: int, seed: int, precision: str | None) -> None:
        """A `direction` of 0 is a random one for each element."""
        super().__init__(module)
        ops = (op for op in module.walk() if isinstance(op, TensorOp) and Trait.CONSTANT not in op.traits)
        self.watched = {op for op in ops if not isinstance(op, Movement)}
        self._direction, self._random, self._precision = direction, np.random.default_rng(seed), precision

    def execute(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        if op not in self.watched:
            return super().execute(op, operands)
        if self._precision and any(isinstance(value.element, FloatType) for value in op.results):
            operands = [self._nudged(array, is_relative=True) for array in operands]
        return [self._nudged(np.asarray(array)) for array in super().execute(op, operands)]

    def _nudged(self, array: Array, is_relative: bool = False) -> Array:
        if not is_float(array):
            return array
        wide, signs = array.astype(np.float64), self._direction or self._random.choice([-1.0, 1.0], array.shape)
        share = max(_ROUNDING[array.dtype.name], _ROUNDING[self._precision or "float64"])
        return np.asarray(wide + signs * share * (wide if is_relative else largest(array))).astype(array.dtype)

"""A graph with its inputs, and what the interpreter makes of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ir.core.builder import Builder
from ir.core.dtypes import from_dtype
from ir.core.elements import DenseAttr
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.core.types import FloatType, IntegerType, TensorType
from ir.dialects import func, nn
from ir.interp import Interpreter
from ir.support.lazy import Array

_ROUNDING = {"f16": 2.0**-11, "bf16": 2.0**-8, "f32": 2.0**-20, "f64": 2.0**-48}
"""How far, as a share of a tensor's largest value, any sound way of computing one op may round."""


class Case:
    """One function, `@main`, that grows at its end. Every value is known as soon as its op is added."""

    def __init__(self) -> None:
        self.module = ModuleOp.empty()
        self.function = self.module.block.append(func.Func.create("main", ()))
        self.end = Builder(self.function.block).op(func.Return, [])
        self.build = Builder.before(self.end)
        self.arrays: dict[Value, Array] = {}

    @property
    def ops(self) -> list[Op]:
        return [op for op in self.function.block if op is not self.end and not isinstance(op, nn.Constant)]

    @property
    def inputs(self) -> list[Array]:
        return [self.arrays[argument] for argument in self.function.block.arguments]

    def leaf(self, array: Array, is_constant: bool) -> Value:
        array = np.array(array, order="C")
        type = TensorType(array.shape, from_dtype(array.dtype))
        if is_constant:
            # Inline at any size, so that the text is all there is to a failure.
            value = self.build(nn.Constant, value=DenseAttr(type, array.tobytes()))
        else:
            value = self.function.block.add_argument(type)
        self.arrays[value] = array
        return value

    def append(self, op: Op) -> Op:
        """Add a copy of another case's op, whose operands may have other shapes here."""
        self.build.insert(op)
        inferred = op.infer() or [result.type for result in op.results]
        for result, type in zip(op.results, inferred if isinstance(inferred, Sequence) else [inferred], strict=True):
            result.type = type
        op.verify()
        return op

    def evaluate(self, op: Op) -> None:
        """Raises ValueError where the results are not ones that every back end must agree on."""
        results = _run(self.module, op, [self.arrays[value] for value in op.operands])
        if not all(np.isfinite(array).all() for array in results):
            raise ValueError("not finite")
        if isinstance(op, nn.Cast) and isinstance(op.x.element, FloatType) and isinstance(op.to, IntegerType):
            source, (low, high) = self.arrays[op.x].astype(np.float64), op.to.bounds
            if op.to.width > 1 and not ((low <= source) & (source < high)).all():
                raise ValueError("out of range")
        self.arrays.update(zip(op.results, results, strict=True))

    def rebuilt(
        self, ops: Sequence[Op], outputs: Sequence[Value], resize: Callable[[Array], Array] = lambda array: array
    ) -> Case:
        """A case of just `ops`. What the others gave them becomes an input; each input and constant is resized."""
        other = Case()
        mapping: dict[Value, Value] = {}
        for op in ops:
            for value in op.operands:
                if value not in mapping:
                    mapping[value] = other.leaf(resize(self.arrays[value]), isinstance(value.producer, nn.Constant))
            other.evaluate(other.append(op.clone(mapping)))
        other.end.set_operands([mapping[value] for value in outputs])
        other.function.infer_type()
        return other

    def expectations(self, tolerance: float) -> dict[Value, Expected]:
        """Rounding differs between sound implementations, and a graph may magnify it, or turn it into a step.

        So the graph is run again with each op's result nudged, and a result may stray as far as that moves it.
        """
        random = np.random.default_rng(0)
        spread = {value: np.zeros(array.shape) for value, array in self.arrays.items()}
        for direction in (1, -1, 0, 0, 0, 0):
            nudged = dict(self.arrays)
            for op in self.ops:
                results = _run(self.module, op, [nudged[x] for x in op.operands])
                for value, array in zip(op.results, results, strict=True):
                    wide = array.astype(np.float64)
                    if isinstance(value.element, FloatType):
                        signs = direction or random.choice([-1.0, 1.0], array.shape)
                        wide = wide + signs * _ROUNDING[value.element.name] * _largest(self.arrays[value])
                        with np.errstate(all="ignore"):
                            array = np.asarray(wide).astype(array.dtype)
                    nudged[value] = array
                    with np.errstate(invalid="ignore"):
                        moved = np.nan_to_num(abs(wide - self.arrays[value].astype(np.float64)), nan=np.inf)
                    spread[value] = np.maximum(spread[value], moved)
        share = {value: tolerance * isinstance(value.element, FloatType) for value in self.arrays}
        return {
            value: Expected(array, 4 * spread[value] + share[value] * _largest(array))
            for value, array in self.arrays.items()
        }


def _largest(array: Array) -> float:
    return float(abs(array.astype(np.float64)).max(initial=0))


def _run(module: ModuleOp, op: Op, operands: Sequence[Array]) -> list[Array]:
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in op.execute(Interpreter(module), operands)]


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

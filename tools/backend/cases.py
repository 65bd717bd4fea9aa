"""A graph with its inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ir.core.builder import Builder
from ir.core.dtypes import from_dtype
from ir.core.elements import DenseAttr
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value, is_constant
from ir.core.types import FloatType, IntegerType, TensorType
from ir.dialects import func, nn
from ir.interp import Interpreter
from ir.support.lazy import Array


class Case:
    """One function, `@main`, that grows at its end. `arrays` has its leaves, and the results that are known so far."""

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
    def values(self) -> list[Value]:
        return [*self.function.block.arguments, *(value for op in self.function.block for value in op.results)]

    def array(self, value: Value) -> Array:
        if value not in self.arrays and value.producer:
            self.evaluate(value.producer)
        return self.arrays[value]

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
        operands = [self.array(value) for value in op.operands]
        with np.errstate(all="ignore"):
            results = [np.asarray(result) for result in op.execute(Interpreter(self.module), operands)]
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
        return case_of(ops, outputs, {value: resize(self.array(value)) for op in ops for value in op.operands})


def case_of(ops: Sequence[Op], outputs: Sequence[Value], arrays: Mapping[Value, Array]) -> Case:
    """Copies of `ops`. `arrays` has the operands that they get from elsewhere."""
    case, copies = Case(), dict[Value, Value]()
    for op in ops:
        for value in op.operands:
            if value not in copies:
                copies[value] = case.leaf(arrays[value], is_constant(value))
        case.evaluate(case.append(op.clone(copies)))
    case.end.set_operands([copies[value] for value in outputs])
    case.function.infer_type()
    return case

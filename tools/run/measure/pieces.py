"""Parts of a model as modules of their own, with the values that they get in a run of the whole."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ir.analysis.report import is_model_op, node_name
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value, is_constant
from ir.core.sizing import names_used_by
from ir.core.types import TensorType
from ir.dialects import func, nn
from ir.driver.interpreting import run_entry
from ir.driver.shapes import entry_of, signature_for
from ir.interp import Interpreter
from ir.passes.partition.costs import work_of
from ir.passes.partition.graph import boundary
from ir.support.lazy import Array


class Piece:
    def __init__(self, ops: Sequence[Op]) -> None:
        self.ops = ops
        self.work = sum(map(work_of, ops))
        self.inputs, self.outputs = boundary(ops)

    @property
    def form(self) -> Hashable:
        """Equal for a model's repeated layers, which differ only in their weights."""
        return tuple(
            (op.name, tuple(op.attributes.items()), tuple((x.type, is_constant(x)) for x in op.operands))
            for op in self.ops
        )

    def module(self) -> ModuleOp:
        module = ModuleOp.empty()
        inputs, outputs = ([value.type for value in values] for values in (self.inputs, self.outputs))
        block = module.block.append(func.Func.create("main", inputs, outputs)).block
        copies = dict(zip(self.inputs, block.arguments, strict=True))
        for op in self.ops:
            for value in op.operands:
                if value not in copies and value.producer:
                    block.append(value.producer.clone(copies))
            block.append(op.clone(copies))
        # A back end that computes in integers needs the calibration.
        for statistics in [user for value in copies for user in value.users if isinstance(user, nn.Statistics)]:
            block.append(statistics.clone(copies))
        Builder(block).op(func.Return, [copies[value] for value in self.outputs])
        return module


class Pieces:
    """Cuts a canonical module. Ops inside control flow, or with sizes that depend on data, can't be cut out."""

    def __init__(self, module: ModuleOp, inputs: Mapping[str, Array]) -> None:
        self._module, self._inputs = module, inputs
        entry = entry_of(module, signature_for(module, None))
        self._ops = [op for op in entry.block if is_model_op(op) and _stands_alone(op)]
        self.work = sum(map(work_of, self._ops))
        self._arrays: dict[Value, Array] = {}

    def of(self, nodes: Collection[str]) -> Piece | None:
        ops = [op for op in self._ops if node_name(op) in nodes]
        return Piece(ops) if ops else None

    def record_inputs(self, pieces: Sequence[Piece]) -> None:
        """A kernel's time may depend on its data, and an index must be in range."""
        if wanted := {value for piece in pieces for value in piece.inputs}:
            run_entry(_Recording(self._module, wanted, self._arrays), self._inputs)

    def inputs_of(self, piece: Piece) -> list[Array]:
        return [self._arrays[value] for value in piece.inputs]


def _stands_alone(op: Op) -> bool:
    values = (*op.operands, *op.results)
    return op.is_pure and not names_used_by(op) and all(isinstance(value.type, TensorType) for value in values)


class _Recording(Interpreter):
    def __init__(self, module: ModuleOp, wanted: Collection[Value], arrays: dict[Value, Array]) -> None:
        super().__init__(module)
        self.watched = {user for value in wanted for user in value.users}
        self._wanted, self._arrays = wanted, arrays

    def execute(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        for value, array in zip(op.operands, operands, strict=True):
            if value in self._wanted:
                self._arrays[value] = np.array(array, order="C")
        return super().execute(op, operands)

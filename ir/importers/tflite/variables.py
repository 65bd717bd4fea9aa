"""What a model keeps from one call to the next: resource variables, and the states of recurrent operators."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from ir.core.builder import Builder
from ir.core.dtypes import from_dtype, to_dtype
from ir.core.operation import Block
from ir.core.types import I8, TensorType
from ir.dialects import nn
from ir.importers.tflite.stored import DTYPES, Damaged, StoredModel, StoredOperator, StoredTensor
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder
from ir.support.lazy import Array
from ir.support.location import short_name


class Resource(NamedTuple):
    """A variable that all subgraphs know by its name."""

    name: str

    @staticmethod
    def of(handle: StoredOperator) -> Resource:
        parts = (handle.options.get(field) for field in ("Container", "SharedName"))
        return Resource("/".join(filter(None, parts)) or "variable")


Variable = Resource | StoredTensor | StoredOperator
"""An operator stands for a count that it keeps to itself."""


def initializers(model: StoredModel) -> list[StoredOperator]:
    """A `CALL_ONCE` for each subgraph that gives first values, whichever signature calls it."""
    calls = (each for graph in model.graphs for each in graph.operators if each.kind == "CALL_ONCE")
    return list({each.options.get("InitSubgraphIndex"): each for each in calls}.values())


def assigned_resources(model: StoredModel) -> dict[Variable, StoredTensor]:
    """Those that some signature changes, each with a tensor that it is given."""
    once = {each.options.get("InitSubgraphIndex") for each in initializers(model)}
    operators = [each for index, graph in enumerate(model.graphs) if index not in once for each in graph.operators]
    handles = {tensor: Resource.of(each) for each in operators if each.kind == "VAR_HANDLE" for tensor in each.outputs}
    assignments = (each.inputs for each in operators if each.kind == "ASSIGN_VARIABLE" and len(each.inputs) == 2)
    return {handles[to]: x for to, x in assignments if to and to in handles and x and x.type_name in DTYPES}


class Variables:
    """Each is an argument of the entry, made when it is first met."""

    def __init__(self, emit: TensorBuilder, entry: Block) -> None:
        self._emit, self._entry = emit, entry
        self.arguments: dict[Variable, Tensor] = {}
        self.initial: dict[Variable, Array] = {}
        self.initializers: set[int] = set()
        """The subgraphs that have given first values."""
        self.written: dict[Variable, Tensor] = {}
        """The values that differ from the arguments, at the end of the block that is being built."""
        self.enabled: Tensor | None = None
        """Once an operator may have ended the call: whether it goes on, so that writes count."""
        self.chained_buffers = 0
        """The circular buffers with no stated period, since the last that ended a chain."""

    def declare(self, variable: Variable, type: TensorType, like: StoredTensor | None = None) -> None:
        """Without a first value it starts from zero, which for `int8` is the zero point of `like`."""
        if variable in self.arguments:
            return
        if variable in self.initial:
            type = TensorType(self.initial[variable].shape, from_dtype(self.initial[variable].dtype))
        elif like and type.element == I8 and like.zero_points.size:
            self.initial[variable] = np.broadcast_to(like.zero_points[0].astype(np.int8), type.shape)
        self.arguments[variable] = Tensor(self._emit, self._entry.add_argument(type))

    def read(self, variable: Variable) -> Tensor:
        if isinstance(variable, StoredTensor):
            self.declare(variable, variable.type, variable)
        return self.written.get(variable) or self.arguments[variable]

    def write(self, variable: Variable, x: Tensor) -> None:
        old = self.read(variable)
        if old.element != x.element or int(old.count) != int(x.count):
            raise Damaged(f"it gives {x.value.type} to '{short_name(variable.name)}', which holds {old.value.type}")
        new = x.reshape(*old.shape)
        self.written[variable] = new.where(self.enabled, old) if self.enabled else new

    def finish(self, shared: Mapping[Variable, StoredTensor]) -> dict[Variable, Tensor]:
        """The last value of each that must be carried. Every signature carries the `shared` ones, in one order."""
        for variable, like in shared.items():
            self.declare(variable, like.type, like)
        return {variable: self.read(variable) for variable in (*shared, *self.written)}

    def fix_constants(self, carried: Collection[Variable]) -> None:
        """Leave arguments only for those that are `carried`, in their order. The others keep their first values."""
        build = Builder(self._entry, self._entry.first)
        for variable, x in self.arguments.items():
            if variable not in carried:
                first = self.initial.get(variable, np.broadcast_to(np.zeros((), to_dtype(x.element)), x.shape))
                x.value.replace_with(nn.constant(build, first))
        inputs = self._entry.arguments[: len(self._entry.arguments) - len(self.arguments)]
        self._entry.set_arguments([*inputs, *(self.arguments[variable].value for variable in carried)])

    def changed_since(self, earlier: dict[Variable, Tensor]) -> list[Variable]:
        return [variable for variable, x in self.written.items() if earlier.get(variable) is not x]

"""Hands a refused node to ONNX Runtime, as an `nn.foreign` op."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from ir.core.dtypes import to_dtype
from ir.core.elements import elements
from ir.core.sizes.dimensions import DEFAULT_TYPICAL
from ir.core.types import I64, TensorType, Type
from ir.dialects import nn
from ir.importers.onnx.dtypes import CODES, ELEMENTS, type_text
from ir.importers.onnx.fallback.excerpt import Excerpt, ForeignValue, detached, is_random, self_contained
from ir.importers.onnx.fallback.shapes import Axis, Shapes, Unsized
from ir.importers.onnx.files import ModelFile
from ir.importers.onnx.functions import Opsets, qualified_name
from ir.importers.onnx.node import Item, Node, TensorList
from ir.importers.onnx.ops.random import random_key
from ir.importers.onnx.ordering import node_name
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, values_of
from ir.support.errors import UnsupportedError
from ir.support.location import NameLocation, fuse_locations
from ir.support.ort import Session

_ELEMENTS = {type_text(code): each for code, each in ELEMENTS.items()}
_TYPICAL_AMONG_OTHERS = 4

Source = Item | onnx.TensorProto | onnx.SparseTensorProto
"""What a node reads. An initializer of a type that Graft lacks comes as it is stored."""


class _Output(NamedTuple):
    name: str
    element: Type
    shape: list[Axis]


class Fallback:
    """For one conversion of a model."""

    def __init__(self, file: ModelFile, emit: TensorBuilder) -> None:
        self._file, self._emit, self._numbers = file, emit, itertools.count()
        self._drawn: set[str] = set()
        """The random nodes that an op runs already."""

    def convert(
        self,
        node: Node,
        sources: Mapping[str, Source | None],
        arguments: Mapping[str, onnx.AttributeProto],
        opsets: Opsets,
        declared: Mapping[str, onnx.TypeProto],
        reason: str,
    ) -> dict[str, Item]:
        """The node's outputs, by name. `sources` has None for an input that the function around it is not given."""
        prefix = f"{next(self._numbers)}/"
        excerpt = self._excerpt(node, prefix, sources, arguments)
        stated = {prefix + name: declared.get(name) or onnx.TypeProto() for name in node.proto.output if name}
        constants = [x.value.constant for x in excerpt.inputs.values()]

        def model(outputs: Mapping[str, int]) -> bytes:
            return excerpt.model(outputs, opsets, self._file.proto.functions)

        session = Session(model({name: type.tensor_type.elem_type for name, type in stated.items()}), constants)
        inferred = dict(zip(stated, session.outputs, strict=True))
        found: dict[str, Item] = {name: ForeignValue(name, each.type, excerpt) for name, each in inferred.items()}
        if tensors := {name: _ELEMENTS[each.type] for name, each in inferred.items() if each.type in _ELEMENTS}:
            content = model({name: CODES[element] for name, element in tensors.items()})
            if all(each is not None for each in constants):
                arrays = Session(content, constants).run(constants, list(map(to_dtype, tensors.values())))
                values = [self._emit.constant(array.copy()) for array in arrays]
            else:
                shapes = Shapes(self._emit, excerpt, list(tensors.values()), lambda: Session(content, constants))
                outputs = []
                for position, (name, element) in enumerate(tensors.items()):
                    if (shape := shapes.of(position, inferred[name].shape, stated[name])) is None:
                        lack = f"nothing tells the rank of its output '{name.removeprefix(prefix)}'"
                        raise UnsupportedError(f"{lack}; declare its shape in the graph's value_info")
                    outputs.append(_Output(name, element, shape))
                values = self._build(excerpt, content, outputs, reason)
            found.update(zip(tensors, values, strict=True))
        return {name.removeprefix(prefix): item for name, item in found.items()}

    def _excerpt(
        self,
        node: Node,
        prefix: str,
        sources: Mapping[str, Source | None],
        arguments: Mapping[str, onnx.AttributeProto],
    ) -> Excerpt:
        excerpt, renamed = Excerpt(), {}
        for name, source in sources.items():
            own = prefix + name
            if source is None:
                renamed[name] = ""
            elif isinstance(source, ForeignValue):
                excerpt.include(source.excerpt)
                renamed[name] = source.name
            elif isinstance(source, TensorList):
                excerpt.add_sequence(own, source, source.code)
            elif isinstance(source, Tensor):
                excerpt.inputs[own] = source if source.value.constant is not None else source.settled()
            else:
                excerpt.stored[own] = self_contained(source, own, self._file)
        copy = detached(node.proto, lambda name: renamed.get(name, prefix + name), arguments, self._file)
        copy.name = prefix + node_name(node.proto)
        excerpt.nodes[copy.name], excerpt.labels[node_name(node.proto)] = copy, None
        if is_random([copy], self._file.proto.functions):
            excerpt.draws.add(copy.name)
            # An input that changes with every run and step, so that no pass folds, merges or hoists the op.
            excerpt.inputs[prefix] = random_key(node, None)
        return excerpt

    def _build(self, excerpt: Excerpt, model: bytes, outputs: Sequence[_Output], reason: str) -> list[Tensor]:
        if not self._drawn.isdisjoint(excerpt.draws):
            raise UnsupportedError("it shares random values with another node, but each would draw its own")
        self._drawn |= excerpt.draws
        emit, build = self._emit, self._emit.build
        names = {at: self._name_axes(at, each.shape) for at, each in enumerate(outputs)}
        unsized = [at for at in names if names[at]]
        types = []
        for at, (_, element, shape) in enumerate(outputs):
            room = tuple(names[at][axis][1] if isinstance(size, Unsized) else size for axis, size in enumerate(shape))
            types.append(TensorType((math.prod(room),) if names[at] else room, element))
        op = build.op(
            nn.Foreign,
            values_of(list(excerpt.inputs.values())),
            model=elements(np.frombuffer(model, np.uint8)),
            op_type=qualified_name(list(excerpt.nodes.values())[-1]),
            reason=reason,
            unsized=unsized,
            result_types=types + [TensorType((len(outputs[at].shape),), I64) for at in unsized],
        )
        op.location = fuse_locations([op.location, *map(NameLocation, excerpt.labels)])
        values = emit.tensors(op.results)
        for at, found in zip(unsized, values[len(outputs) :], strict=True):
            sizes = []
            for axis, size in enumerate(outputs[at].shape):
                if isinstance(size, Unsized):
                    name, capacity = names[at][axis]
                    sizes.append(emit.define(name, found.at(0, axis).value, capacity))
                else:
                    fault = f"ONNX Runtime gave axis {axis} of output {at} another size than {size}"
                    emit.check(found.at(0, axis).equals(emit.constant(size, I64)), fault)
                    sizes.append(size)
            values[at] = values[at].slice(0, 0, math.prod(sizes)).reshape(*sizes)
        return values[: len(outputs)]

    def _name_axes(self, position: int, shape: Sequence[Axis]) -> dict[int, tuple[str, int]]:
        """A name and a capacity for each axis that has no size. Memory is planned for the capacities' product."""
        axes = {axis: size for axis, size in enumerate(shape) if isinstance(size, Unsized)}
        least = DEFAULT_TYPICAL if len(axes) == 1 else _TYPICAL_AMONG_OTHERS
        names = {axis: self._emit.fresh_name(f"value{position}_size{axis}") for axis in axes}
        return {axis: (name, self._emit.capacity(name, axes[axis].seen or least)) for axis, name in names.items()}

"""Turns a whole model into a module."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.core.operation import Value
from ir.core.types import TensorType
from ir.dialects import func
from ir.importers.onnx.files import ModelFile, OnnxSource
from ir.importers.onnx.functions import opsets_of, qualified_name
from ir.importers.onnx.graph import Conversion, Scope
from ir.importers.onnx.inputs import DeclaredInput, Shapes, given_inputs, input_types, inputs_of, tensor_element
from ir.importers.onnx.node import Item
from ir.importers.onnx.ordering import node_name
from ir.importers.onnx.refusals import Refusal, listing, stand_in
from ir.importers.onnx.tensor import Tensor, TensorBuilder
from ir.rewrite.rules import erase_dead
from ir.rewrite.staging import IMPORTED
from ir.support.collector import collection_paused
from ir.support.errors import Error, UnsupportedError, within_memory
from ir.support.lazy import Array
from ir.support.location import UNKNOWN


def declared_inputs(source: OnnxSource) -> list[DeclaredInput]:
    """The inputs that the model's caller gives, with their named dimensions. No weights are read."""
    return inputs_of(ModelFile(source).proto.graph)


def import_model(
    source: OnnxSource, shapes: Shapes | None = None, values: Mapping[str, Array] | None = None
) -> ModuleOp:
    """The model as `nn` ops. `shapes` fixes open dimensions; `values` turns inputs into constants."""
    file = ModelFile(source)
    with collection_paused(), np.errstate(all="ignore"), within_memory(file.label):
        return _convert(file, shapes or {}, values or {})


def _convert(file: ModelFile, shapes: Shapes, values: Mapping[str, Array]) -> ModuleOp:
    graph, opsets = file.proto.graph, opsets_of(file.proto.opset_import)
    function = func.Func.create("main", ())
    emit = TensorBuilder(function.block)
    conversion = Conversion(file, emit)
    unknown = conversion.functions.unknown_nodes(graph.node, (each.name for each in graph.output), opsets)
    refusals = [Refusal(qualified_name(node), node_name(node), None) for node in unknown]
    scope, types = Scope(conversion, opsets), {}
    try:
        types = {name: type for name, type in input_types(inputs_of(graph), shapes).items() if name not in values}
    except Error:
        # Fixing the shapes would not help a model that has unknown ops, so those come first.
        if not refusals:
            raise
        conversion.is_guessing = True
        scope.values = {info.name: stand_in(emit, info.type) for info in given_inputs(graph)}
    arguments = {function.block.add_argument(type): name for name, type in types.items()}
    scope.values |= {name: Tensor(emit, argument) for argument, name in arguments.items()}
    scope.values |= {name: emit.constant(np.array(array)) for name, array in values.items()}
    try:
        items = scope.run_graph(graph)
    except Error:
        if not conversion.refusals and not conversion.is_guessing:
            raise
    if conversion.refusals or conversion.is_guessing:
        listed = {refusal[:2] for refusal in refusals}
        refusals += [refusal for refusal in conversion.refusals if refusal[:2] not in listed]
        raise listing(file.label, refusals, arguments)
    results = [_output(*pair) for pair in zip(graph.output, items, strict=True)]
    emit.build.location = UNKNOWN
    emit.build.op(func.Return, results)
    erase_dead(list(function.walk())[1:])
    function.infer_type()
    module = ModuleOp.empty()
    module.block.append(function)
    inputs = tuple(metadata.Port(name, type) for name, type in types.items())
    pairs = zip(graph.output, results, strict=True)
    outputs = tuple(metadata.Port(info.name, TensorType(result.shape, result.element)) for info, result in pairs)
    metadata.Signature("main", inputs, outputs).record(module)
    metadata.write(module, metadata.STAGE, IMPORTED)
    return module


def _output(info: onnx.ValueInfoProto, result: Item) -> Value:
    if not isinstance(result, Tensor):
        raise UnsupportedError(f"output '{info.name}': sequence values are not supported")
    is_typed = info.type.tensor_type.elem_type or info.type.WhichOneof("value") not in (None, "tensor_type")
    if (is_typed or not isinstance(info.name, str)) and (declared := tensor_element(info, "output")) != result.element:
        raise Error(f"output '{info.name}' is declared as {declared}, but the graph computes {result.element}")
    return result.value

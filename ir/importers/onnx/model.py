"""Turns a whole model into a module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.core.sizes import SizeFacts, substitute
from ir.core.sizing import dimensions_of, names_used_by, record_dimensions
from ir.core.types import TensorType
from ir.dialects import func, size
from ir.importers.dimensions import Bounds, Dims, check_names, checked_bounds
from ir.importers.onnx.dimensions import OpenInputs
from ir.importers.onnx.fallback.excerpt import ForeignValue
from ir.importers.onnx.files import ModelFile, OnnxSource
from ir.importers.onnx.functions import Functions, opsets_of, qualified_name
from ir.importers.onnx.graph import Conversion, Scope
from ir.importers.onnx.inputs import (
    DeclaredInput,
    Shapes,
    check_fixed,
    given_inputs,
    inputs_of,
    tensor_element,
    unfit_port,
    with_shapes,
)
from ir.importers.onnx.naming import apply_bounds, with_declared_names
from ir.importers.onnx.node import Item
from ir.importers.onnx.ordering import node_name
from ir.importers.onnx.refusals import Refusal, could_be_a_shape, listing, stand_in
from ir.importers.onnx.solving import solve
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, values_of
from ir.rewrite.rules import erase_dead
from ir.rewrite.staging import IMPORTED
from ir.support.collector import collection_paused
from ir.support.errors import Error, within_memory
from ir.support.lazy import Array
from ir.support.location import UNKNOWN
from ir.target.target import Target

_MOST_CONVERSIONS = 4


def declared_inputs(source: OnnxSource) -> list[DeclaredInput]:
    """The inputs that the model's caller gives, with their named dimensions. No weights are read."""
    return inputs_of(ModelFile(source).proto.graph)


def import_model(
    source: OnnxSource,
    shapes: Shapes | None = None,
    values: Mapping[str, Array] | None = None,
    dims: Dims | None = None,
    specializes: bool = False,
    target: Target | None = None,
    typical: Mapping[str, int] = {},
) -> ModuleOp:
    """The model as `nn` ops. `shapes` fixes open dimensions; `values` turns inputs into constants.

    With `dims`, which may be empty, the other dimensions stay open as names. What needs numbers raises `UnknownSize`.
    A caller that `specializes` is asked for the `values` of small inputs that fix a shape, which then needs no name.
    If `target` has ONNX Runtime, the nodes that would be refused become `nn.foreign` ops.
    A name's `typical` size is guessed unless it is given.
    """
    target = target or Target()
    file, values, bounds = ModelFile(source), values or {}, checked_bounds(dims or {})
    with collection_paused(), np.errstate(all="ignore"), within_memory(file.label), file.reading_once():
        try:
            declared = with_shapes(inputs_of(file.proto.graph), shapes or {})
            check_fixed(declared, may_be_named=dims is not None)
        except Error:
            # Fixing the shapes would not help a model that has unknown ops, so those come first.
            if not target.has_onnxruntime and _unknown_ops(file):
                _convert(file, target, None, values, bounds)
            raise
        inputs = OpenInputs([each for each in declared if each.name not in values], bounds, typical)
        inputs.may_be_values = specializes
        module = _convert_and_solve(file, target, inputs, values, bounds)
    labels = [label for each in inputs_of(file.proto.graph) for label in each.dimensions or () if label in bounds]
    defined = [op.dimension for op in module.find_all(size.Define)] if bounds else []
    check_names(bounds, dict.fromkeys([*(each.name for each in dimensions_of(module)), *defined, *map(str, labels)]))
    return module


def _convert_and_solve(
    file: ModelFile, target: Target, inputs: OpenInputs, values: Mapping[str, Array], bounds: Mapping[str, Bounds]
) -> ModuleOp:
    """The graph is converted again while that lets sizes that must be equal be written alike from the start."""
    checks: list[size.Require] = []
    solved: dict[str, int] = {}
    for _ in range(_MOST_CONVERSIONS):
        module = _convert(file, target, inputs, values, bounds, checks, solved)
        if not inputs.dimensions:
            break
        (function,), facts = module.find_all(func.Func), SizeFacts(inputs.dimensions.values())
        checks = [op for op in function.block if isinstance(op, size.Require)]
        checks = [op for op in checks if names_used_by(op) <= inputs.dimensions.keys()]
        for check in checks:
            facts = facts.given(check.condition)
        known, solved = solved, solve((op.condition for op in checks), inputs.preferred_names(), facts)
        inputs.adopt(solved)
        if solved == known:
            break
        solved = {name: each for name, each in solved.items() if name in inputs.dimensions}
        checks = [op for op in checks if names_used_by(op) <= inputs.dimensions.keys()]
    record_dimensions(module, list(({each.name: each for each in dimensions_of(module)} | inputs.dimensions).values()))
    return module


def _unknown_ops(file: ModelFile) -> list[Refusal]:
    graph, opsets = file.proto.graph, opsets_of(file.proto.opset_import)
    unknown = Functions(file.proto).unknown_nodes(graph.node, (each.name for each in graph.output), opsets)
    return [Refusal(qualified_name(node), node_name(node), None, is_unknown=True) for node in unknown]


def _all_refusals(conversion: Conversion) -> list[Refusal]:
    """The unknown ops come first, even those that the conversion has not reached, unless ONNX Runtime takes them."""
    unknown = {refusal[:2]: refusal for refusal in _unknown_ops(conversion.file)}
    if conversion.fallback:
        return [refusal._replace(is_unknown=refusal[:2] in unknown) for refusal in conversion.refusals]
    return [*unknown.values(), *(refusal for refusal in conversion.refusals if refusal[:2] not in unknown)]


def _convert(
    file: ModelFile,
    target: Target,
    inputs: OpenInputs | None,
    values: Mapping[str, Array],
    bounds: Mapping[str, Bounds],
    checks: Sequence[size.Require] = (),
    solved: Mapping[str, int] = {},
) -> ModuleOp:
    """Without `inputs`, it only lists what is not supported. `checks` come first, and imply what is `solved`."""
    graph, types = file.proto.graph, inputs.types if inputs else {}
    function = func.Func.create("main", ())
    emit = TensorBuilder(function.block, list(inputs.dimensions.values()) if inputs else [], bounds)
    conversion = Conversion(file, emit, target.has_onnxruntime)
    scope = Scope(conversion, opsets_of(file.proto.opset_import))
    if inputs is None:
        conversion.is_guessing = True
        scope.values = {info.name: stand_in(emit, info.type) for info in given_inputs(graph)}
    for check in checks:
        emit.build.location = check.location
        emit.require(check.condition, check.message, check.assumed)
    arguments = {function.block.add_argument(type): name for name, type in types.items()}
    emit.pinned = frozenset(filter(could_be_a_shape, arguments if inputs and inputs.may_be_values else ()))
    for argument, name in arguments.items():
        scope.values[name] = Tensor(emit, argument).ensure_shape([substitute(n, solved) for n in argument.shape])
    emit.build.location = UNKNOWN
    scope.values |= {name: emit.constant(np.array(array)) for name, array in values.items()}
    try:
        items = scope.run_graph(graph)
    except Error:
        if not conversion.refusals and not conversion.is_guessing:
            raise
    if conversion.refusals or conversion.is_guessing:
        raise listing(file, _all_refusals(conversion), arguments, conversion.is_open, target)
    emit.build.location = UNKNOWN
    tensors = [(info, _output(info, item)) for info, item in zip(graph.output, items, strict=True)]
    results = values_of(with_declared_names(function, tensors))
    emit.build.op(func.Return, results)
    apply_bounds(emit, function)
    erase_dead(list(function.walk())[1:])
    function.infer_type()
    module = ModuleOp.empty()
    module.block.append(function)
    ports = tuple(metadata.Port(name, type) for name, type in types.items())
    pairs = zip(graph.output, results, strict=True)
    outputs = tuple(metadata.Port(info.name, TensorType(result.shape, result.element)) for info, result in pairs)
    metadata.Signature("main", ports, outputs).record(module)
    record_dimensions(module, list(emit.dimensions.values()))
    metadata.write(module, metadata.STAGE, IMPORTED)
    return module


def _output(info: onnx.ValueInfoProto, result: Item) -> Tensor:
    if not isinstance(result, Tensor):
        kind = result.type if isinstance(result, ForeignValue) else "sequence"
        raise unfit_port("output", info.name, f"{kind} values are not supported")
    is_typed = info.type.tensor_type.elem_type or info.type.WhichOneof("value") not in (None, "tensor_type")
    if (is_typed or not isinstance(info.name, str)) and (declared := tensor_element(info, "output")) != result.element:
        raise Error(f"output '{info.name}' is declared as {declared}, but the graph computes {result.element}")
    return result

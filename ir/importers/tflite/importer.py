"""Makes a module of one of a TFLite model's entries."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.core.sizes import Dimension, UnknownSize, named
from ir.core.sizing import record_dimensions
from ir.core.types import TensorType
from ir.core.verifier import verify
from ir.dialects import func
from ir.importers import custom
from ir.importers.carrying import carry_values
from ir.importers.dimensions import Bounds, Dims, check_names, checked_bounds
from ir.importers.tflite.graph import Conversion, NodeFault, Scope
from ir.importers.tflite.quantization import port_of
from ir.importers.tflite.reader import read_model
from ir.importers.tflite.stored import DTYPES, MAX_ELEMENTS, Damaged, Entry, StoredGraph, StoredModel, StoredTensor
from ir.importers.tflite.variables import assigned_resources, initializers
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, values_of
from ir.rewrite.rules import erase_dead
from ir.rewrite.staging import IMPORTED
from ir.support.collector import collection_paused
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, UnsupportedError, counted, did_you_mean, within_memory
from ir.support.files import PathLike
from ir.support.held_files import Snapshot
from ir.support.location import short_name

NAMES_SHOWN = 3
BATCH = "batch"
MAIN = "main"

Shapes = Mapping[str, Sequence[int]]


class _Unfit(Error):
    """The import fails on what the user chose, so the file itself may be sound."""


def import_model(
    source: PathLike | Snapshot, shapes: Shapes | None = None, dims: Dims | None = None, entry: str | None = None
) -> ModuleOp:
    """Read a `.tflite` file. `shapes` sets the sizes that the model leaves open in its inputs, such as the batch.

    An open first axis stays open, as `batch`, if `dims` has bounds for that name. `entry` is the key of a signature.
    """
    file, bounds = Snapshot.of(source), checked_bounds(dims or {})
    try:
        with collection_paused(), np.errstate(all="ignore"), within_memory(file.label):
            return _import(read_model(file[:]), shapes or {}, bounds, entry)
    except Damaged as failure:
        raise Error(f"{file.label} is not a valid TFLite model: {failure}") from None
    except _Unfit as failure:
        raise Error(f"{file.label} {failure}") from None
    except UnsupportedError as failure:
        raise type(failure)(f"{file.label} is not supported: {failure}") from None


def _import(model: StoredModel, shapes: Shapes, bounds: Mapping[str, Bounds], key: str | None) -> ModuleOp:
    name = key.removeprefix("@") if key else MAIN
    entry = _chosen_entry(model, name if key else None)
    check_names(bounds, [BATCH] * any(tensor.signature[:1] == (-1,) for _, tensor in entry.inputs))
    function = func.Func.create(name, ())
    dimensions = [Dimension(each, *ends, typical=1) for each, ends in bounds.items()]
    scope = Scope(Conversion(model, TensorBuilder(function.block, dimensions)))
    inputs = _add_inputs(scope, entry, shapes)
    _run(scope, entry, inputs)
    results = [_result(scope, tensor) for _, tensor in entry.outputs]
    outputs = [port_of(*port, result) for port, result in zip(entry.outputs, results, strict=True)]
    return _module(scope, function, inputs, outputs, results)


def _distinct(names: Iterable[str]) -> list[str]:
    """The format lets tensors share a name, but callers go by it."""
    found: dict[str, None] = {}
    for position, name in enumerate(names):
        while name in found:
            name += f"_{position}"
        found[name] = None
    return list(found)


def _chosen_entry(model: StoredModel, key: str | None) -> Entry:
    """A signature; by default the first subgraph, with its tensors' own names."""

    def ports(named: Sequence[tuple[str, StoredTensor]]) -> tuple[tuple[str, StoredTensor], ...]:
        return tuple(zip(_distinct(name for name, _ in named), (tensor for _, tensor in named), strict=True))

    graph = model.graphs[0]
    found = Entry(graph, *(tuple((each.name, each) for each in side) for side in (graph.inputs, graph.outputs)))
    if key and key in model.signatures:
        found = model.signatures[key]
    elif key not in (None, MAIN):
        hint = did_you_mean(str(key), model.signatures) or f"; it has {', '.join(model.signatures) or 'none'}"
        raise _Unfit(f"has no signature '{key}'{hint}")
    if len({tensor for _, tensor in found.inputs}) != len(found.inputs):
        raise Damaged("it lists an input twice")
    return Entry(found.graph, ports(found.inputs), ports(found.outputs))


def _add_inputs(scope: Scope, entry: Entry, chosen: Shapes) -> list[metadata.Port]:
    names, ports, emit = [name for name, _ in entry.inputs], [], scope.emit
    for name in chosen:
        if name not in names:
            hint = did_you_mean(name, names) or f"; its inputs are {', '.join(names)}"
            raise Error(f"the model has no input '{name}'{hint}")
    for name, tensor in entry.inputs:
        shape = tuple(map(int, chosen.get(name, tensor.shape)))
        pairs = zip(shape, tensor.signature, strict=False)
        fits = len(shape) == len(tensor.shape) and all(size > 0 and fixed in (-1, size) for size, fixed in pairs)
        if shape != tensor.shape and not (fits and math.prod(shape) <= MAX_ELEMENTS):
            wanted = "x".join("?" if size == -1 else str(size) for size in tensor.signature)
            raise Error(f"input '{name}' has shape {wanted}, which {'x'.join(map(str, shape))} does not fit")
        if emit.dimensions and name not in chosen and tensor.signature[:1] == (-1,):
            shape = (named(BATCH), *shape[1:])
        if tensor.type_name not in DTYPES:
            scope.conversion.refuse(tensor, f"an input of {tensor.type_name} values")
            continue
        x = scope.values[tensor] = Tensor(emit, emit.build.block.add_argument(TensorType(shape, tensor.element)))
        scope.conversion.is_resized |= shape != tensor.shape
        ports.append(port_of(name, tensor, x))
    return ports


def _run(scope: Scope, entry: Entry, inputs: Sequence[metadata.Port]) -> None:
    try:
        scope.run(StoredGraph((), (), (*initializers(scope.conversion.model), *entry.graph.operators)))
    except NodeFault as failure:
        is_open = {name for name, tensor in entry.inputs if -1 in tensor.signature}
        sizes = ", ".join(f"{x.name}={'x'.join(map(str, x.type.shape))}" for x in inputs if x.name in is_open)
        if not sizes:
            raise
        raise _Unfit(f"does not work with {sizes}; --shape or shapes= sets the open sizes: {failure}") from None
    conversion = scope.conversion
    if conversion.refusals:
        lines = [_refusal_line(cause, list(names.values())) for cause, names in conversion.refusals.items()]
        lines = ["it has operators that Graft cannot import:", *lines, *[custom.ADVICE] * conversion.has_unknown_ops]
        raise (UnknownSize if conversion.needs_numbers else UnsupportedError)("\n".join(lines))


def _refusal_line(cause: str, names: Sequence[str]) -> str:
    shown = ", ".join(f"'{short_name(name)}'" for name in names[:NAMES_SHOWN])
    return f"  {cause}: {counted(len(names), 'node')}, {shown}" + (", ..." if names[NAMES_SHOWN:] else "")


def _result(scope: Scope, tensor: StoredTensor) -> Tensor:
    if tensor not in scope.values and tensor.data is None and not tensor.is_variable:
        raise Damaged(f"nothing writes the {tensor.dtype} output '{short_name(tensor.name)}'")
    found = scope.lookup(tensor)
    if not isinstance(found, Tensor):
        raise UnsupportedError(f"output '{short_name(tensor.name)}' is a variable's handle")
    return found


def _module(
    scope: Scope, function: func.Func, inputs: list[metadata.Port], outputs: list[metadata.Port], results: list[Tensor]
) -> ModuleOp:
    """Each variable is a further input and a further output, which are then carried."""
    variables, model = scope.variables, scope.conversion.model
    if not results and not variables.written:
        raise Damaged("it has no output")
    finals = variables.finish(assigned_resources(model))
    # A variable has one name in all signatures, so that a state passes between them.
    taken = [name for each in model.signatures.values() for name, _ in each.inputs]
    taken += [tensor.name for tensor in model.graphs[0].inputs]
    names = _distinct([*taken, *(each.name for each in finals)])[len(taken) :]
    result_names = _distinct([*(port.name for port in outputs), *names])[len(outputs) :]
    types = [TensorType(x.shape, x.element) for x in finals.values()]
    scope.emit.build.op(func.Return, values_of([*results, *finals.values()]))
    variables.fix_constants(finals)
    erase_dead(list(function.walk())[1:])
    function.infer_type()
    module = ModuleOp.empty()
    module.block.append(function)
    ports = (*inputs, *map(metadata.Port, names, types)), (*outputs, *map(metadata.Port, result_names, types))
    metadata.Signature(function.sym_name, *ports).record(module)
    if scope.emit.defined or any(not port.type.is_static for port in inputs):
        record_dimensions(module, list(scope.emit.dimensions.values()))
    metadata.write(module, metadata.STAGE, IMPORTED)
    if finals:
        initial = {
            name: variables.initial[each] for name, each in zip(names, finals, strict=True) if each in variables.initial
        }
        carry_values(module, dict(zip(result_names, names, strict=True)), initial=initial)
    try:
        verify(module)
    except DiagnosticError as failure:
        raise Damaged(str(failure)) from None
    return module

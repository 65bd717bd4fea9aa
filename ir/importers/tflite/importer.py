"""Translates a TFLite model's operators, in order, into a function of `nn` ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ir.core import metadata
from ir.core.builder import Builder
from ir.core.dtypes import from_dtype
from ir.core.module import ModuleOp
from ir.core.operation import Value
from ir.core.sizes import Dimension, UnknownSize, named, typical_value
from ir.core.sizing import record_dimensions
from ir.core.types import TensorType
from ir.core.verifier import verify
from ir.dialects import func, nn
from ir.importers.dimensions import Bounds, Dims, check_names, checked_bounds
from ir.importers.tflite import elementwise, layers, shapes
from ir.importers.tflite.node import OperatorNode, quantization_of
from ir.importers.tflite.reader import (
    DTYPES,
    MAX_ELEMENTS,
    Damaged,
    StoredModel,
    StoredOperator,
    StoredTensor,
    read_model,
)
from ir.rewrite.staging import IMPORTED
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, UnsupportedError, counted, did_you_mean
from ir.support.files import PathLike
from ir.support.held_files import Snapshot
from ir.support.location import NameLocation, short_name

OPERATORS: dict[str, Callable[[OperatorNode], Value]] = {
    "ADD": elementwise.add,
    "AVERAGE_POOL_2D": partial(layers.pool, kind="mean"),
    "CONCATENATION": shapes.concatenation,
    "CONV_2D": layers.conv,
    "DEPTHWISE_CONV_2D": layers.depthwise_conv,
    "DEQUANTIZE": elementwise.dequantize,
    "EXPAND_DIMS": shapes.expand_dims,
    "FULLY_CONNECTED": layers.fully_connected,
    "L2_POOL_2D": partial(layers.pool, kind="root mean square"),
    "LOGISTIC": elementwise.squash,
    "MAX_POOL_2D": partial(layers.pool, kind="max"),
    "MEAN": partial(layers.reduce, kind="mean"),
    "MUL": elementwise.mul,
    "PACK": shapes.pack,
    "PAD": shapes.pad,
    "PADV2": shapes.pad,
    "QUANTIZE": elementwise.quantize,
    "REDUCE_MAX": partial(layers.reduce, kind="max"),
    "RELU": elementwise.rectify,
    "RELU6": elementwise.rectify,
    "RELU_N1_TO_1": elementwise.rectify,
    "RESHAPE": shapes.reshape,
    "SHAPE": shapes.shape_of,
    "SLICE": shapes.slice_by_size,
    "SOFTMAX": elementwise.softmax,
    "SQUEEZE": shapes.squeeze,
    "STRIDED_SLICE": shapes.strided_slice,
    "SUB": partial(elementwise.add, subtract=True),
    "TANH": elementwise.squash,
    "TRANSPOSE": shapes.transpose,
}
NAMES_SHOWN = 3
BATCH = "batch"


class _Misfit(Error):
    """An operator fails on the sizes that were chosen for the inputs, so the file itself may be sound."""


def import_model(
    source: PathLike | Snapshot, shapes: Mapping[str, Sequence[int]] | None = None, dims: Dims | None = None
) -> ModuleOp:
    """Read a `.tflite` file. `shapes` sets the sizes that the model leaves open in its inputs, such as the batch.

    An open first axis stays open, as `batch`, if `dims` has bounds for that name.
    """
    file, bounds = Snapshot.of(source), checked_bounds(dims or {})
    try:
        return _Importer(read_model(file[:]), shapes or {}, bounds).module()
    except Damaged as failure:
        raise Error(f"'{file.path}' is not a valid TFLite model: {failure}") from None
    except _Misfit as failure:
        raise Error(f"'{file.path}' {failure}") from None
    except UnsupportedError as failure:
        raise type(failure)(f"'{file.path}' is not supported: {failure}") from None


def _port_names(tensors: Sequence[StoredTensor]) -> list[str]:
    """The format lets tensors share a name, but callers go by it."""
    names: dict[str, None] = {}
    for position, tensor in enumerate(tensors):
        name = tensor.name
        while name in names:
            name += f"_{position}"
        names[name] = None
    return list(names)


def _ports(tensors: Sequence[StoredTensor], values: Sequence[Value]) -> tuple[metadata.Port, ...]:
    def port(name: str, tensor: StoredTensor, value: Value) -> metadata.Port:
        type = TensorType(value.shape, value.element)
        is_quantized = tensor.dtype.kind in "iu" and tensor.scales.size == 1
        return metadata.Port(name, type, *quantization_of(tensor)) if is_quantized else metadata.Port(name, type)

    return tuple(map(port, _port_names(tensors), tensors, values))


def _refusal_line(cause: str, names: Sequence[str]) -> str:
    shown = ", ".join(f"'{short_name(name)}'" for name in names[:NAMES_SHOWN])
    return f"\n  {cause}: {counted(len(names), 'node')}, {shown}" + (", ..." if names[NAMES_SHOWN:] else "")


class _Importer:
    def __init__(self, model: StoredModel, chosen: Mapping[str, Sequence[int]], bounds: Mapping[str, Bounds]) -> None:
        self.model = model
        check_names(bounds, [BATCH] * any(tensor.signature[:1] == (-1,) for tensor in model.inputs))
        self.dimensions = [Dimension(name, *ends, typical=1) for name, ends in bounds.items()]
        self.needs_numbers = False
        self.function = func.Func.create("main", ())
        self.values: dict[StoredTensor, Value] = {}
        self.refusals: dict[str, list[str]] = {}
        """The names of the nodes that can't be imported, by cause."""
        self.add_inputs(chosen)
        self.is_resized = any(value.shape != tensor.shape for tensor, value in self.values.items())
        """Whether an open size differs from its placeholder, so that the declared shapes after it no longer hold."""

    def add_inputs(self, chosen: Mapping[str, Sequence[int]]) -> None:
        names = _port_names(self.model.inputs)
        if len(set(self.model.inputs)) != len(names):
            raise Damaged("it lists an input twice")
        for name in chosen:
            if name not in names:
                hint = did_you_mean(name, names) or f"; its inputs are {', '.join(names)}"
                raise Error(f"the model has no input '{name}'{hint}")
        for name, tensor in zip(names, self.model.inputs, strict=True):
            shape = tuple(map(int, chosen.get(name, tensor.shape)))
            pairs = zip(shape, tensor.signature, strict=False)
            fits = len(shape) == len(tensor.shape) and all(size > 0 and fixed in (-1, size) for size, fixed in pairs)
            if shape != tensor.shape and not (fits and math.prod(shape) <= MAX_ELEMENTS):
                wanted = "x".join("?" if size == -1 else str(size) for size in tensor.signature)
                raise Error(f"input '{name}' has shape {wanted}, which {'x'.join(map(str, shape))} does not fit")
            if self.dimensions and name not in chosen and tensor.signature[:1] == (-1,):
                shape = (named(BATCH), *shape[1:])
            if tensor.type_name in DTYPES:
                self.values[tensor] = self.function.block.add_argument(TensorType(shape, from_dtype(tensor.dtype)))
            else:
                self.refusals.setdefault(f"an input of {tensor.type_name.lower()} values", []).append(name)

    def module(self) -> ModuleOp:
        for operator in self.model.operators:
            self.translate(operator)
        for operator in self.model.called:
            if operator.kind not in OPERATORS:
                self.refuse(operator, operator.kind)
        if self.refusals:
            lines = "".join(_refusal_line(cause, names) for cause, names in self.refusals.items())
            raise (UnknownSize if self.needs_numbers else UnsupportedError)(
                f"it has operators that Graft cannot import:{lines}"
            )
        if not self.model.outputs:
            raise Damaged("it has no output")
        build, arguments = Builder(self.function.block), self.function.block.arguments
        results = [self.result(build, tensor) for tensor in self.model.outputs]
        build.op(func.Return, results)
        self.function.infer_type()
        module = ModuleOp.empty()
        module.block.append(self.function)
        inputs, outputs = _ports(self.model.inputs, arguments), _ports(self.model.outputs, results)
        metadata.Signature("main", inputs, outputs).record(module)
        if any(not port.type.is_static for port in inputs):
            record_dimensions(module, self.dimensions)
        metadata.write(module, metadata.STAGE, IMPORTED)
        try:
            verify(module)
        except DiagnosticError as failure:
            raise Damaged(str(failure)) from None
        return module

    def result(self, build: Builder, tensor: StoredTensor) -> Value:
        if tensor in self.values:
            return self.values[tensor]
        if tensor.data is None:
            raise Damaged(f"nothing writes the {tensor.dtype} output '{short_name(tensor.name)}'")
        return nn.constant(build, tensor.data)

    def translate(self, operator: StoredOperator) -> None:
        if operator.kind not in OPERATORS:
            return self.refuse(operator, operator.kind)
        build = Builder(self.function.block, location=NameLocation(operator.name))
        try:
            node = OperatorNode(operator, build, self.values)
            self.define(node.output, node.folded(OPERATORS[operator.kind](node)))
        except UnsupportedError as failure:
            self.needs_numbers |= isinstance(failure, UnknownSize)
            self.refuse(operator, f"{operator.kind} ({failure})")
        except (Damaged, DiagnosticError) as failure:
            if self.refusals:
                # The cause may be an operator that was refused.
                return self.skip(operator)
            cause = failure.diagnostic.message if isinstance(failure, DiagnosticError) else str(failure)
            message = f"{operator.kind} node '{short_name(operator.name)}': {cause}"
            if sizes := self.open_inputs():
                raise _Misfit(
                    f"does not work with {sizes}; --shape or shapes= sets the open sizes: {message}"
                ) from None
            raise Damaged(message) from None

    def open_inputs(self) -> str:
        shapes = {tensor.name: self.values[tensor].shape for tensor in self.model.inputs if -1 in tensor.signature}
        return ", ".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in shapes.items())

    def define(self, tensor: StoredTensor, value: Value) -> None:
        if tensor in self.values or (tensor.data is not None and tensor.data.size):
            raise Damaged("it writes a tensor that already has a value")
        if typical_value(value.shaped.count, self.dimensions) > MAX_ELEMENTS:
            raise Damaged(f"its result has the absurd shape {list(value.shape)}")
        pairs = zip(value.shape, tensor.shape, tensor.signature, strict=False)
        fits = len(value.shape) == len(tensor.shape) and all(size == held or fixed == -1 for size, held, fixed in pairs)
        # Old converters leave the shapes of intermediate tensors out, and write a scalar's as [0].
        if not (fits or self.is_resized or tensor.shape in ((), (0,))) or value.element != from_dtype(tensor.dtype):
            raise Damaged(f"it gives {value.type}, but its output is declared as {tensor.dtype} {list(tensor.shape)}")
        self.is_resized |= fits and value.shape != tensor.shape
        self.values[tensor] = value

    def refuse(self, operator: StoredOperator, cause: str) -> None:
        self.refusals.setdefault(cause, []).append(operator.name)
        self.skip(operator)

    def skip(self, operator: StoredOperator) -> None:
        """Go on from the declared outputs, so that one error can list all that is missing."""
        for tensor in operator.outputs:
            if tensor.type_name in DTYPES:
                type = TensorType(tensor.shape, from_dtype(tensor.dtype))
                self.values[tensor] = self.function.block.add_argument(type)

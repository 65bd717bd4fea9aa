"""The list of all that stands in a model's way, and the guesses that let the import go on to complete it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import onnx
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError, infer_node_outputs

from ir.core.operation import Block, Value
from ir.core.sizes import UnknownSize
from ir.core.types import F32, TensorType
from ir.importers.custom import ADVICE
from ir.importers.onnx.dtypes import ELEMENTS, type_proto
from ir.importers.onnx.files import ModelFile
from ir.importers.onnx.functions import NEWEST_OPSET, opsets_of
from ir.importers.onnx.inputs import given_inputs, tensor_element
from ir.importers.vocabulary.tensor import DependsOnInputs, Tensor, TensorBuilder
from ir.support.errors import Error, UnsupportedAtAnySize, UnsupportedError, counted
from ir.target.target import Target

_NAMES_SHOWN = 5
_MOST_SHAPE_ELEMENTS = 64
_OLDEST_OPSET_IN_ONNXRUNTIME = 7
_WHERE_ONNXRUNTIME_WORKS = (
    "That works in ir.compile, ir.load, ir-run and ir-import, but not in a C library. "
    'ir.InferenceSession takes it as providers=[..., "onnxruntime"].'
)


class UnsupportedModelError(UnsupportedError):
    """Lists all that stands in a model's way."""

    shape_inputs: tuple[str, ...] = ()
    """The inputs whose values fix a shape. Importing again, with these as `values`, gets further."""


class NeedsFixedShapes(UnsupportedModelError, UnknownSize):
    """What stands in the way may be only that the inputs' dimensions are open."""


class NoShapeHelps(UnsupportedModelError, UnsupportedAtAnySize):
    """Something stands in the way whatever the inputs' shapes are."""


class Refusal(NamedTuple):
    op_type: str
    node: str
    cause: UnsupportedError | None
    """None where the op as a whole is unknown."""
    follows_guess: bool = False
    """Whether the node reads what an earlier refused one would give."""
    is_unknown: bool = False
    """Whether a plug-in could supply the op."""


def stand_in(emit: TensorBuilder, declared: onnx.TypeProto | None, like: Tensor | None = None) -> Tensor:
    """A run-time value in place of one that can't be had. What `declared` leaves open is 1, or as in `like`."""
    tensor = (declared or onnx.TypeProto()).tensor_type
    shape = like.shape if like else ()
    if tensor.HasField("shape"):
        shape = tuple(max(size.dim_value, 1) for size in tensor.shape.dim)
    element = ELEMENTS.get(tensor.elem_type, like.element if like else F32)
    return Tensor(emit, Block([TensorType(shape, element)]).arguments[0])


def inferred_types(
    node: onnx.NodeProto, schema: onnx.defs.OpSchema | None, inputs: Mapping[str, Tensor]
) -> dict[str, onnx.TypeProto]:
    """What ONNX's own inference can say of the node's outputs."""
    types = {name: type_proto(x.element, x.shape) for name, x in inputs.items()}
    with suppress(InferenceError, ValidationError, RuntimeError, LookupError, ValueError, TypeError):
        return infer_node_outputs(schema, node, types) if schema else {}
    return {}


def listing(
    file: ModelFile, refusals: Sequence[Refusal], arguments: Mapping[Value, str], is_open: bool, target: Target
) -> UnsupportedModelError:
    """`arguments` gives the name of each of the model's inputs."""
    groups: dict[tuple[str, str], dict[str, None]] = {}
    for refusal in refusals:
        groups.setdefault((refusal.op_type, f": {refusal.cause}" if refusal.cause else ""), {})[refusal.node] = None
    is_too_new = _opset_of(file.proto) > NEWEST_OPSET and not target.has_onnxruntime
    is_final = is_too_new or any(isinstance(refusal.cause, UnsupportedAtAnySize) for refusal in refusals)
    is_open = is_open and not is_final and all(refusal.cause for refusal in refusals)
    lines = [f"{file.label} has ops that are not supported{' with open dimensions' * is_open}:"]
    for (op_type, reason), nodes in sorted(groups.items(), key=lambda group: -len(group[1])):
        names = ", ".join(f"'{name}'" for name in list(nodes)[:_NAMES_SHOWN])
        more = f" and {len(nodes) - _NAMES_SHOWN} more" if len(nodes) > _NAMES_SHOWN else ""
        lines.append(f"  {op_type}, {counted(len(nodes), 'node')} ({names}{more}){reason}")
    lines += _next_steps(file.proto, refusals, is_open, target)
    error = (NoShapeHelps if is_final else NeedsFixedShapes if is_open else UnsupportedModelError)("\n".join(lines))
    causes = [refusal.cause for refusal in refusals if not refusal.follows_guess]
    needs = [cause.sources if isinstance(cause, DependsOnInputs) else () for cause in causes]
    sources = [source for need in needs for source in need]
    if all(needs) and all(source in arguments and could_be_a_shape(source) for source in sources):
        error.shape_inputs = tuple(dict.fromkeys(arguments[source] for source in sources))
    return error


def _opset_of(model: onnx.ModelProto) -> int:
    return opsets_of(model.opset_import).get("", NEWEST_OPSET)


def _next_steps(model: onnx.ModelProto, refusals: Sequence[Refusal], is_open: bool, target: Target) -> Iterator[str]:
    if any(refusal.is_unknown for refusal in refusals):
        yield ADVICE
    opset = _opset_of(model)
    if fault := next(_unfit_ports(model.graph), None):
        yield f"That is not all: {fault}."
    elif opset > NEWEST_OPSET:
        yield f"Export the model with opset {NEWEST_OPSET} or an older one."
    elif opset < _OLDEST_OPSET_IN_ONNXRUNTIME:
        yield "Try the model in a later opset, as onnx.version_converter.convert_version(model, 13) gives it."
    elif is_open and any(isinstance(refusal.cause, UnknownSize) for refusal in refusals):
        pass  # The caller fixes the shapes, or says how to.
    elif not target.has_onnxruntime and (advice := target.advice_on_onnxruntime()):
        yield f"ONNX Runtime can run just these nodes, if it has their ops: {advice}."
        yield _WHERE_ONNXRUNTIME_WORKS


def _unfit_ports(graph: onnx.GraphProto) -> Iterator[UnsupportedError]:
    for noun, infos in ("input", given_inputs(graph)), ("output", graph.output):
        for info in infos:
            try:
                tensor_element(info, noun)
            except UnsupportedError as fault:
                yield fault
            except Error:
                pass  # An output need not declare its type.


def could_be_a_shape(value: Value) -> bool:
    return len(value.shape) <= 1 and value.shaped.is_static and value.shaped.count <= _MOST_SHAPE_ELEMENTS

"""The list of all that stands in a model's way, and the guesses that let the import go on to complete it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
from ir.importers.vocabulary.tensor import DependsOnInputs, Tensor, TensorBuilder
from ir.support.errors import UnsupportedError, counted

_NAMES_SHOWN = 5
_MOST_SHAPE_ELEMENTS = 64


class UnsupportedModelError(UnsupportedError):
    """Lists all that stands in a model's way."""

    shape_inputs: tuple[str, ...] = ()
    """The inputs whose values fix a shape. Importing again, with these as `values`, gets further."""


class NeedsFixedShapes(UnsupportedModelError, UnknownSize):
    """What stands in the way may be only that the inputs' dimensions are open."""


class Refusal(NamedTuple):
    op_type: str
    node: str
    cause: UnsupportedError | None
    """None where the op as a whole is unknown."""
    follows_guess: bool = False
    """Whether the node reads what an earlier refused one would give."""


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
    model: str, refusals: Sequence[Refusal], arguments: Mapping[Value, str], is_open: bool
) -> UnsupportedModelError:
    """`arguments` gives the name of each of the model's inputs."""
    groups: dict[tuple[str, str], dict[str, None]] = {}
    for refusal in refusals:
        groups.setdefault((refusal.op_type, f": {refusal.cause}" if refusal.cause else ""), {})[refusal.node] = None
    is_open = is_open and all(refusal.cause for refusal in refusals)
    advice = ADVICE * any(refusal.cause is None for refusal in refusals)
    lines = [f"{model} has ops that are not supported{' with open dimensions' * is_open}{advice}:"]
    for (op_type, reason), nodes in sorted(groups.items(), key=lambda group: -len(group[1])):
        names = ", ".join(f"'{name}'" for name in list(nodes)[:_NAMES_SHOWN])
        more = f" and {len(nodes) - _NAMES_SHOWN} more" if len(nodes) > _NAMES_SHOWN else ""
        lines.append(f"  {op_type}, {counted(len(nodes), 'node')} ({names}{more}){reason}")
    error = (NeedsFixedShapes if is_open else UnsupportedModelError)("\n".join(lines))
    causes = [refusal.cause for refusal in refusals if not refusal.follows_guess]
    needs = [cause.sources if isinstance(cause, DependsOnInputs) else () for cause in causes]
    sources = [source for need in needs for source in need]
    if all(needs) and all(source in arguments and could_be_a_shape(source) for source in sources):
        error.shape_inputs = tuple(dict.fromkeys(arguments[source] for source in sources))
    return error


def could_be_a_shape(value: Value) -> bool:
    return len(value.shape) <= 1 and value.shaped.is_static and value.shaped.count <= _MOST_SHAPE_ELEMENTS

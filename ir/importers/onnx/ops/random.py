"""The random ops. A number depends on the node's seed, the runs so far, the steps of loops around it, and its place."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from ir.core.types import BF16, F16, F32, F64, I1, I32, I64, UI64, FloatType, Type
from ir.dialects import mem, nn, rt
from ir.importers.dimensions import check_shape
from ir.importers.onnx.node import Converters, Node
from ir.importers.onnx.ordering import node_digest
from ir.importers.vocabulary.tensor import Tensor
from ir.support.errors import Error, UnsupportedError

converts = Converters()

_PRECISIONS: dict[Type, int] = {BF16: 8, F16: 11, F32: 24, F64: 53}


def random_key(node: Node, seed: float | None) -> Tensor:
    emit = node.emit
    number = node_digest(node.proto) if seed is None else struct.unpack("q", struct.pack("d", seed))[0]
    key = emit.constant(number, I64)
    for counter in (0, Tensor(emit, emit.build(mem.FromScalar, emit.build(rt.RunCount))), *node.scope.lineage):
        key = key.apply(nn.RandomBits, counter)
    return key


def _fractions(key: Tensor, shape: Sequence[int], element: Type) -> Tensor:
    """Uniform from 0 to below 1, even when rounded to `element`. Half precision comes as `f32`."""
    check_shape(shape, "its result")
    precision, places = _PRECISIONS[element], key.emit.op(nn.Iota, count=math.prod(shape))
    whole = key.apply(nn.RandomBits, places).cast(UI64).apply(nn.ShiftRight, 64 - precision)
    return (whole.cast(I64).cast(F64) if element == F64 else whole.cast(I32).cast(F32)).reshape(
        *shape
    ) * 2.0**-precision


def _wanted(node: Node) -> tuple[Sequence[int], Type]:
    if node.proto.op_type.endswith("Like"):
        shape, element = node.input().shape, node.element("dtype", node.input().element)
    else:
        shape, element = tuple(node.ints("shape")), node.element("dtype", F32)
    if not isinstance(element, FloatType):
        raise Error(f"its result must be of a float type, not {element}")
    return shape, element


@converts("RandomUniform", "RandomUniformLike")
def random_uniform(node: Node) -> Tensor:
    (shape, element), low, high = _wanted(node), node.float("low", 0.0), node.float("high", 1.0)
    return (_fractions(random_key(node, node.float("seed", None)), shape, element) * (high - low) + low).cast(element)


@converts("RandomNormal", "RandomNormalLike")
def random_normal(node: Node) -> Tensor:
    """By the Box-Muller transform."""
    (shape, element), key = _wanted(node), random_key(node, node.float("seed", None))
    first, second = (_fractions(key.apply(nn.RandomBits, n), shape, F64 if element == F64 else F32) for n in range(2))
    normal = ((1 - first).apply(nn.Log) * -2).apply(nn.Sqrt) * (second * math.tau).math("cos")
    return (normal * node.float("scale", 1.0) + node.float("mean", 0.0)).cast(element)


def _is_below(node: Node, seed: float | None, shape: Sequence[int], chance: Tensor) -> Tensor:
    element = F64 if chance.element == F64 else F32
    return _fractions(random_key(node, seed), shape, element) < chance.cast(element)


@converts("Bernoulli")
def bernoulli(node: Node) -> Tensor:
    x = node.input()
    return _is_below(node, node.float("seed", None), x.shape, x).cast(node.element("dtype", x.element))


@converts("Multinomial", ranks=[2], positive=["sample_size"])
def multinomial(node: Node) -> Tensor:
    """A sample is the number of classes whose running total of weights a random share of the whole reaches."""
    logits = node.input().cast(F64)
    rows, classes = logits.shape
    node.emit.require(classes >= 1, "it has no class to choose")
    totals = (logits - logits.reduce("max", [1])).apply(nn.Exp).apply(nn.Cumulative, kind="add", axis=1).unsqueeze(1)
    shares = _fractions(random_key(node, node.float("seed", None)), [rows, node.int("sample_size", 1), 1], F64)
    reached = (totals <= shares * totals.slice(2, classes - 1, 1)).cast(I64).reduce("add", [2]).squeeze(2)
    return reached.minimum(classes - 1).cast(node.element("dtype", I32))


@converts("Dropout")
def dropout(node: Node) -> list[Tensor]:
    node.ignore("ratio", "is_test")
    x, training, seed = node.input(), node.optional(2), node.int("seed", None)
    ratio = node.scalar(1, "ratio") if node.has_input(1) else node.emit.constant(0.5, F32)
    mode, rate = training.known if training else False, ratio.known
    if mode is None and rate != 0:
        raise UnsupportedError("a training mode that is chosen at run time is not supported")
    if not mode or rate == 0:
        return [x, node.emit.full(x.shape, 1, I1 if node.version >= 10 else x.element)]
    wide, is_kept = x.widened(), ~_is_below(node, seed, x.shape, ratio)
    return [(wide / (1 - ratio.cast(wide.element))).where(is_kept, 0).cast(x.element), is_kept]

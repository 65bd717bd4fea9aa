"""How to make a random op of each kind. A draw need not be valid: the op's own checks weed those out."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ir.core import codecs
from ir.core.descriptors import REQUIRED, AttributeField, OperandField
from ir.core.dtypes import to_dtype
from ir.core.kernel import Elementwise
from ir.core.operation import Op, Value
from ir.core.types import F16, F32, F64, I1, I8, I32, I64, UI8, IntegerType, TensorType, Type
from ir.dialects import nn
from ir.dialects.nn.base import accumulator_of
from ir.support.lazy import Array

from .cases import Case

ELEMENTS = (F32,) * 9 + (I8, I8, UI8, I32, I32, I64, F64, F16, I1)
_ODD_SIZES = (1, 2, 3, 3, 5, 7, 9, 13, 17, 33)
_LONG_SIZES = (67, 131, 259, 1031)
"""Just past the usual sizes of tiles and blocks."""
_SCALES = (0.013, 0.05, 0.11, 0.25)

Recipe = tuple[list[Any], dict[str, Any]]
"""An op's operands, by field, and its attributes."""


class Draw(random.Random):
    """The random choices for one graph. Some hold for all of it, so that a strict back end accepts some graphs."""

    def start(self) -> None:
        self.case = Case()
        self.element: Type = self.choice(ELEMENTS)
        self.unit = self.choice((1, 1, 1, 1, 1, 4, 8, 16, 16, 32, 64))
        self.is_plain = self.chance(0.4)
        self.is_positive = self.chance(0.25)
        self.constant_share = self.choice((0, 0.5, 1))

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def unusual(self, usual: Any, *others: Any) -> Any:
        return usual if self.is_plain else self.choice((usual, *others))

    def size(self) -> int:
        if self.unit > 1:
            return self.unit * self.choice((1, 1, 2, 3))
        return self.choice(_LONG_SIZES if self.chance(0.1) else _ODD_SIZES)

    def shape(self, rank: int) -> tuple[int, ...]:
        return tuple(self.size() if axis >= rank - 2 else self.choice((1, 1, 2, 3)) for axis in range(rank))

    def array(self, shape: Sequence[int], element: Type) -> Array:
        numbers = np.random.default_rng(self.getrandbits(64))
        if isinstance(element, IntegerType):
            low, high = element.bounds
            reach = self.choice((3, 1000))
            low = 0 if self.is_positive else max(low, -reach)
            return numbers.integers(low, min(high, reach), shape, endpoint=True).astype(to_dtype(element))
        # Few digits keep a failure readable.
        return np.asarray(numbers.uniform(0.1 if self.is_positive else -2, 2, shape).round(2), to_dtype(element))

    def tensor(self, shape: Sequence[int], element: Type, may_be_constant: bool = True) -> Value:
        """A value that the graph has already, or a new input or constant."""
        if math.prod(shape) > 1 << 18:
            raise ValueError("too large")
        known = [value for value in self.case.arrays if (value.shape, value.element) == (tuple(shape), element)]
        if known and self.chance(0.3):
            return self.choice(known)
        return self.case.leaf(self.array(shape, element), may_be_constant and self.chance(self.constant_share))

    def fixed(self, shape: Sequence[int], element: Type, values: Sequence[float], is_constant: bool = True) -> Value:
        chosen = np.array(self.choices(values, k=math.prod(shape)), to_dtype(element))
        return self.case.leaf(chosen.reshape(shape), is_constant)

    def narrower(self, shape: Sequence[int]) -> tuple[int, ...]:
        """A shape that broadcasts to `shape`."""
        if self.is_plain or self.chance(0.4):
            return tuple(shape)
        return tuple(self.choice((size, size, 1)) for size in shape[self.randint(0, len(shape)) :])

    def element_for(self, field: OperandField[Any], preferred: Type) -> Type:
        choices = (preferred, *self.sample(ELEMENTS, len(ELEMENTS)))
        accepted = (each for each in choices if field.constraint.accepts(TensorType((1,) * 4, each)))
        return next(accepted, preferred)

    def first_operand(self, kind: type[Op]) -> Value:
        element = self.element_for(kind.operand_fields[0], self.element)
        if issubclass(kind, nn.Windowed):
            spatial = [self.choice((5, 7, 8, 11, 16)) for _ in range(self.unusual(2, 2, 2, 2, 1, 3))]
            return self.tensor((self.unusual(1, 1, 2), self.size(), *spatial), element, False)
        return self.tensor(self.shape(self.choice((0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4))), element, False)

    def attribute(self, field: AttributeField[Any]) -> Any:
        if field.codec is codecs.TYPE:
            return self.choice(ELEMENTS)
        if field.codec is codecs.REAL:
            return self.choice((*_SCALES, 1.0, 2.5))
        if field.codec is codecs.INT:
            return self.randint(0, 3)
        if field.codec is codecs.BOOLEAN:
            return self.chance(0.5)
        if choices := re.findall(r'"([^"]*)"', field.codec.description):
            return self.choice(choices)
        if field.default is REQUIRED:
            raise ValueError(f"there is no way to make up its attribute '{field.name}'")
        return field.default

    def attributes(self, kind: type[Op], given: dict[str, Any]) -> dict[str, Any]:
        fields = (field for name, field in kind.attribute_fields.items() if name not in given)
        return given | {
            field.name: self.attribute(field) if field.default is REQUIRED or not self.is_plain else field.default
            for field in fields
        }


_RECIPES: dict[type[Op], Callable[[Draw, type[Op], Value], Recipe]] = {}


def _recipe(*kinds: type[Op]) -> Callable[[Callable[[Draw, type[Op], Value], Recipe]], None]:
    return lambda function: _RECIPES.update(dict.fromkeys(kinds, function))


def draw_op(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    """Operands, with `x` first, and attributes for an op of `kind`."""
    operands, attributes = next(_RECIPES[base] for base in kind.__mro__ if base in _RECIPES)(draw, kind, x)
    return operands, draw.attributes(kind, attributes)


@_recipe(Op)
def _any(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    """This also serves the ops of plug-ins."""
    operands: list[Any] = [[x] if kind.operand_fields[0].arity == "many" else x]
    element = draw.element if x.element == I1 else x.element
    for field in kind.operand_fields[1:]:
        shape = draw.narrower(x.shape) if issubclass(kind, Elementwise) else draw.choice((x.shape, x.shape[-1:]))
        value = draw.tensor(shape, draw.element_for(field, element))
        operands.append({"one": value, "many": [value], "optional": draw.choice((value, None))}[field.arity])
    if issubclass(kind, Elementwise) and len(operands) == 2 and draw.chance(0.3):
        operands.reverse()
    return operands, {}


@_recipe(nn.Clamp)
def _clamp(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    is_unsigned = isinstance(x.element, IntegerType) and x.element.is_unsigned
    return [x], {"low": draw.choice((0.0, 0.0, 1.0 if is_unsigned else -1.0)), "high": draw.choice((1.0, 6.0))}


def _zero_point(draw: Draw, x: Value) -> dict[str, Any]:
    return {"zero_point": draw.unusual(0, 5) if x.element in (I8, UI8) else 0}


def _weight_element(x: Value) -> Type:
    return I8 if x.element == UI8 else x.element


@_recipe(nn.MatMul)
def _matmul(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    batch = draw.choice(((), draw.narrower(x.shape[:-2])))
    return [x, draw.tensor((*batch, *x.shape[-1:], draw.size()), _weight_element(x))], _zero_point(draw, x)


@_recipe(nn.Attention)
def _attention(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    length = draw.size()
    key, value = (draw.tensor((*x.shape[:-2], length, *width), x.element) for width in (x.shape[-1:], [draw.size()]))
    mask = draw.tensor(draw.narrower((*x.shape[:-1], length)), x.element) if draw.chance(0.5) else None
    visible = draw.tensor(draw.narrower((*x.shape[:-1], length)), I1) if mask and draw.chance(0.5) else None
    return [x, key, value, mask, visible], {"scale": 0.25}


def _window(draw: Draw, x: Value) -> tuple[list[int], dict[str, Any]]:
    rank = len(x.shape) - 2
    square = draw.choice((1, 2, 3, 3))
    window = [draw.unusual(square, square, 1, 2, 3, 5) for _ in range(rank)]
    same = draw.choice((0, (square - 1) // 2))
    return window, {
        "strides": [draw.unusual(1, 1, 2, 3) for _ in window] if draw.chance(0.7) else [2] * rank,
        "dilations": [draw.unusual(1, 1, 1, 1, 2) for _ in window],
        "pads": [min(draw.unusual(same, 0, 1, 2), size - 1) for size in window * 2],
    }


@_recipe(nn.Conv)
def _conv(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    (window, attributes), channels = _window(draw, x), x.shape[1]
    groups = draw.unusual(1, 1, channels, math.gcd(channels, 6))
    outputs = draw.size() if groups == 1 else groups * draw.choice((1, 1, 2))
    weights = draw.tensor((outputs, channels // groups, *window), _weight_element(x))
    bias = draw.tensor((outputs,), accumulator_of(x.element)) if draw.chance(0.7) else None
    return [x, weights, bias], attributes | _zero_point(draw, x) | {"groups": groups}


@_recipe(nn.Pool)
def _pool(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    window, attributes = _window(draw, x)
    return [x], attributes | {"kernel_shape": window}


@_recipe(nn.Reshape)
def _reshape(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    cut = draw.randint(0, len(x.shape))
    return [x], {"shape": draw.choice((x.shape[::-1], (math.prod(x.shape[:cut]), math.prod(x.shape[cut:]))))}


@_recipe(nn.Transpose)
def _transpose(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    return [x], {"permutation": draw.sample(range(len(x.shape)), len(x.shape))}


@_recipe(nn.Broadcast)
def _broadcast(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    return [x], {"shape": [*draw.choice(([], [2])), *(draw.choice((1, 3)) if size == 1 else size for size in x.shape)]}


@_recipe(nn.Slice)
def _slice(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    spans = [range(size)[draw.randrange(size) :: draw.unusual(1, 1, 2, -1)] for size in x.shape]
    sizes = [draw.randint(1, len(span)) for span in spans]
    return [x], {"starts": [span.start for span in spans], "sizes": sizes, "steps": [span.step for span in spans]}


@_recipe(nn.Concat)
def _concat(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    axis = draw.randrange(len(x.shape))
    shapes = [(*x.shape[:axis], draw.size(), *x.shape[axis + 1 :]) for _ in range(draw.randint(1, 2))]
    return [[x, *(draw.tensor(shape, x.element) for shape in shapes)]], {"axis": axis}


@_recipe(nn.Pad)
def _pad(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    amounts = {side: [draw.choice((0, 0, 1, 2)) for _ in x.shape] for side in ("low", "high")}
    return [x], amounts | {"value": draw.unusual(0.0, 1.0)}


@_recipe(nn.Gather)
def _gather(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    axis = draw.unusual(0, draw.randrange(len(x.shape)))
    span = range(-x.shape[axis], x.shape[axis])
    return [x, draw.fixed(draw.choice(((), (5,), (2, 3))), I64, span, draw.chance(0.5))], {"axis": axis}


@_recipe(nn.Scatter)
def _scatter(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    return [x, draw.fixed((3,), I64, range(x.shape[0])), draw.tensor((3, *x.shape[1:]), x.element)], {}


@_recipe(nn.Reduce)
def _reduce(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    rank = len(x.shape)
    trailing = list(range(rank))[-draw.choice((1, 2)) :]
    return [x], {"axes": draw.unusual(trailing, sorted(draw.sample(range(rank), draw.randint(1, rank))))}


@_recipe(nn.Softmax)
def _softmax(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    return [x], {"axis": draw.unusual(len(x.shape) - 1, draw.randrange(len(x.shape)))}


@_recipe(nn.LayerNorm, nn.RmsNorm)
def _norm(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    return [x, *(draw.tensor(x.shape[-1:], x.element) for _ in kind.operand_fields[1:])], {"epsilon": 1e-5}


@_recipe(nn.Rotary)
def _rotary(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    shape = draw.narrower(x.shape)
    return [x, draw.tensor(shape, x.element), draw.tensor(shape, x.element)], {"interleaved": draw.chance(0.5)}


@_recipe(nn.Quantize, nn.Dequantize)
def _quantize(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    real, narrow = (x.element, draw.choice((I8, UI8))) if kind is nn.Quantize else (F32, x.element)
    shape = draw.unusual((), x.shape[-1:])
    return [x, draw.fixed(shape, real, _SCALES), draw.fixed(shape, narrow, (0, 3, 17))], {}


@_recipe(nn.DequantizeBlocks)
def _dequantize_blocks(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    bits, blocks = draw.choice((2, 4, 4, 8)), x.shape[:-1]
    block = math.prod(x.shape[-1:]) * 8 // bits
    zero_points = draw.choice((None, draw.fixed(blocks, UI8, (0, 1, 3))))
    size = math.prod(blocks[-1:]) * block - draw.unusual(0, block // 2)
    return [x, draw.fixed(blocks, F32, _SCALES), zero_points], {"bits": bits, "block": block, "size": size}


@_recipe(nn.Requantize)
def _requantize(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    axis = draw.choice((1, len(x.shape) - 1))
    shape = draw.choice(((), (*x.shape[axis : axis + 1], *[1] * (len(x.shape) - axis - 1))))
    attributes = {"to": draw.choice((I8, UI8)), "low": None, "high": None, "rounding": "half_even"}
    if draw.chance(0.5):
        return [x, draw.fixed(shape, F32, (0.0013, *_SCALES)), None], attributes
    multipliers = draw.fixed(shape, I32, range(1 << 30, 1 << 31))
    return [x, multipliers, draw.fixed(shape, I32, range(-10, 0))], attributes | {"rounding": "double"}


@_recipe(nn.QuantizedAdd)
def _quantized_add(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    return [x, draw.tensor(draw.narrower(x.shape), x.element)], {"low": None, "high": None}


@_recipe(nn.QuantizedSoftmax)
def _quantized_softmax(draw: Draw, kind: type[Op], x: Value) -> Recipe:
    powers = (np.exp(-np.arange(256) * draw.choice(_SCALES)) * (2**31 - 1)).astype(np.int32)
    return [x, draw.case.leaf(powers, is_constant=True)], {}

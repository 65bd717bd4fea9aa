"""Ops that combine the elements along some axes."""

from __future__ import annotations

import math
from typing import Any

from ir.core.builder import Builder
from ir.core.codecs import INTS, choice
from ir.core.constraints import FLOAT, tensor
from ir.core.fields import attribute, operand, result
from ir.core.index import Position
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp, identity_of
from ir.core.operation import Value
from ir.core.types import Type
from ir.dialects.nn.base import as_result, check_axis, combiner_of, constant, dialect, for_sums
from ir.dialects.nn.elementwise import Add, Div, Exp, Log, Mul, Sqrt, Sub, rounded_once
from ir.dialects.nn.movement import Concat, Reshape
from ir.support.lazy import Array, np


@dialect.op("reduce")
class Reduce(TensorOp):
    """Combine the elements along `axes`, which stay with size 1. `max` and `min` keep NaN."""

    x = operand(tensor())
    kind = attribute(choice("add", "mul", "max", "min", "mean"))
    axes = attribute(INTS)
    y = result(tensor())

    def infer(self) -> Type:
        for axis in self.axes:
            check_axis(self, axis, len(self.x.shape))
        if list(self.axes) != sorted(set(self.axes)):
            raise self.error("expects axes in rising order")
        if self.kind == "mean" and not FLOAT.accepts(self.x.element):
            raise self.error("takes the mean of floats only")
        return self.x.shaped.with_shape(1 if axis in self.axes else size for axis, size in enumerate(self.x.shape))

    @property
    def extents(self) -> list[int]:
        return [self.x.shape[axis] for axis in self.axes]

    @property
    def _combiner(self) -> Any:
        return "add" if self.kind == "mean" else self.kind

    def evaluate(self, x: Array) -> Array:
        x = for_sums(x)
        start = identity_of(self._combiner, self.x.element)
        total = combiner_of(self._combiner).reduce(x, self.axes, x.dtype, keepdims=True, initial=start)
        return as_result(self, total / math.prod(self.extents) if self.kind == "mean" else total)

    def compute(self, k: KernelBuilder, at: Position, x: Reader) -> Lanes:
        def term(inner: Position) -> Lanes:
            reduced = dict(zip(self.axes, inner, strict=True))
            return x(tuple(reduced.get(axis, index) for axis, index in enumerate(at)))

        total = k.reduce(self._combiner, self.x.element, self.extents, term)
        return total / math.prod(self.extents) if self.kind == "mean" else total

    def work(self) -> int:
        return self.x.shaped.count


@dialect.op("extremes")
class Extremes(TensorOp):
    """The minimum over the axes from `axis` on, stacked on the maximum. Both keep NaN. `fuse` makes it."""

    x = operand(tensor(FLOAT, min_rank=1))
    axis = attribute(int)
    y = result(tensor())

    def infer(self) -> Type:
        check_axis(self, self.axis, len(self.x.shape))
        return self.x.shaped.with_shape((2, *self.x.shape[: self.axis]))

    def evaluate(self, x: Array) -> Array:
        axes, x = tuple(range(self.axis, x.ndim)), for_sums(x)
        return as_result(self, np.stack([x.min(axes, initial=np.inf), x.max(axes, initial=-np.inf)]))

    def legalize(self, build: Builder) -> Value:
        axes, shape = range(self.axis, len(self.x.shape)), (1, *self.y.shape[1:])
        ends = (build(Reduce, self.x, kind=kind, axes=list(axes)) for kind in ("min", "max"))
        return build(Concat, [build(Reshape, end, shape=shape) for end in ends], axis=0)

    def work(self) -> int:
        return 2 * self.x.shaped.count


@dialect.op("softmax")
class Softmax(TensorOp):
    """`exp(x)`, scaled to sum to 1 along `axis`."""

    x = operand(tensor(FLOAT, min_rank=1))
    axis = attribute(int)
    y = result(tensor())

    def infer(self) -> Type:
        check_axis(self, self.axis, len(self.x.shape))
        return self.x.type

    def evaluate(self, x: Array) -> Array:
        return as_result(self, softmax(for_sums(x), self.axis))

    def legalize(self, build: Builder) -> Value:
        def steps(x: Value) -> Value:
            powers = build(Exp, build(Sub, x, build(Reduce, x, kind="max", axes=[self.axis])))
            return build(Div, powers, build(Reduce, powers, kind="add", axes=[self.axis]))

        return rounded_once(build, steps, self.x)


@dialect.op("log_softmax")
class LogSoftmax(TensorOp):
    """The logarithm of the softmax along the last axis. `fuse` makes it, from the steps that importers write."""

    x = operand(tensor(FLOAT, min_rank=1))
    y = result(tensor())

    def infer(self) -> Type:
        return self.x.type

    def evaluate(self, x: Array) -> Array:
        shifted = for_sums(x) - for_sums(x).max(-1, keepdims=True, initial=-np.inf)
        return as_result(self, shifted - np.logaddexp.reduce(shifted, -1, keepdims=True))

    def legalize(self, build: Builder) -> Value:
        def steps(x: Value) -> Value:
            last = [len(x.shape) - 1]
            shifted = build(Sub, x, build(Reduce, x, kind="max", axes=last))
            return build(Sub, shifted, build(Log, build(Reduce, build(Exp, shifted), kind="add", axes=last)))

        return rounded_once(build, steps, self.x)


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


@dialect.op("layer_norm")
class LayerNorm(TensorOp):
    """Normalise the last axis to mean 0 and variance 1, then multiply by `scale` and add `bias`."""

    x = operand(tensor(FLOAT, min_rank=1))
    scale = operand(tensor(FLOAT))
    bias = operand(tensor(FLOAT))
    epsilon = attribute(float)
    y = result(tensor())

    def infer(self) -> Type:
        for given in (self.scale, self.bias):
            if (given.shape, given.element) != (self.x.shape[-1:], self.x.element):
                raise self.error(f"expects a scale and a bias of {self.x.shape[-1]} {self.x.element} values")
        return self.x.type

    def evaluate(self, x: Array, scale: Array, bias: Array) -> Array:
        if not x.size:
            return x
        centred = for_sums(x) - for_sums(x).mean(-1, keepdims=True)
        deviation = np.sqrt((centred * centred).mean(-1, keepdims=True) + self.epsilon)
        return as_result(self, centred / deviation * for_sums(scale) + for_sums(bias))

    def legalize(self, build: Builder) -> Value:
        def steps(x: Value, scale: Value, bias: Value) -> Value:
            centred = build(Sub, x, build(Reduce, x, kind="mean", axes=[len(x.shape) - 1]))
            return build(Add, build(Mul, _over_root_mean_square(build, centred, self.epsilon), scale), bias)

        return rounded_once(build, steps, *self.operands)


@dialect.op("rms_norm")
class RmsNorm(TensorOp):
    """Divide the last axis by `sqrt(mean(x * x) + epsilon)`, then multiply by `scale`."""

    x = operand(tensor(FLOAT, min_rank=1))
    scale = operand(tensor(FLOAT))
    epsilon = attribute(float)
    y = result(tensor())

    def infer(self) -> Type:
        if (self.scale.shape, self.scale.element) != (self.x.shape[-1:], self.x.element):
            raise self.error(f"expects a scale of {self.x.shape[-1]} {self.x.element} values")
        return self.x.type

    def evaluate(self, x: Array, scale: Array) -> Array:
        if not x.size:
            return x
        x = for_sums(x)
        return as_result(self, x / np.sqrt((x * x).mean(-1, keepdims=True) + self.epsilon) * for_sums(scale))

    def legalize(self, build: Builder) -> Value:
        return rounded_once(
            build, lambda x, scale: build(Mul, _over_root_mean_square(build, x, self.epsilon), scale), *self.operands
        )


def _over_root_mean_square(build: Builder, x: Value, epsilon: float) -> Value:
    mean = build(Reduce, build(Mul, x, x), kind="mean", axes=[len(x.shape) - 1])
    return build(Div, x, build(Sqrt, build(Add, mean, constant(build, epsilon, x.element))))

"""Ops that slide a window over the spatial axes of a `[batch, channels, ...]` tensor."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from ir.core.builder import Builder
from ir.core.codecs import INTS
from ir.core.constraints import FLOAT, NUMBER, tensor
from ir.core.descriptors import AttributeField
from ir.core.fields import attribute, operand, optional_operand, result
from ir.core.index import Position
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp, identity_of
from ir.core.operation import Op, Value
from ir.core.sizes import Condition, certainly
from ir.core.types import Type
from ir.dialects.nn.base import as_result, dialect, for_sums, widened
from ir.dialects.nn.elementwise import Add
from ir.dialects.nn.movement import Reshape, Transpose
from ir.dialects.nn.patches import patch_products, window_patches
from ir.dialects.nn.products import product_element
from ir.support.lazy import Array, np


class _PerAxis(AttributeField[tuple[int, ...]]):
    """Where it is left out, it has `numbers` for each spatial axis."""

    def __init__(self, *numbers: int) -> None:
        super().__init__(INTS, None, None)
        self._numbers = numbers

    def read(self, op: Op) -> tuple[int, ...]:
        given: tuple[int, ...] | None = super().read(op)
        return self._numbers * (len(op.operands[0].shape) - 2) if given is None else given


class Windowed(TensorOp):
    """A convolution or a pooling. `Conv` describes the attributes."""

    x = operand(tensor(NUMBER, min_rank=3))
    strides = _PerAxis(1)
    dilations = _PerAxis(1)
    pads = _PerAxis(0, 0)
    y = result(tensor())

    @property
    def window(self) -> tuple[int, ...]:
        raise NotImplementedError

    def spatial_shape(self) -> tuple[int, ...]:
        """The result's spatial axes."""
        sizes, window, pads = self.x.shape[2:], self.window, self.pads
        rank = len(sizes)
        if not len(window) == len(self.strides) == len(self.dilations) == rank or len(pads) != 2 * rank:
            raise self.error(f"expects a window size, a stride, a dilation and two pads for each of {rank} axes")
        if min(window + self.strides + self.dilations) < 1 or min(pads) < 0:
            raise self.error("expects positive window sizes, strides and dilations, and no negative pad")
        spans = [
            sizes[axis] + pads[axis] + pads[rank + axis] - (window[axis] - 1) * self.dilations[axis] - 1
            for axis in range(rank)
        ]
        if any(certainly(span < 0) for span in spans):
            raise self.error(f"has a window that is larger than its padded input {list(sizes)}")
        return tuple(span // stride + 1 for span, stride in zip(spans, self.strides, strict=True))

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        return ((size >= 1, "the window is larger than its padded input") for size in self.y.shape[2:])

    def taps(self, x: Array, padding: float) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Each place in the window, with what all the windows hold there."""
        rank = len(self.window)
        amounts = [(0, 0), (0, 0), *zip(self.pads[:rank], self.pads[rank:], strict=True)]
        padded = np.pad(x, amounts, constant_values=np.asarray(padding, x.dtype))
        for tap in itertools.product(*map(range, self.window)):
            axes = zip(tap, self.dilations, self.strides, self.y.shape[2:], strict=True)
            spans = (slice(at * apart, at * apart + (size - 1) * step + 1, step) for at, apart, step, size in axes)
            yield tap, padded[:, :, *spans]

    def tap_position(self, at: Position, tap: Position) -> Position:
        """The spatial position in `x` that `tap` of the window of the result's element `at` covers."""
        axes = zip(at[2:], tap, self.strides, self.dilations, self.pads, strict=False)
        return tuple(index * stride + offset * dilation - pad for index, offset, stride, dilation, pad in axes)

    def work(self) -> int:
        return self.y.shaped.count * math.prod(self.window)


@dialect.op("conv")
class Conv(Windowed):
    """Convolve `x - zero_point` with `weights`, `[outputs, channels / groups, window...]`, and add `bias`.

    Padding counts as zero, after the subtraction. Narrow integers accumulate to `i32`.

    Here and in pooling, `strides` and `dilations` have a number for each spatial axis, by default 1. `pads` has all the
    starts, then all the ends, by default 0.
    """

    weights = operand(tensor(NUMBER, min_rank=3))
    bias = optional_operand(tensor(NUMBER))
    groups = attribute(int, default=1)
    zero_point = attribute(int, default=0)

    @property
    def window(self) -> tuple[int, ...]:
        return self.weights.shape[2:]

    def infer(self) -> Type:
        (batch, channels, *_), (outputs, depth, *_) = self.x.shape, self.weights.shape
        if self.groups < 1 or depth * self.groups != channels or outputs % self.groups:
            raise self.error(
                f"cannot apply weights {list(self.weights.shape)} to {channels} channels in {self.groups} groups"
            )
        element = product_element(self, self.x, self.weights, self.zero_point)
        if self.bias and (self.bias.shape, self.bias.element) != ((outputs,), element):
            raise self.error(f"expects a bias of {outputs} {element} values, got {self.bias.type}")
        return self.x.shaped.with_shape((batch, outputs, *self.spatial_shape())).with_element(element)

    def evaluate(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        x, weights = (for_sums(as_result(self, given)) for given in (x, weights))
        batch, outputs, *spatial = self.y.shape
        groups, depth, pixels = self.groups, weights.shape[1], math.prod(spatial)
        total: Array = np.zeros((batch, groups, outputs // groups, pixels), x.dtype)
        for tap, inputs in self.taps(x - self.zero_point, 0):
            place: tuple[slice | int, ...] = (slice(None), slice(None), *tap)
            matrix = np.ascontiguousarray(weights[place]).reshape(groups, outputs // groups, depth)
            total += matrix @ inputs.reshape(batch, groups, depth, pixels)
        total = total.reshape(batch, outputs, pixels)
        return as_result(self, (total if bias is None else total + for_sums(bias)[:, None]).reshape(self.y.shape))

    def compute(self, k: KernelBuilder, at: Position, x: Reader, weights: Reader, bias: Reader | None = None) -> Lanes:
        element, (outputs, depth, *_) = self.y.element, self.weights.shape
        first_channel = at[1] // (outputs // self.groups) * depth

        def at_tap(tap: Position) -> Lanes:
            place = self.tap_position(at, tap)

            def term(channel: Position) -> Lanes:
                value = k.cast(x((at[0], first_channel + channel[0], *place)), element)
                weight = k.cast(weights((at[1], *channel, *tap)), element)
                return (value - self.zero_point if self.zero_point else value) * weight

            zero = k.constant(0, element)
            return k.inside(place, self.x.shape[2:], lambda: k.reduce("add", element, [depth], term), zero)

        total = k.reduce("add", element, self.window, at_tap)
        return total if bias is None else total + bias(at[1:2])

    def legalize(self, build: Builder) -> Value:
        (batch, outputs, *spatial), groups, zero = self.y.shape, self.groups, self.zero_point
        patches = window_patches(
            build, self.x, self.window, self.pads, zero, strides=self.strides, dilations=self.dilations
        )
        y = patch_products(build, patches, self.weights, batch * math.prod(spatial), groups, zero)
        if self.bias:
            y = build(Add, y, self.bias if groups == 1 else build(Reshape, self.bias, shape=(groups, 1, y.shape[-1])))
        if groups > 1:
            y = build(Transpose, y, permutation=(1, 0, 2))
        y = build(Reshape, y, shape=(batch, *spatial, outputs))
        return build(Transpose, y, permutation=(0, len(spatial) + 1, *range(1, len(spatial) + 1)))

    def work(self) -> int:
        return 2 * super().work() * self.weights.shape[1]


class Pool(Windowed):
    kernel_shape = attribute(INTS)

    @property
    def window(self) -> tuple[int, ...]:
        return self.kernel_shape

    def infer(self) -> Type:
        return self.x.shaped.with_shape((*self.x.shape[:2], *self.spatial_shape()))

    def read_tap(self, k: KernelBuilder, at: Position, tap: Position, x: Reader, padding: float) -> Lanes:
        place = self.tap_position(at, tap)
        return k.inside(place, self.x.shape[2:], lambda: x((*at[:2], *place)), k.constant(padding, self.x.element))


@dialect.op("max_pool")
class MaxPool(Pool):
    """The greatest element of each window; padding takes no part. NaN propagates."""

    def evaluate(self, x: Array) -> Array:
        taps = [values for _, values in self.taps(widened(x), identity_of("max", self.x.element))]
        return as_result(self, np.max(taps, axis=0))

    def compute(self, k: KernelBuilder, at: Position, x: Reader) -> Lanes:
        least = identity_of("max", self.x.element)
        return k.reduce("max", self.x.element, self.window, lambda tap: self.read_tap(k, at, tap, x, least))


@dialect.op("average_pool")
class AveragePool(Pool):
    """The mean of each window. Padding counts, as zeros, only with `count_include_pad`."""

    x = operand(tensor(FLOAT, min_rank=3))
    count_include_pad = attribute(bool, default=False)

    def evaluate(self, x: Array) -> Array:
        x = for_sums(x)
        counts = sum(values for _, values in self.taps(np.ones_like(x[:1, :1]), self.count_include_pad))
        return as_result(self, np.asarray(sum(values for _, values in self.taps(x, 0))) / counts)

    def compute(self, k: KernelBuilder, at: Position, x: Reader) -> Lanes:
        element = self.x.element
        total = k.reduce("add", element, self.window, lambda tap: self.read_tap(k, at, tap, x, 0))
        if self.count_include_pad or not any(self.pads):
            return total / math.prod(self.window)
        one = k.constant(1, element)
        return total / k.reduce("add", element, self.window, lambda tap: self.read_tap(k, at, tap, lambda _: one, 0))

"""Attention, and the rotary embedding that tells it positions."""

from __future__ import annotations

from collections.abc import Iterator

from ir.core.builder import Builder
from ir.core.constraints import BOOL, FLOAT, tensor
from ir.core.fields import attribute, operand, operands, result
from ir.core.index import Position, broadcast_position
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp, broadcast_shapes
from ir.core.operation import Value
from ir.core.sizes import Condition, equal, minimum, names_in, possibly
from ir.core.types import I64, Type
from ir.dialects.nn.base import as_result, constant, dialect, for_sums, widened
from ir.dialects.nn.elementwise import Add, And, Cast, Compare, Maximum, Minimum, Mul, Select, Sub, Tanh, rounded_once
from ir.dialects.nn.movement import Broadcast, Concat, Reshape, Slice, Transpose
from ir.dialects.nn.products import MatMul
from ir.dialects.nn.reductions import Softmax, softmax
from ir.dialects.nn.sizes import Iota, Sizes
from ir.support.lazy import Array, np

HIDING = -1e30
"""A mask this low swamps any ordinary score."""


@dialect.op("attention")
class Attention(TensorOp):
    """`softmax(scale * query @ transpose(key) + mask) @ value`, on the last two axes.

    `query` is `[..., L, D]`, `key` is `[..., S, D]` and `value` is `[..., S, E]`, with equal leading axes. On the last
    of those, `query` may instead have a multiple of their heads: each head of keys then serves a group of neighbours.

    `masks` is nothing, `mask`, or `mask` and the booleans `visible`; each broadcasts to `[..., L, S]`. Where `visible`
    is false, the score is the element of `mask` alone, so a hidden key may hold anything, even NaN. Last may come
    `lengths`, an `i64` for each place on the first of four axes: only that many keys exist there. It is clamped to
    at most `S`, and at least `L` if `causal`, or else 1. With `has_sinks`, `sinks` comes before all of those.

    The keys that `lengths`, `causal` and `window` leave to a query are its band. Keys outside it may hold anything.
    Values outside it may or may not be multiplied by zero, so they should be finite.
    """

    query = operand(tensor(FLOAT, min_rank=2))
    key = operand(tensor(FLOAT, min_rank=2))
    value = operand(tensor(FLOAT, min_rank=2))
    masks = operands(tensor())
    scale = attribute(float, default=1.0)
    causal = attribute(bool, default=False)
    """The queries stand at the last `L` keys, and see none after their own."""
    window = attribute(int, default=0)
    """If not 0, a causal query sees only this many keys, its own included."""
    masked_band = attribute(bool, default=False)
    """`mask` is at most -1e30 outside the band, and it alone hides those keys. So a query that it leaves no key sees
    them all, as in models that pad by a finite number; the band only says what a kernel may otherwise skip."""
    softcap = attribute(float, default=0.0)
    """If not 0, a score `s` becomes `softcap * tanh(s / softcap)` before it is masked."""
    drops_nan = attribute(bool, default=False)
    """Where a query's softmax is NaN, such as for want of any key, its weights are zeros."""
    has_sinks = attribute(bool, default=False)
    """`sinks` broadcasts to `[..., 1, 1]`. It is the final score of one more key, whose value is zero."""
    y = result(tensor())
    opt_in_fields = (
        "visible", "grouped", "lengths", "causal", "window", "masked_band", "softcap", "drops_nan", "sinks"
    )  # fmt: skip

    @property
    def sinks(self) -> Value | None:
        return self.masks[0] if self.has_sinks and self.masks else None

    @property
    def lengths(self) -> Value | None:
        return self.masks[-1] if self.masks and self.masks[-1].element == I64 else None

    @property
    def _score_masks(self) -> tuple[Value, ...]:
        return self.masks[self.has_sinks : -1 if self.lengths else None]

    @property
    def mask(self) -> Value | None:
        return self._score_masks[0] if self._score_masks else None

    @property
    def visible(self) -> Value | None:
        return self._score_masks[1] if len(self._score_masks) > 1 else None

    @property
    def grouped(self) -> bool:
        return self.query.shape[:-2] != self.key.shape[:-2]

    @property
    def group(self) -> int:
        """The heads of queries for each head of keys."""
        return self.query.shape[-3] // self.key.shape[-3] if self.grouped else 1

    @property
    def least_length(self) -> int:
        return self.query.shape[-2] if self.causal else minimum(1, self.key.shape[-2])

    def infer(self) -> Type:
        query, key, value = self.query.shape, self.key.shape, self.value.shape
        fits = len(query) == len(key) and query[:-3] == key[:-3] and query[-1] == key[-1] and key[:-1] == value[:-1]
        if not fits or (self.grouped and (names_in(query[-3], key[-3]) or key[-3] == 0 or query[-3] % key[-3])):
            raise self.error(f"cannot combine shapes {list(query)}, {list(key)} and {list(value)}")
        scores, masks = (*query[:-1], key[-2]), self._score_masks
        if broadcast_shapes(self, [*(mask.shape for mask in masks), scores]) != scores:
            raise self.error(f"expects a mask that broadcasts to {list(scores)}")
        if len({given.element for given in (*self.operands[:3], *masks[:1])}) > 1:
            raise self.error("expects operands of one element type")
        if self.has_sinks and not self._suits_as_sinks(self.sinks):
            raise self.error(f"expects sinks of {self.query.element} that broadcast to {[*query[:-2], 1, 1]}")
        if len(masks) > 2 or (self.visible and not BOOL.accepts(self.visible.element)):
            raise self.error("expects only one tensor of i1 after its mask")
        if self.lengths and (len(query) != 4 or self.lengths.shape != query[:1]):
            raise self.error("expects a length for each place on the first of four axes")
        if self.window < 0 or (self.window and not self.causal):
            raise self.error("expects a window to be positive, and causal")
        if self.masked_band and (not self.causal or not self.mask or self.lengths):
            raise self.error("expects a masked band to be causal, with a mask and no lengths")
        if self.causal and not possibly(key[-2] >= query[-2]):
            raise self.error(f"cannot place {query[-2]} causal queries among {key[-2]} keys")
        return self.query.shaped.with_shape((*query[:-1], value[-1]))

    def _suits_as_sinks(self, sinks: Value | None) -> bool:
        if sinks is None or sinks.element != self.query.element:
            return False
        heads = (*self.query.shape[:-2], 1, 1)
        return broadcast_shapes(self, [sinks.shape, heads]) == heads

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        yield from super().requirements()
        if self.causal:
            yield self.key.shape[-2] >= self.query.shape[-2], "there are fewer keys than causal queries"

    def evaluate(self, query: Array, key: Array, value: Array, *masks: Array) -> Array:
        key, value = (for_sums(x.repeat(self.group, -3) if self.grouped else x) for x in (key, value))
        sinks, masks = masks[: self.has_sinks], masks[self.has_sinks :]
        scores = for_sums(query) @ key.swapaxes(-1, -2) * self.scale
        if self.softcap:
            scores = self.softcap * np.tanh(scores / self.softcap)
        if self.visible:
            scores = np.where(masks[1], scores, 0)
        if self.mask:
            # A large mask must swamp a score, as it does in the type that kernels add them in.
            scores = for_sums((scores + for_sums(masks[0])).astype(widened(masks[0]).dtype))
        if self._hides_by_band:
            queries, keys = scores.shape[-2:]
            ends = masks[-1].clip(self.least_length, keys).reshape(-1, 1, 1, 1) if self.lengths else keys
            behind = ends - 1 - np.arange(keys) - (np.arange(queries)[::-1, None] if self.causal else 0)
            scores = np.where((behind >= 0) & (behind < (self.window or keys)), scores, -np.inf)
        columns = [scores, *(np.broadcast_to(for_sums(each), (*scores.shape[:-1], 1)) for each in sinks)]
        weights = softmax(np.concatenate(columns, -1) if sinks else scores, -1)[..., : scores.shape[-1]]
        return as_result(self, (np.nan_to_num(weights) if self.drops_nan else weights) @ value)

    @property
    def _hides_by_band(self) -> bool:
        return bool(self.causal or self.lengths) and not self.masked_band

    @property
    def scales(self) -> tuple[float, float]:
        """`scale` as a factor for the queries and one for their products, such that neither overflows early."""
        return (self.scale, 1) if abs(self.scale) <= 1 else (1, self.scale)

    def legalize(self, build: Builder) -> Value:
        def scaled(x: Value, factor: float) -> Value:
            return x if factor == 1 else build(Mul, x, constant(build, factor, x.element))

        def product(a: Value, b: Value) -> Value:
            """The heads of a group are rows of one matrix, so that `b` is not repeated."""
            if not self.grouped:
                return build(MatMul, a, b)
            rows = build(Reshape, a, shape=(*b.shape[:-2], self.group * a.shape[-2], a.shape[-1]))
            return build(Reshape, build(MatMul, rows, b), shape=(*a.shape[:-1], b.shape[-1]))

        def steps(query: Value, key: Value, value: Value, mask: Value | None = None) -> Value:
            last, (early, late) = len(key.shape) - 1, self.scales
            keys = build(Transpose, key, permutation=[*range(last - 1), last, last - 1])
            scores = scaled(product(scaled(query, early), keys), late)
            if self.softcap:
                scores = scaled(build(Tanh, scaled(scores, 1 / self.softcap)), self.softcap)
            if self.visible:
                scores = build(Select, self.visible, scores, constant(build, 0, scores.element))
            if mask:
                scores = build(Add, scores, mask)
            if self._hides_by_band:
                scores = build(Select, self._band(build), scores, constant(build, -np.inf, scores.element))
            weights = self._weights(build, scores)
            if self.drops_nan:
                is_nan = build(Compare, weights, weights, predicate="ne")
                weights = build(Select, is_nan, constant(build, 0, weights.element), weights)
            return product(weights, value)

        return rounded_once(build, steps, *self.operands[:3], *self._score_masks[:1])

    def _weights(self, build: Builder, scores: Value) -> Value:
        rank = len(scores.shape)
        if not self.sinks:
            return build(Softmax, scores, axis=rank - 1)
        sinks = build(Broadcast, build(Cast, self.sinks, to=scores.element), shape=(*scores.shape[:-1], 1))
        weights = build(Softmax, build(Concat, [scores, sinks], axis=rank - 1), axis=rank - 1)
        return build(Slice, weights, starts=[0] * rank, sizes=scores.shape, steps=[1] * rank)

    def _band(self, build: Builder) -> Value:
        """Whether each query sees each key."""

        def number(size: int) -> Value:
            return build(Sizes, values=[size])

        queries, keys = self.query.shape[-2], self.key.shape[-2]
        ends = number(keys)
        if self.lengths:
            ends = build(Minimum, build(Maximum, self.lengths, number(self.least_length)), ends)
            ends = build(Reshape, ends, shape=(*ends.shape, 1, 1, 1))
        if self.causal:
            places = build(Reshape, build(Iota, count=queries), shape=(queries, 1))
            ends = build(Add, ends, build(Add, places, number(1 - queries)))
        columns = build(Iota, count=keys)
        seen = build(Compare, columns, ends, predicate="lt")
        if not self.window:
            return seen
        return build(And, seen, build(Compare, columns, build(Sub, ends, number(self.window)), predicate="ge"))

    def work(self) -> int:
        keys = minimum(self.key.shape[-2], self.window) if self.window and not self.masked_band else self.key.shape[-2]
        return 2 * (self.query.shaped.count + self.y.shaped.count) * keys


@dialect.op("rotary")
class Rotary(TensorOp):
    """`x * cos + turned * sin`, where `turned` has `(-b, a)` for each pair `(a, b)` on the last axis of `x`.

    A pair has an element in each half of that axis, or is two neighbours if `interleaved`. `cos` and `sin` broadcast
    to the shape of `x`.
    """

    x = operand(tensor(FLOAT, min_rank=1))
    cos = operand(tensor(FLOAT))
    sin = operand(tensor(FLOAT))
    interleaved = attribute(bool, default=False)
    y = result(tensor())

    def infer(self) -> Type:
        shape = self.x.shape
        if len({each.element for each in self.operands}) > 1:
            raise self.error("expects operands of one element type")
        if broadcast_shapes(self, [each.shape for each in self.operands]) != shape:
            raise self.error(f"expects cosines and sines that broadcast to {list(shape)}")
        if not possibly(equal(shape[-1] % 2, 0)):
            raise self.error(f"cannot pair up {shape[-1]} elements")
        return self.x.type

    def requirements(self) -> Iterator[tuple[Condition | bool, str]]:
        yield from super().requirements()
        yield equal(self.x.shape[-1] % 2, 0), f"cannot pair up {self.x.shape[-1]} elements"

    def evaluate(self, x: Array, cos: Array, sin: Array) -> Array:
        x, half = widened(x), x.shape[-1] // 2
        pairs, axis = ((half, 2), -1) if self.interleaved else ((2, half), -2)
        a, b = np.moveaxis(x.reshape(*x.shape[:-1], *pairs), axis, 0)
        return as_result(self, x * widened(cos) + np.stack([-b, a], axis).reshape(x.shape) * widened(sin))

    def compute(self, k: KernelBuilder, at: Position, x: Reader, cos: Reader, sin: Reader) -> Lanes:
        *outer, index = at
        width = self.x.shape[-1]
        if self.interleaved:
            partner, is_first = index // 2 * 2 + 1 - index % 2, (k.from_index(index, I64) & 1) < 1
        else:
            partner, is_first = (index + width // 2) % width, k.from_index(index, I64) < width // 2
        other = x((*outer, partner))
        turned = k.select(is_first, -other, other) * sin(broadcast_position(at, self.sin.shape))
        return k.multiply_add(x(at), cos(broadcast_position(at, self.cos.shape)), turned)

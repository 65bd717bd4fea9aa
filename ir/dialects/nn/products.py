"""Matrix products."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.constraints import BOOL, FLOAT, INTEGER, NUMBER, tensor
from ir.core.fields import attribute, operand, operands, result
from ir.core.index import Position, broadcast_position
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp, broadcast_shapes
from ir.core.operation import Op, Value
from ir.core.types import Type
from ir.dialects.nn.base import accumulator_of, as_result, check_fits, constant, dialect, for_sums, widened
from ir.dialects.nn.elementwise import Add, Mul, Select, rounded_once
from ir.dialects.nn.movement import Transpose
from ir.dialects.nn.reductions import Softmax, softmax
from ir.support.lazy import Array, np


def product_element(op: Op, a: Value, b: Value, zero_point: int) -> Type:
    if accumulator_of(a.element) != accumulator_of(b.element):
        raise op.error(f"cannot multiply {a.element} by {b.element}")
    if zero_point and not INTEGER.accepts(a.element):
        raise op.error("takes a zero point for integers only")
    check_fits(op, "a zero point", zero_point, a.element)
    return accumulator_of(a.element)


@dialect.op("matmul")
class MatMul(TensorOp):
    """`(a - zero_point) @ b` on the last two axes; the others broadcast. Narrow integers accumulate to `i32`."""

    a = operand(tensor(NUMBER, min_rank=2))
    b = operand(tensor(NUMBER, min_rank=2))
    zero_point = attribute(int, default=0)
    y = result(tensor())

    def infer(self) -> Type:
        a, b = self.a.shape, self.b.shape
        if a[-1] != b[-2]:
            raise self.error(f"cannot multiply shapes {list(a)} and {list(b)}")
        shape = (*broadcast_shapes(self, [a[:-2], b[:-2]]), a[-2], b[-1])
        return self.a.shaped.with_shape(shape).with_element(product_element(self, self.a, self.b, self.zero_point))

    def evaluate(self, a: Array, b: Array) -> Array:
        a, b = (for_sums(as_result(self, x)) for x in (a, b))
        return as_result(self, np.matmul(a - self.zero_point if self.zero_point else a, b))

    def compute(self, k: KernelBuilder, at: Position, a: Reader, b: Reader) -> Lanes:
        element = self.y.element

        def term(inner: Position) -> Lanes:
            left = k.cast(a(broadcast_position((*at[:-1], *inner), self.a.shape)), element)
            right = k.cast(b(broadcast_position((*at[:-2], *inner, at[-1]), self.b.shape)), element)
            return (left - self.zero_point if self.zero_point else left) * right

        return k.reduce("add", element, self.a.shape[-1:], term)

    def work(self) -> int:
        return 2 * self.y.shaped.count * self.a.shape[-1]


@dialect.op("attention")
class Attention(TensorOp):
    """`softmax(scale * query @ transpose(key) + mask) @ value`, on the last two axes.

    `query` is `[..., L, D]`, `key` is `[..., S, D]` and `value` is `[..., S, E]`, with equal leading axes. `masks` is
    nothing, `mask`, or `mask` and the booleans `visible`; each broadcasts to `[..., L, S]`. Where `visible` is false,
    the score is the element of `mask` alone, so a hidden key may hold anything, even NaN.
    """

    query = operand(tensor(FLOAT, min_rank=2))
    key = operand(tensor(FLOAT, min_rank=2))
    value = operand(tensor(FLOAT, min_rank=2))
    masks = operands(tensor())
    scale = attribute(float, default=1.0)
    y = result(tensor())
    opt_in_fields = ("visible",)

    @property
    def mask(self) -> Value | None:
        return self.masks[0] if self.masks else None

    @property
    def visible(self) -> Value | None:
        return self.masks[1] if len(self.masks) > 1 else None

    def infer(self) -> Type:
        query, key, value = self.query.shape, self.key.shape, self.value.shape
        if query[:-2] != key[:-2] or query[-1] != key[-1] or key[:-1] != value[:-1]:
            raise self.error(f"cannot combine shapes {list(query)}, {list(key)} and {list(value)}")
        scores = (*query[:-1], key[-2])
        if broadcast_shapes(self, [*(mask.shape for mask in self.masks), scores]) != scores:
            raise self.error(f"expects a mask that broadcasts to {list(scores)}")
        if len({given.element for given in self.operands[:4]}) > 1:
            raise self.error("expects operands of one element type")
        if len(self.masks) > 2 or (self.visible and not BOOL.accepts(self.visible.element)):
            raise self.error("expects only one tensor of i1 after its mask")
        return self.query.shaped.with_shape((*query[:-1], value[-1]))

    def evaluate(
        self, query: Array, key: Array, value: Array, mask: Array | None = None, visible: Array | bool = True
    ) -> Array:
        scores = np.where(visible, for_sums(query) @ for_sums(key).swapaxes(-1, -2) * self.scale, 0)
        if mask is not None:
            # A large mask must swamp a score, as it does in the type that kernels add them in.
            scores = for_sums((scores + for_sums(mask)).astype(widened(mask).dtype))
        return as_result(self, softmax(scores, -1) @ for_sums(value))

    @property
    def scales(self) -> tuple[float, float]:
        """`scale` as a factor for the queries and one for their products, such that neither overflows early."""
        return (self.scale, 1) if abs(self.scale) <= 1 else (1, self.scale)

    def legalize(self, build: Builder) -> Value:
        def scaled(x: Value, factor: float) -> Value:
            return x if factor == 1 else build(Mul, x, constant(build, factor, x.element))

        def steps(query: Value, key: Value, value: Value, mask: Value | None = None) -> Value:
            last, (early, late) = len(key.shape) - 1, self.scales
            keys = build(Transpose, key, permutation=[*range(last - 1), last, last - 1])
            scores = scaled(build(MatMul, scaled(query, early), keys), late)
            if self.visible:
                scores = build(Select, self.visible, scores, constant(build, 0, scores.element))
            if mask:
                scores = build(Add, scores, mask)
            return build(MatMul, build(Softmax, scores, axis=last), value)

        return rounded_once(build, steps, *self.operands[:4])

    def work(self) -> int:
        return 2 * (self.query.shaped.count + self.y.shaped.count) * self.key.shape[-2]

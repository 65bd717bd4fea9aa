"""Matrix products."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.constraints import FLOAT, INTEGER, NUMBER, tensor
from ir.core.fields import attribute, operand, optional_operand, result
from ir.core.index import Position, broadcast_position
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp, broadcast_shapes
from ir.core.operation import Op, Value
from ir.core.types import Type
from ir.dialects.nn.base import accumulator_of, as_result, check_fits, constant, dialect, widened
from ir.dialects.nn.elementwise import Add, Mul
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
        a, b = (widened(as_result(self, x)) for x in (a, b))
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

    `query` is `[..., L, D]`, `key` is `[..., S, D]` and `value` is `[..., S, E]`, with equal leading axes. `mask`
    broadcasts to `[..., L, S]`.
    """

    query = operand(tensor(FLOAT, min_rank=2))
    key = operand(tensor(FLOAT, min_rank=2))
    value = operand(tensor(FLOAT, min_rank=2))
    mask = optional_operand(tensor(FLOAT))
    scale = attribute(float, default=1.0)
    y = result(tensor())

    def infer(self) -> Type:
        query, key, value = self.query.shape, self.key.shape, self.value.shape
        if query[:-2] != key[:-2] or query[-1] != key[-1] or key[:-1] != value[:-1]:
            raise self.error(f"cannot combine shapes {list(query)}, {list(key)} and {list(value)}")
        scores = (*query[:-1], key[-2])
        if self.mask and broadcast_shapes(self, [self.mask.shape, scores]) != scores:
            raise self.error(f"expects a mask that broadcasts to {list(scores)}")
        if len({given.element for given in self.operands}) > 1:
            raise self.error("expects operands of one element type")
        return self.query.shaped.with_shape((*query[:-1], value[-1]))

    def evaluate(self, query: Array, key: Array, value: Array, mask: Array | None = None) -> Array:
        scores = widened(query) @ widened(key).swapaxes(-1, -2) * self.scale
        return as_result(self, softmax(scores if mask is None else scores + widened(mask), -1) @ widened(value))

    def legalize(self, build: Builder) -> Value:
        last = len(self.key.shape) - 1
        keys = build(Transpose, self.key, permutation=[*range(last - 1), last, last - 1])
        scores = build(Mul, build(MatMul, self.query, keys), constant(build, self.scale, self.query.element))
        if self.mask:
            scores = build(Add, scores, self.mask)
        return build(MatMul, build(Softmax, scores, axis=last), self.value)

    def work(self) -> int:
        return 2 * (self.query.shaped.count + self.y.shaped.count) * self.key.shape[-2]

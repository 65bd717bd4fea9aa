"""Matrix products."""

from __future__ import annotations

from ir.core.constraints import INTEGER, NUMBER, tensor
from ir.core.fields import attribute, operand, result
from ir.core.index import Position, broadcast_position
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp, broadcast_shapes
from ir.core.operation import Op, Value
from ir.core.types import Type
from ir.dialects.nn.base import accumulator_of, as_result, check_fits, dialect, for_sums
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

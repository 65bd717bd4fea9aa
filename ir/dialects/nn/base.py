"""The `nn` dialect object, its constant, and checks that its ops share."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.codecs import ELEMENTS
from ir.core.constraints import tensor
from ir.core.dialect import Dialect
from ir.core.dtypes import to_dtype
from ir.core.elements import elements
from ir.core.facts import Trait
from ir.core.fields import attribute, result
from ir.core.kernel import TensorOp
from ir.core.operation import Op, Value
from ir.core.types import BF16, F16, F32, I32, IntegerType, TensorType, Type
from ir.support.lazy import Array, np

dialect = Dialect("nn", "Graph ops on tensors, with ONNX's meaning.")


@dialect.op("constant", traits=[Trait.CONSTANT])
class Constant(TensorOp):
    """A tensor that is known at compile time."""

    value = attribute(ELEMENTS)
    y = result(tensor())

    def infer(self) -> Type:
        return self.value.type

    def evaluate(self) -> Array:
        return self.value.array


def constant(build: Builder, value: Array | float, element: Type | None = None) -> Value:
    """Build an `nn.constant` from an array, or from a number and its element type."""
    return build(Constant, value=elements(np.asarray(value, to_dtype(element) if element else None)))


def _make_constant(build: Builder, value: Array, type: Type) -> Value | None:
    if not isinstance(type, TensorType):
        return None
    return build(Constant, value=elements(value), result_types=[type])


dialect.make_constant = _make_constant


def check_axis(op: Op, axis: int, rank: int) -> None:
    if not 0 <= axis < rank:
        raise op.error(f"axis {axis} is out of range for rank {rank}" + "; axes count from 0" * (axis < 0))


def check_fits(op: Op, what: str, number: float, element: Type) -> None:
    """NumPy and the kernels would each wrap or round a number that an integer type can't hold, and not alike."""
    if isinstance(element, IntegerType):
        least, greatest = element.bounds
        if not least <= number <= greatest or number % 1:
            raise op.error(f"expects {what} that fits {element}, got {number}")


def accumulator_of(element: Type) -> Type:
    """The element type of a matmul or a convolution: narrow integers accumulate to `i32`."""
    return I32 if isinstance(element, IntegerType) and element.width < 32 else element


def widened(x: Array) -> Array:
    """Half-precision floats compute in `f32`."""
    return x.astype(to_dtype(F32)) if x.dtype in (to_dtype(F16), to_dtype(BF16)) else x


def for_sums(x: Array) -> Array:
    """Floats as `f64`, in which the error of a long sum stays far below that of rounding its result."""
    x = widened(x)
    return x.astype(np.float64, copy=False) if x.dtype.kind == "f" else x


def combiner_of(kind: str) -> np.ufunc:
    """The NumPy function for "add", "mul", "max" or "min"."""
    return {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[kind]


def as_result(op: Op, value: Array) -> Array:
    return np.asarray(value).astype(to_dtype(op.result.element), copy=False)

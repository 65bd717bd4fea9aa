"""The rules for every dialect: an op's own `simplify`, and folding by its `evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.branches import Edge
from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.facts import Trait
from ir.core.kernel import Elementwise, Movement, TensorOp
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Region, Value, is_constant
from ir.core.sizing import names_used_by
from ir.core.types import HOST, MemRefType, ShapedType, TensorType
from ir.dialects import arith, func, mem, nn
from ir.interp import Interpreter
from ir.passes.canonicalize.blocks import is_widened_table
from ir.passes.canonicalize.matching import is_empty, is_splat
from ir.rewrite.rules import Miss, Rewrite, Rule, rule
from ir.support.errors import Error
from ir.support.lazy import np

_SMALL_BYTES = 1 << 18
"""A constant that repeats another is stored in full up to this size."""
_DEVICE_BYTES = 1 << 24
"""And up to this size where a back end may read it, since it would be filled and copied on every run."""
_MOST_BYTES = 1 << 28
"""Any other result may take this much, or else `_MOST_GROWTH` times what its operands store."""
_MOST_GROWTH = 8
_MOST_MOVES = 8
_MOST_ITERATIONS = 10_000


def _is_on_host(value: Value) -> bool:
    type = value.type
    return not isinstance(type, ShapedType) or (type.is_sized and type.device == HOST)


def _is_plain(value: Value) -> bool:
    type = value.type
    return not isinstance(type, ShapedType) or (type.is_static and type.device == HOST)


def on_host_only(inner: Rule) -> Rule:
    """`inner`, for ops whose tensors are sized and lie on the host, as the constants that it makes will."""

    def apply(op: Op, build: Builder) -> Rewrite:
        return inner.apply(op, build) if all(map(_is_on_host, op.operands + op.results)) else None

    return Rule(inner.name, inner.root, apply)


@rule
def simplify(op: Op, build: Builder) -> Rewrite:
    return op.simplify(build)


def _origin(value: Value) -> Value:
    """The value whose elements `value` moves about or repeats."""
    for _ in range(_MOST_MOVES):
        if not isinstance(value.producer, Movement) or names_used_by(value.producer):
            break
        value = value.producer.operands[0]
    return value


def _is_known(value: Value) -> bool:
    return _is_plain(value) and (is_constant(_origin(value)) or is_empty(value))


def _known(value: Value) -> Any:
    if is_empty(value):
        return np.zeros(value.shape, to_dtype(value.element))
    op = value.producer
    return op.evaluate(_known(op.operands[0])) if isinstance(op, Movement) else value.constant


def _bytes(values: Sequence[Value]) -> int:
    return sum(value.type.byte_size for value in values if isinstance(value.type, ShapedType))


def _stored_bytes(values: Sequence[Value]) -> int:
    arrays = (_known(_origin(value)) for value in values if not is_empty(value))
    return sum(0 if is_splat(array) else array.nbytes for array in arrays if isinstance(array, np.ndarray))


def _is_weights(value: Value) -> bool:
    """A product packs its weights when it is compiled, if they are a constant."""
    is_matrix = len(value.shape) == 2
    return any(isinstance(user, nn.Conv) or (isinstance(user, nn.MatMul) and is_matrix) for user in value.users)


def _is_read_as_codes(op: nn.DequantizeBlocks) -> bool:
    def reads_codes(user: Op) -> bool:
        if isinstance(user, nn.Gather):
            return user.axis < len(op.y.shape) - 1
        products = (each for result in user.results for each in result.users if isinstance(each, nn.MatMul))
        return any(nn.DequantizeBlocks.behind(product.b) is op for product in products)

    return any(map(reads_codes, op.y.users))


@rule
def fold(op: Op, build: Builder) -> Rewrite:
    if isinstance(op, nn.DequantizeBlocks) and _is_read_as_codes(op):
        return Miss("kernels widen its codes as they read them")
    if is_widened_table(op):
        return Miss("a gather widens only the rows that it picks")
    return _folded(op, build, _SMALL_BYTES)


@rule
def fold_for_devices(op: Movement, build: Builder) -> Rewrite:
    return _folded(op, build, _DEVICE_BYTES)


def _folded(op: Op, build: Builder, repeated_bytes: int) -> Rewrite:
    makes_nothing = isinstance(op, TensorOp) and all(map(is_empty, op.results))
    is_computed = op.operands or isinstance(op, nn.Sizes | nn.Iota)
    if not is_computed or not (makes_nothing or all(map(_is_known, op.operands))):
        return None
    if names_used_by(op):
        return None
    dialect = nn.dialect if isinstance(op, TensorOp | mem.View) else op.dialect
    make_constant = dialect and dialect.make_constant
    if not make_constant or op.regions or Trait.PURE not in op.traits or not op.defines("evaluate"):
        return None
    if not all(_is_plain(value) and not isinstance(value.type, MemRefType) for value in op.operands + op.results):
        return None
    try:
        with np.errstate(all="ignore"):
            outcome = list(map(_known, op.results)) if makes_nothing else _evaluated(op, repeated_bytes)
    except Error as failure:
        return Miss(f"it fails, if it ever runs: {failure}")
    if isinstance(outcome, Miss):
        return outcome
    values = [make_constant(build, value, result.type) for value, result in zip(outcome, op.results, strict=True)]
    return None if None in values else [value for value in values if value]


def _evaluated(op: Op, repeated_bytes: int) -> Sequence[Any] | Miss:
    stored, size = _stored_bytes(op.operands), _bytes(op.results)
    if isinstance(op, Elementwise | Movement) and not stored:
        corners = [np.asarray(_known(_origin(operand)).flat[0]) for operand in op.operands]
        return [np.broadcast_to(op.evaluate(*corners) if isinstance(op, Elementwise) else corners[0], op.result.shape)]
    if isinstance(op, Movement) and size > max(stored, repeated_bytes) and not _is_weights(op.result):
        return Miss("it repeats a constant, which kernels read in place")
    if max(size, _bytes(op.operands)) > max(_MOST_GROWTH * stored, _MOST_BYTES):
        return Miss("it takes much more memory than its operands do")
    outcome = op.evaluate(*map(_known, op.operands))
    if len(op.results) > 1:
        return list(outcome)
    if isinstance(op, TensorOp) and op.operands and not stored:
        # Splats that are padded or joined often make another.
        bits = np.asarray(outcome).view(f"u{outcome.itemsize}")
        if bits.min() == bits.max():
            return [np.broadcast_to(outcome.flat[0], outcome.shape)]
    return [outcome]


class _BoundedInterpreter(Interpreter):
    iterations = 0

    def run_block(self, block: Block, arguments: Sequence[Any]) -> list[Edge]:
        self.iterations += 1
        if self.iterations > _MOST_ITERATIONS:
            raise Error("it runs for too long")
        return super().run_block(block, arguments)


@rule
def fold_regions(op: Op, build: Builder) -> Rewrite:
    """A loop or a branch that reads only constants, such as a recurrent layer on a constant input."""
    if Trait.RECURSIVE not in op.traits or not any(isinstance(result.type, TensorType) for result in op.results):
        return None
    inside = dict.fromkeys(op.walk())
    read = {value: None for inner in inside for value in inner.operands}
    outside = [value for value in read if value.block and value.block.parent_op not in inside]
    made = [value for inner in inside for value in inner.results]
    if not all(map(_is_known, outside)) or not op.is_pure or not all(map(_is_plain, made)):
        return None
    if any(map(names_used_by, inside)):
        return None
    if _bytes([*outside, *made]) > _MOST_BYTES or any(isinstance(value.type, MemRefType) for value in made):
        return None
    block = Block(value.type for value in outside)
    copy = block.append(op.clone(dict(zip(outside, block.arguments, strict=True))))
    block.append(func.Return(copy.results))
    try:
        with np.errstate(all="ignore"):
            outcome = _BoundedInterpreter(ModuleOp.empty()).run_region(Region([block]), list(map(_known, outside)))
    except Error as failure:
        return Miss(f"it cannot be run now: {failure}")
    return [
        nn.constant(build, value) if isinstance(result.type, TensorType) else arith.constant(build, value, result.type)
        for value, result in zip(outcome, op.results, strict=True)
    ]

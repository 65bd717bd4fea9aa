"""The rules for every dialect: an op's own `simplify`, and folding by its `evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.facts import Trait
from ir.core.kernel import Elementwise, Movement, TensorOp
from ir.core.operation import Op, Value, is_constant
from ir.core.types import HOST, MemRefType, ShapedType, TensorType
from ir.passes.canonicalize.matching import is_splat
from ir.rewrite.rules import Miss, Rewrite, Rule, rule
from ir.support.errors import Error
from ir.support.lazy import np

_FREE_ELEMENTS = 1 << 16
"""A folded result may have this many elements, or else no more than its operands store."""


def _is_plain(value: Value) -> bool:
    type = value.type
    return not isinstance(type, ShapedType) or (type.is_static and type.device == HOST)


def on_host_only(inner: Rule) -> Rule:
    """`inner`, for ops whose tensors have known shapes and lie on the host, as the constants that it makes will."""

    def apply(op: Op, build: Builder) -> Rewrite:
        return inner.apply(op, build) if all(map(_is_plain, op.operands + op.results)) else None

    return Rule(inner.name, inner.root, apply)


def _is_empty(value: Value) -> bool:
    return isinstance(value.type, TensorType) and 0 in value.type.shape


@rule
def simplify(op: Op, build: Builder) -> Rewrite:
    return op.simplify(build)


@rule
def fold(op: Op, build: Builder) -> Rewrite:
    if not all(is_constant(operand) or _is_empty(operand) for operand in op.operands) and not (
        isinstance(op, TensorOp) and all(map(_is_empty, op.results))
    ):
        return None
    make_constant = op.dialect and op.dialect.make_constant
    if not make_constant or op.regions or not op.operands or Trait.PURE not in op.traits or not op.defines("evaluate"):
        return None
    if not all(_is_plain(value) and not isinstance(value.type, MemRefType) for value in op.operands + op.results):
        return None
    try:
        with np.errstate(all="ignore"):
            outcome = _evaluated(op)
    except Error as failure:
        return Miss(f"it fails, if it ever runs: {failure}")
    if isinstance(outcome, Miss):
        return outcome
    values = [make_constant(build, value, result.type) for value, result in zip(outcome, op.results, strict=True)]
    return None if None in values else [value for value in values if value]


def _zeros(value: Value) -> Any:
    return np.zeros(value.shape, to_dtype(value.element))


def _evaluated(op: Op) -> Sequence[Any] | Miss:
    if all(map(_is_empty, op.results)):
        return [_zeros(result) for result in op.results]
    operands: list[Any] = [_zeros(operand) if _is_empty(operand) else operand.constant for operand in op.operands]
    arrays = [each for each in operands if isinstance(each, np.ndarray)]
    if isinstance(op, Elementwise | Movement) and all(map(is_splat, arrays)):
        corners = [np.asarray(array.flat[0]) for array in arrays]
        return [np.broadcast_to(op.evaluate(*corners) if isinstance(op, Elementwise) else corners[0], op.result.shape)]
    size = sum(result.type.count for result in op.results if isinstance(result.type, ShapedType))
    stored = sum(1 if is_splat(array) else array.size for array in arrays)
    if max([size, *(array.size for array in arrays)]) > max(stored, _FREE_ELEMENTS):
        return Miss("its result is much larger than its operands")
    outcome = op.evaluate(*operands)
    return [outcome] if len(op.results) == 1 else list(outcome)


RULES = (simplify, fold)

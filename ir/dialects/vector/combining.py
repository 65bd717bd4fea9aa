"""Reductions, and sums of products."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from ir.core import codecs
from ir.core.attributes import AffineMapAttr
from ir.core.builder import Builder
from ir.core.constraints import VECTOR
from ir.core.dtypes import to_dtype
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, optional_operand, result
from ir.core.operation import Op, Value
from ir.core.types import FloatType, Type, VectorType, element_of
from ir.dialects import arith
from ir.dialects.arith.base import FASTMATH, Family, as_value, integers
from ir.dialects.math import multiply_add
from ir.dialects.vector.lanes import Broadcast, Extract, Fma, ShapeCast, Shuffle, dialect, keyword, shape_of
from ir.support.lazy import Array, np

_INTEGER_UFUNCS = {
    "add": "add", "mul": "multiply", "minui": "minimum", "minsi": "minimum", "maxui": "maximum",
    "maxsi": "maximum", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
_INTEGER_OPS: dict[str, type[Family]] = {
    "add": arith.AddI, "mul": arith.MulI, "minui": arith.MinUI, "minsi": arith.MinSI, "maxui": arith.MaxUI,
    "maxsi": arith.MaxSI, "and": arith.AndI, "or": arith.OrI, "xor": arith.XOrI,
}  # fmt: skip
_FLOAT_OPS: dict[str, type[Family]] = {
    "add": arith.AddF, "mul": arith.MulF, "minnumf": arith.MinNumF, "maxnumf": arith.MaxNumF,
    "minimumf": arith.MinimumF, "maximumf": arith.MaximumF,
}  # fmt: skip
_KIND = keyword("kind", _INTEGER_OPS | _FLOAT_OPS)
_ITERATOR = keyword("iterator_type", ("parallel", "reduction"))
_MAX_TERMS = 1 << 20
"""Of one op, each of which takes memory or code."""


def _require_kind(op: Op, kind: str, element: Type) -> None:
    if kind not in (_FLOAT_OPS if isinstance(element, FloatType) else _INTEGER_OPS):
        raise op.error(f"unsupported reduction type '{element}' for kind '{kind}'")


def _reduced(kind: str, terms: Array, type: Type) -> Any:
    """Along the first axis, in order."""
    if isinstance(element_of(type), FloatType):
        return as_value(functools.reduce(_FLOAT_OPS[kind].compute, terms), type)
    return as_value(getattr(np, _INTEGER_UFUNCS[kind]).reduce(integers(terms, kind.endswith("ui"))), type)


@dialect.op("reduction", syntax="reduction", traits=[Trait.PURE])
class Reduction(Op):
    """Combine `acc` and the lanes into one value. Floats go in order, unless `fastmath` has `reassoc`."""

    vector = operand(VECTOR)
    acc = optional_operand()
    kind = attribute(_KIND)
    fastmath = attribute(FASTMATH, default=())
    output = result()

    def infer(self) -> Type:
        type = self.vector.shaped
        if type.rank > 1:
            raise self.error(f"unsupported reduction rank: {type.rank}")
        _require_kind(self, self.kind, type.element)
        if self.acc is not None and self.acc.type != type.element:
            raise self.error(f"expected an accumulator of type '{type.element}', but got '{self.acc.type}'")
        return type.element

    def evaluate(self, vector: Array, *acc: Any) -> Any:
        return _reduced(self.kind, np.array([*acc, *vector.flat], vector.dtype), self.results[0].type)


class Accumulation(Op):
    """Combines terms into an accumulator, one step after another. A term is a product of lanes of the factors."""

    traits = frozenset([Trait.PURE])

    kind = attribute(_KIND, default="add")

    def grid(self) -> tuple[Sequence[int], Sequence[Sequence[int]], Sequence[int]]:
        """The sizes of the loops; the loop along each axis of each factor; and those of the result."""
        raise NotImplementedError

    def _lanes(self) -> list[Array]:
        """For each factor, its lane in each step (a row) for each lane of the result (a column)."""
        sizes, factors, kept = self.grid()
        if math.prod(sizes) > _MAX_TERMS:
            raise self.error(f"cannot run with more than {_MAX_TERMS} terms")
        order = [*(loop for loop in range(len(sizes)) if loop not in kept), *kept]
        counters = dict(zip(order, np.indices([sizes[loop] for loop in order]), strict=True))
        tables = []
        for loops in factors:
            table = np.zeros([sizes[loop] for loop in order], np.int64)
            for loop in loops:
                table = table * sizes[loop] + counters[loop]
            tables.append(table.reshape(-1, math.prod(sizes[loop] for loop in kept)))
        return tables

    def evaluate(self, *operands: Any) -> Any:
        tables, type = self._lanes(), self.result.type
        dtype, is_float = to_dtype(element_of(type)), isinstance(element_of(type), FloatType)
        factors = [np.ravel(factor)[table] for factor, table in zip(operands, tables, strict=False)]
        factors = [(factor if is_float else integers(factor, unsigned=False)).astype(dtype) for factor in factors]
        acc = [np.ravel(value).astype(dtype) for value in operands[len(tables) :]]
        if is_float and acc and len(factors) == 2 and self.kind == "add":
            total = acc[0]
            for lhs, rhs in zip(*factors, strict=True):
                total = multiply_add(lhs, rhs, total)
        else:
            terms = np.array([*acc, *functools.reduce(np.multiply, factors)], dtype)
            total = _reduced(self.kind, terms, VectorType(terms.shape[1:], element_of(type)))
        return as_value(total.reshape(shape_of(type)), type)

    def lower(self, build: Builder) -> Value:
        tables, type = self._lanes(), self.result.type
        element = element_of(type)
        ops = _FLOAT_OPS if isinstance(element, FloatType) else _INTEGER_OPS
        flat = [_flat(build, value, element) for value in self.operands]
        total = flat[-1] if len(flat) > len(tables) else None
        for rows in zip(*tables, strict=True):
            term = [build(Shuffle, each, each, mask=row.tolist()) for each, row in zip(flat, rows, strict=False)]
            if total and len(term) == 2 and ops[self.kind] is arith.AddF:
                total = build(Fma, *term, total)
            else:
                product = build(ops["mul"], *term) if len(term) == 2 else term[0]
                total = build(ops[self.kind], total, product) if total else product
        if isinstance(type, VectorType):
            return build(ShapeCast, total, result_types=[type])
        return build(Extract, total, (), static_position=(0,))


def _flat(build: Builder, value: Value, element: Type) -> Value:
    """As a 1-D vector of `element`."""
    type = VectorType((math.prod(shape_of(value.type)),), value.element)
    flat = build(ShapeCast if isinstance(value.type, VectorType) else Broadcast, value, result_types=[type])
    if value.element == element:
        return flat
    widen = arith.ExtF if isinstance(element, FloatType) else arith.ExtSI
    return build(widen, flat, result_types=[type.with_element(element)])


@dialect.op("multi_reduction", syntax="multi_reduction")
class MultiReduction(Accumulation):
    """Combine `acc` and the lanes along the axes `reduction_dims`, in order."""

    source = operand(VECTOR)
    acc = operand()
    kind = attribute(_KIND)
    reduction_dims = attribute(codecs.dense_array())
    output = result()

    def grid(self) -> tuple[Sequence[int], Sequence[Sequence[int]], Sequence[int]]:
        axes = range(len(self.source.shape))
        return self.source.shape, [axes], [axis for axis in axes if axis not in self.reduction_dims]

    def infer(self) -> Type:
        sizes, _, kept = self.grid()
        if (shape_of(self.acc.type), self.acc.element) != (tuple(sizes[axis] for axis in kept), self.source.element):
            reduced = f"'{self.source.type}' along {list(self.reduction_dims)}"
            raise self.error(f"cannot reduce {reduced} into '{self.acc.type}'")
        return self.acc.type

    def _lanes(self) -> list[Array]:
        # MLIR accepts any kind here, and fails only as it lowers the op.
        _require_kind(self, self.kind, self.source.element)
        return super()._lanes()


@dialect.op("outerproduct", syntax="outer_product")
class OuterProduct(Accumulation):
    """Each lane of `lhs` times `rhs`, which is a vector or a scalar, combined with `acc` if there is one."""

    lhs = operand(VECTOR)
    rhs = operand()
    acc = optional_operand(VECTOR)
    output = result(VECTOR)

    def grid(self) -> tuple[Sequence[int], Sequence[Sequence[int]], Sequence[int]]:
        loops = range(len(self.output.shape))
        return self.output.shape, [loops[:1], loops[1:]], loops

    def infer(self) -> Type:
        lhs, rhs = self.lhs.type, self.rhs.type
        assert isinstance(lhs, VectorType)
        if lhs.rank != 1 or (isinstance(rhs, VectorType) and rhs.rank != 1) or element_of(rhs) != lhs.element:
            raise self.error(f"expected 1-D vectors, or one and a scalar, of one type, but got '{lhs}' and '{rhs}'")
        _require_kind(self, self.kind, lhs.element)
        scalable = lhs.scalable + (1,) * (isinstance(rhs, VectorType) and bool(rhs.scalable))
        type = VectorType(lhs.shape + shape_of(rhs), lhs.element, scalable)
        if self.acc is not None and self.acc.type != type:
            raise self.error(f"expected an accumulator of type '{type}', but got '{self.acc.type}'")
        return type


@dialect.op("contract", syntax="contract")
class Contract(Accumulation):
    """Combine `acc` and the products of lanes along the `reduction` loops. Narrower factors are widened first."""

    lhs = operand(VECTOR)
    rhs = operand(VECTOR)
    acc = operand()
    indexing_maps = attribute(codecs.list_of(codecs.raw(AffineMapAttr, "an affine map"), "a list of affine maps"))
    iterator_types = attribute(codecs.list_of(_ITERATOR, 'a list of "parallel" and "reduction"'))
    output = result()

    def grid(self) -> tuple[Sequence[int], Sequence[Sequence[int]], Sequence[int]]:
        names = {f"d{loop}": loop for loop in range(len(self.iterator_types))}
        if len(self.indexing_maps) != 3:
            raise self.error("expected an indexing map for each of its three operands")
        sizes: dict[int, int] = {}
        for value, picks in zip(self.operands, self.indexing_maps, strict=True):
            shape, distinct = shape_of(value.type), names.keys() & picks.results
            if picks.dimensions != len(names) or not len(shape) == len(picks.results) == len(distinct):
                raise self.error(f"expected {picks} to pick one of {len(names)} loops for each axis of '{value.type}'")
            for name, size in zip(picks.results, shape, strict=True):
                if (known := sizes.setdefault(names[name], size)) != size:
                    raise self.error(f"has the sizes {known} and {size} along the loop {name}")
        *factors, kept = ([names[name] for name in picks.results] for picks in self.indexing_maps)
        return [sizes.get(loop, 1) for loop in names.values()], factors, kept

    def infer(self) -> Type:
        kept = self.grid()[2]
        if any(self.iterator_types[loop] == "reduction" for loop in kept):
            raise self.error("cannot index its accumulator with a reduction loop")
        _require_kind(self, self.kind, self.acc.element)
        return self.acc.type

    def _lanes(self) -> list[Array]:
        total = self.acc.element
        for factor in (self.lhs.element, self.rhs.element):
            if factor != total and (type(factor) is not type(total) or factor.byte_size >= total.byte_size):
                raise self.error(f"cannot run: '{factor}' does not widen to '{total}'")
        return super()._lanes()

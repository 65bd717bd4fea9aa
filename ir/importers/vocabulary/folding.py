"""Builds `nn` ops on sized tensors, and folds those that compute shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.kernel import TensorOp
from ir.core.operation import Block, Op, Value, is_constant
from ir.core.sizes import Dimension, Size, names_in
from ir.core.sizing import names_used_by
from ir.core.types import F32, F64, I1, I32, I64, Type
from ir.dialects import nn
from ir.importers.dimensions import check_shape
from ir.importers.vocabulary.definitions import SizeDefiner
from ir.importers.vocabulary.formulas import formulas_of, is_number
from ir.support.errors import Error
from ir.support.lazy import Array

_FOLDED_ELEMENTS = 64
"""Results up to this size are folded at once. Larger ones wait for `canonicalize`, or for `Tensor.static`."""


def are_sizes(formulas: Array) -> bool:
    return all(is_number(each) or isinstance(each, Size) for each in formulas.flat)


class FoldingBuilder(SizeDefiner):
    def __init__(self, block: Block, dimensions: Sequence[Dimension] = ()) -> None:
        super().__init__(block, dimensions)
        self.formulas: dict[Value, Array] = {}
        """For the small tensors that are not constants, but follow at least in part from shapes."""

    def build_constant(self, array: Array, element: Type | None = None) -> Value:
        """`array` may hold sizes."""
        if array.dtype != object or not names_in(*array.flat):
            return nn.constant(self.build, array.astype(to_dtype(element)) if element else array)
        value = self.build(nn.Sizes, values=[size if isinstance(size, Size) else int(size) for size in array.flat])
        value = value if array.ndim == 1 else self.build(nn.Reshape, value, shape=array.shape)
        if element in (I1, I32):
            value = self.build(nn.Cast, value, to=element)
        self.formulas[value] = array
        return value if element in (None, value.element) else self.build_op(nn.Cast, [[value]], {"to": element})

    def build_full(self, shape: Sequence[int], number: Array | float, element: Type) -> Value:
        check_shape(shape, "its result")
        array = np.asarray(number).astype(to_dtype(element))
        if not names_in(*shape):
            return self.build_constant(np.broadcast_to(array, shape))
        op = self.build.op(nn.Broadcast, self.build_constant(array), shape=shape)
        self._check_requirements(op)
        return op.result

    def build_op(self, kind: type[Op], groups: Sequence[Sequence[Value]], attributes: Mapping[str, Any]) -> Value:
        """`groups` has the values of each operand field."""
        operands = [value for group in groups for value in group]
        if len(operands) > 1 and not all(value.shaped.is_static for value in operands):
            agreed = iter(self.agreeing(kind, operands, attributes))
            groups = [[next(agreed) for _ in group] for group in groups]
        op = self.build.op(kind, *groups, **attributes)
        result, has_names = op.result.shaped, bool((self.dimensions or self.defined) and names_used_by(op))
        check_shape(result.shape, "its result")
        if has_names:
            self._check_requirements(op)
        if result.count == 0:
            op.erase()
            return self.build_full(result.shape, 0, result.element)
        # A dequantised weight stays as it is, for a product that can use its integers.
        if has_names or result.count > _FOLDED_ELEMENTS or kind in (nn.Dequantize, nn.DequantizeBlocks):
            return op.result
        try:
            folded = self._folded(op)
        except Error:
            return op.result  # An index out of range, say, is an error only if this op runs.
        if folded is None:
            return op.result
        op.erase()
        return folded

    def _check_requirements(self, op: Op) -> None:
        """The checks go ahead of the op."""
        for condition, fault in op.requirements() if isinstance(op, TensorOp) else ():
            self.require(condition, fault)
        self.build.insert(op.detach())

    def _folded(self, op: Op) -> Value | None:
        if all(map(is_constant, op.operands)):
            return self.build_constant(np.asarray(op.evaluate(*(operand.constant for operand in op.operands))))
        is_list = isinstance(op, nn.Concat) and len(op.result.shape) == 1
        if not (is_list or any(operand in self.formulas for operand in op.operands)):
            return None
        if any(operand.shaped.count > _FOLDED_ELEMENTS for operand in op.operands):
            return None
        found = formulas_of(op, list(map(self._formulas, op.operands)), self)
        if found is not None and are_sizes(found):
            return self.build_constant(found, op.result.element)
        if found is not None and any(each is not None for each in found.flat):
            self.formulas[op.result] = found
        return None

    def _formulas(self, value: Value) -> Array:
        if value.constant is not None and value.element in (I1, I32, I64, F32, F64):
            return np.asarray(value.constant).astype(object)
        return self.formulas.get(value, np.full(value.shape, None))

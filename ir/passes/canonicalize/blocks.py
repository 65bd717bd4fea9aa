"""Keeps weights that are quantised, or in half precision, from becoming wider before they must."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.operation import Op, Value, is_constant
from ir.dialects import nn
from ir.passes.canonicalize.matching import rebuilt, reshaped
from ir.rewrite.rules import Rewrite, rule

_SMALL_TABLE = 1 << 16
"""In bytes."""


@rule
def gather_codes(op: nn.Gather, build: Builder) -> Rewrite:
    """Only the rows that are picked are dequantised."""
    table = op.x.producer
    if not isinstance(table, nn.DequantizeBlocks) or op.axis == len(op.x.shape) - 1:
        return None
    return rebuilt(build, table, *(rebuilt(build, op, part, op.indices) for part in table.operands))


def is_widened_table(op: Op | None) -> bool:
    """Whether it makes a large constant wider, although a gather could pick from the narrow one."""
    if not isinstance(op, nn.Cast | nn.Dequantize) or not all(map(is_constant, op.operands)):
        return False
    if op.x.shape != op.y.shape or op.y.shaped.byte_size <= max(_SMALL_TABLE, op.x.shaped.byte_size):
        return False
    return any(isinstance(user, nn.Gather) and user.x is op.y for user in op.y.users)


@rule
def gather_before_widening(op: nn.Gather, build: Builder) -> Rewrite:
    table = op.x.producer
    if table is None or not is_widened_table(table):
        return None

    def picked(value: Value) -> Value:
        shape = (1,) * (len(op.x.shape) - len(value.shape)) + value.shape
        if shape[op.axis] == op.x.shape[op.axis]:
            return rebuilt(build, op, reshaped(build, value, shape), op.indices)
        return reshaped(build, value, (*shape[: op.axis], *[1] * len(op.indices.shape), *shape[op.axis + 1 :]))

    return rebuilt(build, table, *map(picked, table.operands))

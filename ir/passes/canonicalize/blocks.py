"""Keeps weights that are quantised in blocks from becoming floats before they must."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.dialects import nn
from ir.passes.canonicalize.matching import rebuilt
from ir.rewrite.rules import Rewrite, rule


@rule
def gather_codes(op: nn.Gather, build: Builder) -> Rewrite:
    """Only the rows that are picked are dequantised."""
    table = op.x.producer
    if not isinstance(table, nn.DequantizeBlocks) or op.axis == len(op.x.shape) - 1:
        return None
    return rebuilt(build, table, *(rebuilt(build, op, part, op.indices) for part in table.operands))

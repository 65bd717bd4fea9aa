"""Holds a table once where a gather picks its rows and a product multiplies by it, as with tied embeddings."""

from __future__ import annotations

from functools import partial
from typing import Any

from ir.core.builder import Builder
from ir.core.operation import Block, Value
from ir.core.types import Type
from ir.dialects import nn
from ir.kernels.fusion.body import constant_of
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Generators
from ir.passes.fuse.seals import seal_of
from ir.support.lazy import Array, np

_LEAST_BYTES = 1 << 16
"""A packed row is scattered and slower to gather, which a smaller table isn't worth."""


def share_tables(block: Block, generators: Generators[Any]) -> None:
    """Have gathers read the copies that the block's products have packed."""
    groups = [op for op in block if isinstance(op, nn.Fused)]
    packings = [op for group in groups for op in group.find_all(nn.Unpack)]
    for group in groups:
        for gather in group.find_all(nn.Gather):
            table = constant_of(gather.x)
            if table is None or table.nbytes < _LEAST_BYTES:
                continue
            for packing in packings:
                if (packed := constant_of(packing.packed)) is not None and _holds(packing, packed, table):
                    restore = partial(_unpacked, packing, gather.x.element)
                    Draft(group, generators.alignment).replace_operand(gather, 0, packed, restore)
                    group.seal = seal_of(group, generators)
                    break


def _holds(packing: nn.Unpack, packed: Array, table: Array) -> bool:
    """A product may have packed it in a narrower type."""
    if packing.shape != table.shape or packed.itemsize > table.itemsize or packed.flat[0] != table.flat[0]:
        return False
    unpacked = np.ascontiguousarray(packing.evaluate(packed), table.dtype)
    return np.array_equal(unpacked.view(np.uint8), np.ascontiguousarray(table).view(np.uint8))


def _unpacked(packing: nn.Unpack, element: Type, build: Builder, packed: Value) -> Value:
    value = build.insert(packing.clone({packing.packed: packed})).result
    return value if value.element == element else build(nn.Cast, value, to=element)

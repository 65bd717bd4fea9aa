"""Rewrites that come before grouping: after them, every tensor op of a block has a kernel generator."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.kernel import Movement, TensorOp
from ir.core.operation import Block, Op, Value
from ir.core.types import TensorType
from ir.dialects import mem, nn
from ir.kernels.fusion.body import is_cheap
from ir.kernels.fusion.generator import Generators
from ir.kernels.fusion.grouping import MOST_PARTS, is_interleaved
from ir.rewrite.rules import Rule, apply_rules, erase_dead
from ir.support.lazy import np
from ir.support.location import fuse_locations


def prepare(block: Block, generators: Generators[Any]) -> None:
    apply_rules(block, [Rule("legalize", Op, partial(_expand, generators)), *generators.rewrites])
    for attention in [op for op in block if isinstance(op, nn.Attention)]:
        _merge_projections(attention)
    for op in [op for op in block if isinstance(op, Movement | nn.Concat)]:
        mem.realign(op.result, Builder.after(op))
    # Those in loops and branches too, while their feeders in this block are still ops.
    for anchor in [inner for op in block for inner in op.walk() if _may_be_anchor(inner)]:
        for generator in generators.for_anchor(anchor)[:1]:
            _own_feeders(anchor, generator.feeders(anchor))


def _may_be_anchor(op: Op) -> bool:
    if not isinstance(op, TensorOp) or not op.operands or is_cheap(op) or isinstance(op.parent_op, nn.Fused):
        return False
    return all(isinstance(value.type, TensorType) and value.type.is_sized for value in (*op.operands, *op.results))


def _own_feeders(anchor: Op, feeders: Sequence[Op]) -> None:
    """Unless it has them to itself, copy them to just before the anchor."""
    if all(op.result.has_one_use and op.parent is anchor.parent for op in feeders):
        return
    copies: dict[Value, Value] = {}
    for op in feeders:
        Builder.before(anchor).insert(op.clone(copies))
    anchor.set_operands([copies.get(value, value) for value in anchor.operands])
    erase_dead(feeders)


def _expand(generators: Generators[Any], op: Op, build: Builder) -> Value | list[Value] | None:
    if not isinstance(op, TensorOp) or Trait.CONSTANT in op.traits:
        return None
    for value in (*op.operands, *op.results):
        if isinstance(value.type, TensorType) and not value.type.is_sized:
            raise op.error(
                f"cannot be compiled for {value.type}: every dimension must be known or named; give the shapes"
            )
    if all(result.shaped.count == 0 and result.shaped.is_static for result in op.results):
        return [nn.constant(build, np.zeros(result.shape), result.element) for result in op.results]
    if isinstance(op, nn.Concat) and len(op.parts) > MOST_PARTS and is_interleaved(op):
        chunks = (op.parts[start : start + MOST_PARTS] for start in range(0, len(op.parts), MOST_PARTS))
        return build(nn.Concat, [build(nn.Concat, chunk, axis=op.axis) for chunk in chunks], axis=op.axis)
    if generators.for_anchor(op):
        return None
    replacement = op.legalize(build)
    if replacement is None:
        raise op.error("cannot be compiled: it defines none of `element`, `compute`, `generate` and `legalize`")
    return replacement if isinstance(replacement, Value) else list(replacement)


def _projection(value: Value) -> tuple[Value, nn.MatMul, Value | None] | None:
    """The result, the product and the bias of the linear layer that `value` is a view of, or its newest part."""
    while isinstance(op := value.producer, Movement | nn.Rotary | nn.Append | nn.Update):
        value = op.part if isinstance(op, nn.Append | nn.Update) else op.operands[0]
    product, bias = value.producer, None
    if isinstance(product, nn.Add):
        sums, bias = sorted(product.operands, key=lambda operand: operand.constant is not None)
        if bias.constant is None or bias.shape != value.shape[-1:] or sums.type != value.type or not sums.has_one_use:
            return None
        product = sums.producer
    if isinstance(product, nn.MatMul) and len(product.b.shape) == 2 and product.b.constant is not None:
        return value, product, bias
    return None


def _merge_projections(attention: nn.Attention) -> None:
    """Make one wide product of those that give the queries, keys and values from the same tensor."""
    by_input: dict[Value, dict[Value, tuple[nn.MatMul, Value | None]]] = {}
    for value, product, bias in filter(None, map(_projection, attention.operands[:3])):
        if product.parent is attention.parent and not product.zero_point:
            by_input.setdefault(product.a, {})[value] = (product, bias)
    for source, layers in by_input.items():
        if len(layers) < 2 or attention.parent is None:
            continue
        products = [product for product, _ in layers.values()]
        first: Op = products[0]
        while first.previous is not None and first.previous is not source.producer:
            first = first.previous
        build = Builder(attention.parent, first, fuse_locations(product.location for product in products))
        weights = np.concatenate([np.asarray(product.b.constant) for product in products], axis=1)
        merged = build(nn.MatMul, source, nn.constant(build, weights))
        if any(bias for _, bias in layers.values()):
            biases = [
                np.asarray(bias.constant) if bias else np.zeros(value.shape[-1]) for value, (_, bias) in layers.items()
            ]
            merged = build(nn.Add, merged, nn.constant(build, np.concatenate(biases), merged.element))
        starts = itertools.accumulate((value.shape[-1] for value in layers), initial=0)
        for value, start in zip(layers, starts, strict=False):
            leading = len(value.shape) - 1
            part = build(nn.Slice, merged, starts=[0] * leading + [start], sizes=value.shape, steps=[1] * (leading + 1))
            value.replace_with(part)
        erase_dead(value.producer for value in layers if value.producer)

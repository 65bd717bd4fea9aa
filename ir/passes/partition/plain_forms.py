"""Opens fused ops for a back end that has patterns only for their parts, or for attention in its plainest form."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.dialects.nn.elementwise import rounded_once
from ir.passes.canonicalize.attention import with_zero_rows
from ir.passes.canonicalize.matching import broadcast, filled, rebuilt, reshaped
from ir.rewrite.rules import Rewrite, Rule, expand, rule
from ir.target.claims import Claims


def plain_forms(claims: Claims, ops: Sequence[Op], has_precision: bool) -> list[Rule]:
    """The rules that might give the back end more of `ops`. None of them changes a result, but for rounding."""
    rules = []
    kinds = {type(op): op for op in ops}
    if attention := kinds.get(nn.Attention):
        fields = {field for op in ops if isinstance(op, nn.Attention) for field in _UNDOING if getattr(op, field)}
        if claims.patterns_with(attention):
            rules += [undo for field, undo in _UNDOING.items() if field in fields and not claims.reads(field)]
        elif "softcap" in fields and claims.has_place_for(nn.MatMul):
            rules.append(capped_attention)
    # In half precision the parts would each be rounded, and the squares might overflow.
    if not has_precision and any(map(claims.has_place_for, (nn.Mul, nn.Add, nn.Div, nn.Reduce))):
        openings = {nn.RmsNorm: expand(nn.RmsNorm), nn.Rotary: rotary_parts}
        rules += [each for kind, each in openings.items() if kind in kinds and not claims.has_place_for(kind)]
    return rules


@rule
def rotary_parts(op: nn.Rotary, build: Builder) -> Rewrite:
    *outer, width = op.x.shape
    pairs, axis = ((width // 2, 2), len(outer) + 1) if op.interleaved else ((width,), len(outer))

    def half(x: Value, number: int) -> Value:
        shape = (*x.shape[:axis], x.shape[axis] // 2)
        return build(nn.Slice, x, starts=(*[0] * axis, number * shape[axis]), sizes=shape, steps=[1] * len(shape))

    def steps(x: Value, cos: Value, sin: Value) -> Value:
        paired = reshaped(build, x, (*outer, *pairs))
        turned = build(nn.Concat, [build(nn.Neg, half(paired, 1)), half(paired, 0)], axis=axis)
        return build(nn.Add, build(nn.Mul, x, cos), build(nn.Mul, reshaped(build, turned, x.shape), sin))

    return rounded_once(build, steps, *op.operands)


@rule
def capped_attention(op: nn.Attention, build: Builder) -> Rewrite:
    return op.legalize(build) if op.softcap else None


@rule
def repeat_heads(op: nn.Attention, build: Builder) -> Rewrite:
    def repeated(x: Value) -> Value:
        *outer, length, depth = x.shape
        groups = broadcast(build, reshaped(build, x, (*outer, 1, length, depth)), (*outer, op.group, length, depth))
        return reshaped(build, groups, (*op.query.shape[:-2], length, depth))

    return rebuilt(build, op, op.query, repeated(op.key), repeated(op.value), op.masks) if op.grouped else None


@rule
def mask_alone(op: nn.Attention, build: Builder) -> Rewrite:
    if not op.masked_band:
        return None
    return rebuilt(build, op, *op.operands[:3], op.masks, causal=False, window=0, masked_band=False)


@rule
def zero_hidden_keys(op: nn.Attention, build: Builder) -> Rewrite:
    """Where all queries see the same keys, the others can be given scores of zero."""
    if op.visible is None or op.grouped or op.visible.shape[-2:-1] not in ((), (1,)):
        return None
    column = reshaped(build, op.visible, (*op.visible.shape[:-2], *(op.visible.shape[-1:] or (1,)), 1))
    key = build(nn.Select, column, op.key, filled(build, op.key, 0, ()))
    return rebuilt(build, op, op.query, key, op.value, op.sinks, op.mask, op.lengths)


@rule
def drop_nan_after(op: nn.Attention, build: Builder) -> Rewrite:
    if not op.drops_nan or op.grouped:
        return None
    mixed = rebuilt(build, op, *op.operands[:3], op.masks, drops_nan=False)
    return with_zero_rows(build, build(nn.Compare, mixed, mixed, predicate="ne"), mixed, op.value)


_UNDOING = {
    "grouped": repeat_heads,
    "masked_band": mask_alone,
    "visible": zero_hidden_keys,
    "drops_nan": drop_nan_after,
    "softcap": capped_attention,
}
"""By the opt-in field that each rule does away with."""

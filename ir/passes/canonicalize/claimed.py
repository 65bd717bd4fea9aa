"""Holds back the rules that would take an op from a back end, by giving it a form that can't be undone.

A mask that has become a band, or an activation that has become a table, says too little for `partition` to get it back.
"""

from __future__ import annotations

from functools import cached_property

from ir.core.builder import Builder
from ir.core.kernel import Movement
from ir.core.module import enclosing_module
from ir.core.operation import Op
from ir.core.sizing import names_used_by
from ir.dialects import nn
from ir.passes.canonicalize import attention, bands, quantized, tables
from ir.passes.canonicalize.grids import grid_of, unclamped
from ir.rewrite.rules import Miss, Rewrite, Rule
from ir.rewrite.staging import has_passed
from ir.support.errors import Error
from ir.target.claims import Claims
from ir.target.contract import requests_of
from ir.target.instances import engines_of
from ir.target.target import target_of

_SETTING = {bands.mask_into_band.name: "causal", attention.grouped_heads.name: "grouped"}
"""Rules, each with the opt-in field that it sets."""
_TO_INTEGERS = {
    rule.name
    for rule in (
        quantized.quantize_before_picking,
        quantized.integer_arithmetic,
        quantized.integer_reduction,
        quantized.integer_average_pool,
        tables.function_of_bytes,
    )
}


class Claimed:
    """What the back ends of the target would take of the ops in `root`, as they stand."""

    def __init__(self, root: Op) -> None:
        self._root = root

    def sparing(self, rule: Rule) -> Rule:
        """`rule`, except where it would cost a back end an op."""
        if rule.name not in _SETTING and rule.name not in _TO_INTEGERS:
            return rule

        def apply(op: Op, build: Builder) -> Rewrite:
            is_claimed = self._in_floats(op) if isinstance(op, nn.Quantize) else self._without(op, _SETTING[rule.name])
            return Miss("a back end takes it as it is") if is_claimed else rule.apply(op, build)

        return Rule(rule.name, rule.root, apply)

    @cached_property
    def _backends(self) -> list[Claims]:
        module = enclosing_module(self._root)
        if has_passed(module, "partition"):
            return []
        try:
            return [Claims(engine.backend, engine.device) for engine in engines_of(target_of(module))]
        except Error:
            return []  # `partition` reports it. A module may be canonicalised without its plug-ins.

    def _without(self, op: Op, field: str) -> bool:
        return any(each.patterns_with(op) and not each.reads(field) for each in self._backends)

    def _in_floats(self, end: nn.Quantize) -> bool:
        """Whether a back end that knows nothing of the integer forms takes a float op that `end` would absorb."""
        inner, limit = unclamped(end.x)[0].producer, end.x.producer
        if not self._backends or not inner or not limit:
            return False
        sources = [value.producer for value in inner.operands if isinstance(value.producer, nn.Dequantize)]
        if isinstance(limit, Movement | nn.MaxPool) and list(map(grid_of, sources)) == [grid_of(end)]:
            return False  # Back ends have always been given this on bytes.
        floats = {inner, limit} - {op for op in (inner, limit) if isinstance(op, nn.Dequantize)}
        ops = list(dict.fromkeys([*sources, inner, limit, end]))
        is_fixed = not any(map(names_used_by, ops))
        return any(
            floats.intersection(match.ops)
            for each in self._backends
            if (is_fixed or each.backend.takes_runtime_sizes)
            and not (each.reads("half_even") or requests_of(each.backend).precisions)
            for match in each.cover(ops)
        )

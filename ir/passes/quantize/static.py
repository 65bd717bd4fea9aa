"""Turns float ops into int8 ones, with scales from calibration.

Products are rewritten here. Every other op is only put between a `dequantize` and a `quantize`, as in an ONNX file,
and the rules of `canonicalize` make that an integer op.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ir.core.builder import Builder
from ir.core.operation import Block, Op, Value, is_constant
from ir.core.types import F32
from ir.dialects import nn
from ir.passes.canonicalize import folding, quantized, tables
from ir.passes.canonicalize.grids import Grid
from ir.passes.quantize import fixed_point
from ir.passes.quantize.calibration import Calibration, Range
from ir.passes.quantize.products import plain_product, weighted_product
from ir.passes.quantize.roles import Role, Roles, data_of
from ir.passes.quantize.scales import grid_for
from ir.rewrite.rules import Rule, apply_rules, erase_dead
from ir.support.lazy import np
from ir.support.location import UNKNOWN
from ir.target.quantization import Quantization

_MERGING = (
    folding.fold,
    *(each for module in (tables, quantized) for each in vars(module).values() if isinstance(each, Rule)),
)
_PROBES = 4096
"""The arguments at which an activation is tried, to find where it stops changing."""
_MARGIN = 1.1
"""Beyond that place, so that a scale which is rounded down still reaches it."""


def quantize_ops(
    ops: Iterable[Op], calibration: Calibration, constraints: Quantization, keeps_sums: bool = True
) -> None:
    """Make `ops` integer ops, in place. Those that can't be stay as they are, like all the others.

    Unless it `keeps_sums`, a product is requantised to bytes even where only float ops read it.
    """
    chosen = dict.fromkeys(ops)
    for block in dict.fromkeys(op.parent for op in chosen if op.parent):
        before = set(block)
        _Converter([op for op in block if op in chosen], calibration, constraints, keeps_sums).convert()
        pools = [fixed_point.average_on_one_scale] if constraints.fixed_point else []
        apply_rules([op for op in _new_ops(block, before) if isinstance(op, nn.Quantize)], [*pools, *_MERGING])
        if constraints.fixed_point:
            apply_rules(_new_ops(block, before), [fixed_point.multiplier_and_shift, fixed_point.sum_as_tflite])
        erase_dead(_new_ops(block, before))
        for op in _new_ops(block, before):
            if isinstance(op, nn.Dequantize) and op.location is UNKNOWN and op.x.producer:
                op.location = op.x.producer.location


def _new_ops(block: Block, old: set[Op]) -> list[Op]:
    return [op for op in block if op not in old]


class _Converter:
    def __init__(self, ops: list[Op], calibration: Calibration, constraints: Quantization, keeps_sums: bool) -> None:
        self._calibration, self._constraints = calibration, constraints
        self._keeps_sums = keeps_sums and not constraints.fixed_point
        self._roles = Roles(ops)
        while unranged := [op for op in self._roles if not all(map(calibration.range_of, self._rounded_at(op)))]:
            self._roles = Roles(op for op in self._roles if op not in unranged)

    def _ends_in_sums(self, value: Value) -> bool:
        """Whether `value` is a product's that only float ops read. They get all of its bits."""
        op = value.producer
        if op and self._roles.get(op) is Role.LIMIT:
            op = op.operands[0].producer
        is_sum = self._roles.of(op) in (Role.PRODUCT, Role.BIAS)
        if not is_sum or any(user in self._roles for user in value.users):
            return False
        return self._keeps_sums or not self._calibration.range_of(value)

    def _rounded_at(self, op: Op) -> list[Value]:
        """The operands and the result of `op` that become bytes."""
        values = [op.operands[0], *data_of(op)] if self._roles[op] is Role.PRODUCT else data_of(op)
        return [
            value
            for value in (*values, op.result)
            if value.element == F32 and not self._roles.is_inner(value) and not self._ends_in_sums(value)
        ]

    def _range(self, value: Value) -> Range:
        span = self._calibration.range_of(value)
        assert span is not None
        return span

    def _useful_range(self, value: Value) -> Range:
        """Where only an activation reads `value`, it needs no steps in the tails on which that is flat."""
        roles, (low, high) = self._roles, self._range(value)
        ends = [y for y, x in roles.arguments.items() if x is value and not roles.is_inner(y)]
        if len(ends) != 1 or any(roles.get(user) is not Role.ACTIVATION for user in value.users):
            return low, high
        last = ends[0].producer
        if last is None or ends[0].element != F32 or not (found := tables.function_behind(last, [value])):
            return low, high
        arguments = np.linspace(low, high, _PROBES, dtype=np.float32)
        results, step = tables.tabulate(*found, arguments), grid_for(self._range(ends[0]), self._constraints).scale
        if not np.isfinite(results).all():
            return low, high
        first, final = (np.flatnonzero(abs(results - end) > step / 4) for end in results[[0, -1]])
        if not first.size or not final.size:
            return low, high
        start, end = (_MARGIN * float(arguments[at]) for at in (first[0] - 1, final[-1] + 1))
        return max(low, min(start, 0)), min(high, max(end, 0))

    def _keeps_scale(self, op: Op) -> bool:
        if self._roles.get(op) is Role.AVERAGE:
            return self._constraints.fixed_point and fixed_point.pool_attributes(op) is not None
        return self._roles.get(op) is Role.PICKING and not isinstance(op, nn.Concat)

    def _choose_grids(self) -> dict[Value, Grid]:
        """Ops that only move bytes keep their scale, and what is only concatenated takes that of the whole."""
        grids: dict[Value, Grid] = {}
        for value in dict.fromkeys(value for op in self._roles for value in self._rounded_at(op)):
            whole = value
            while whole.has_one_use and isinstance(user := next(iter(whole.users)), nn.Concat) and user in self._roles:
                whole = user.y
            op = value.producer
            if op and self._keeps_scale(op):
                grids[value] = grids[op.operands[0]]
            else:
                grids[value] = grid_for(self._useful_range(whole), self._constraints)
        return grids

    def convert(self) -> None:
        # Everything is looked up first, since rewriting replaces the values that the calibration knows.
        grids, signed = self._choose_grids(), replace(self._constraints, symmetric=True, unsigned=False)
        products = [op for op, role in self._roles.items() if role is Role.PRODUCT]
        means = {op: self._calibration.mean_of(op.operands[0]) for op in products}
        firsts = {op: op.operands[0] for op in products}
        seconds = {op: op.operands[1] for op in products if not is_constant(op.operands[1])}
        signed_grids = {op: grid_for(self._range(value), signed) for op, value in seconds.items()}
        unrounded = {op: value for op, value in seconds.items() if value.producer not in self._roles}
        adders = {op.operands[0].producer: op for op, role in self._roles.items() if role is Role.BIAS}
        bytes_of = {value: self._round(value, grid) for value, grid in grids.items()}
        for op in products:
            x, grid = bytes_of[firsts[op]], grids[firsts[op]]
            if op in seconds:
                other = signed_grids[op].quantize(Builder.before(op), unrounded.get(op, op.operands[1]))
                y = plain_product(op, x, grid, other, signed_grids[op])
            else:
                y = weighted_product(op, adders.get(op), x, grid, means[op], self._constraints)
            self._replace(adders.get(op, op).result, y)
        erase_dead(adders.get(op, op) for op in products)
        for op, role in self._roles.items():
            if role is Role.LIMIT and isinstance(op, nn.Relu) and op.y not in grids:
                self._rectify_sums(op)

    def _replace(self, old: Value, new: Value) -> None:
        self._calibration.follow(old, new)
        old.replace_with(new)

    def _rectify_sums(self, op: nn.Relu) -> None:
        """For a ReLU that no `quantize` will absorb. The scales are positive, so it can come first."""
        source, build = op.x.producer, Builder.before(op)
        if isinstance(source, nn.Dequantize):
            self._replace(op.y, build(nn.Dequantize, build(nn.Relu, source.x), source.scale, source.zero_point))
            erase_dead([op])

    def _round(self, value: Value, grid: Grid) -> Value:
        """Has the integer ops read `value` rounded, and everything else too if one of them makes it."""
        maker = value.producer
        users = [user for user in value.users if maker in self._roles or user in self._roles]
        block = value.block
        assert block is not None
        named_after = maker if maker and maker in self._roles else users[0]
        build = Builder(block, maker.next if maker else next(iter(block)), named_after.location)
        integers = grid.quantize(build, value)
        # Without a location, it adds no name to the op that absorbs it.
        rounded = grid.dequantize(Builder(block, build.anchor), integers)
        self._calibration.follow(value, rounded)
        for user in users:
            user.replace_operand(value, rounded)
        return integers

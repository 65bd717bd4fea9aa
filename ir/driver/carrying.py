"""Applies `carry` to a module, and turns bounds on its dimensions into the room that its carried values get."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ir.analysis.rooms import Rooms
from ir.core.module import ModuleOp
from ir.core.sizes import UNBOUNDED, Condition, SizeFacts, named, value_range
from ir.core.sizing import dimensions_of, names_used_by, record_dimensions, substitute_names
from ir.core.verifier import verify
from ir.dialects import carry, size
from ir.driver.bounds import keeps_names
from ir.driver.carry import Carry, paired
from ir.driver.shapes import entry_of, signature_for
from ir.importers.carrying import carry_values
from ir.rewrite.staging import has_passed
from ir.support.errors import Error


def apply_carry(module: ModuleOp, wanted: Carry, entry: str | None = None) -> None:
    if wanted:
        if has_passed(module, "partition"):
            raise Error("values can only be carried at a stage before 'partition'")
        signature = signature_for(module, entry)
        entry_of(module, signature)
        outputs, inputs = ([port.name for port in ports] for ports in (signature.outputs, signature.inputs))
        carry_values(module, paired(wanted, outputs, inputs), entry=signature.function)
        verify(module)
    if any(each.capacity_name for each in carry.lengths_of(module)) and not keeps_names(module):
        _fix_capacities(module, entry)


def _fix_capacities(module: ModuleOp, entry: str | None) -> None:
    """A length that the bounds limit gets just that room. So do the names that the graph ties to bounded ones."""
    signature = signature_for(module, entry)
    dimensions = {each.name: each for each in dimensions_of(module, signature)}
    checks = (op for op in entry_of(module, signature).block if isinstance(op, size.Require))
    ties = [op.condition for op in checks if names_used_by(op) <= dimensions.keys()]
    facts = SizeFacts(dimensions.values())
    for tie in dict.fromkeys(each for each in ties if isinstance(each, Condition) and each.is_equality):
        facts = facts.given(tie)
    ranges = {name: facts.range_of(name) for name in dimensions}
    highs = {name: high for name, (_, high) in ranges.items()}
    capacities = {}
    for length in (each for each in carry.lengths_of(module) if each.capacity_name):
        after = Rooms(module).on_entry(length.after)
        alike = [high for name, high in highs.items() if facts.equates(named(name), after)]
        if (most := min([_greatest(length.dimension, after, ranges), *alike])) < UNBOUNDED // 2:
            capacities[length.capacity_name or ""] = most
            highs[length.dimension] = min(highs[length.dimension], most)
    if capacities:
        bounded = (
            replace(each, high=max(each.low, highs[name]))
            if each.high is None and highs[name] < UNBOUNDED // 2
            else each
            for name, each in dimensions.items()
            if name not in capacities
        )
        record_dimensions(module, list(bounded))
        substitute_names(module, capacities)


def _greatest(name: str, after: int, ranges: Mapping[str, tuple[int, int]]) -> int:
    """What runs can make of the length `name`. One that they only set or keep stays within what the first can set."""
    first = value_range(after, {**ranges, name: (0, 0)})[1]
    is_settled = 0 < first < UNBOUNDED // 2 and value_range(after, {**ranges, name: (0, first)})[1] <= first
    return first if is_settled and ranges[name][1] >= UNBOUNDED // 2 else value_range(after, ranges)[1]

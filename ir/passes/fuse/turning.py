"""Finds the tensors that gathers would pick single elements from, and could pick runs from in another layout."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from ir.core.index import symbolic_position
from ir.core.kernel import Movement
from ir.core.operation import Op, Value
from ir.core.sizes import typical_value
from ir.dialects import nn
from ir.kernels.fusion.layout import Layout

_SHORTEST_RUN = 8
_LEAST_PICKS = 2
"""For each element of the tensor, to pay for its copy."""


def tables_to_turn(members: Sequence[Op], layout_of: Callable[[Value], Layout | None]) -> list[tuple[Value, int]]:
    """Among the tensors that a group's `members` read. Each comes with the axis to store innermost."""
    picks = Counter[tuple[Value, int]]()
    for gather in (op for op in members if isinstance(op, nn.Gather)):
        (variables, position), table = symbolic_position(gather.x.shape), gather.x
        while isinstance(move := table.producer, Movement) and move in members:
            position, table = move.source(position), move.operands[0]
        if table.producer in members or table.constant is not None:
            continue
        sizes = [typical_value(size, ()) for size in table.shape]
        axes = [axis for axis in (layout_of(table) or Layout.row_major(table)).axes if sizes[axis] != 1]
        whole = [axis for axis in axes if not position[axis].mentions(variables[gather.axis])]
        long = [axis for axis in whole if sizes[axis] >= _SHORTEST_RUN]
        if long and axes[-1] not in whole:
            picks[table, long[-1]] += typical_value(gather.y.shaped.count, ())
    return [key for key, count in picks.items() if count >= _LEAST_PICKS * typical_value(key[0].shaped.count, ())]

"""The dependences among a block's ops, with groups of them standing as one node."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ir.core.operation import Block, Op, Value, is_constant
from ir.core.sizing import names_used_by, names_used_in
from ir.core.types import TensorType
from ir.dialects import mem, size
from ir.support.graphs import topological_order


def is_view(op: Op) -> bool:
    """Whether `op` only names a tensor's bytes anew, and so stays on whichever device has them."""
    return isinstance(op, mem.View | mem.EnsureZeroOffset) and isinstance(op.result.type, TensorType)


def boundary(ops: Sequence[Op]) -> tuple[list[Value], list[Value]]:
    """The values that enter a group of ops, apart from constants, and those that leave it."""
    inside = set(ops)
    entering = (value for op in ops for value in op.operands if value.owner not in inside and not is_constant(value))
    leaving = [value for op in ops for value in op.results if not inside.issuperset(value.users)]
    return list(dict.fromkeys(entering)), leaving


class Contracted(NamedTuple):
    nodes: list[Sequence[Op]]
    """In a topological order that stays close to the block's."""
    predecessors: list[list[int]]


class Dependences:
    def __init__(self, block: Block) -> None:
        self.ops = [op for op in block if op is not block.last]
        self._sources: dict[Op, list[Op]] = {}
        last_effect: list[Op] = []
        guards: dict[str, Op] = {}  # For each name, the latest op that defines it or checks it.
        for op in self.ops:
            values = (value for user in op.walk() for value in user.operands) if op.regions else op.operands
            self._sources[op] = [owner for value in values if (owner := value.producer) and owner.parent is block]
            if not op.is_pure:
                self._sources[op] += last_effect
                last_effect = [op]
            if guards:
                self._sources[op] += [guards[name] for name in names_used_in(op) if name in guards]
            if isinstance(op, size.Define | size.Require):
                guards |= dict.fromkeys([op.dimension] if isinstance(op, size.Define) else names_used_by(op), op)

    def contract(self, groups: Iterable[Sequence[Op]], queues: Mapping[Op, str] | None = None) -> Contracted:
        """`queues` has the device of each op that runs on one. What must wait for a device then comes last.

        So work that is independent is issued, on every device, before any of it is awaited.
        """
        group_of = {op: group for group in groups for op in group}
        nodes: list[Sequence[Op]] = []
        number: dict[Op, int] = {}
        for op in self.ops:
            if op not in number:
                nodes.append(group_of.get(op, (op,)))
                number.update(dict.fromkeys(nodes[-1], len(nodes) - 1))
        sources = [
            {number[source] for op in node for source in self._sources[op]} - {at} for at, node in enumerate(nodes)
        ]
        devices = [queues.get(node[0]) if queues else None for node in nodes]
        waiting = {
            at for at, own in enumerate(sources) if any(devices[each] not in (None, devices[at]) for each in own)
        }
        order = topological_order(dict(enumerate(sources)), late=waiting)
        place = {node: at for at, node in enumerate(order)}
        return Contracted([nodes[node] for node in order], [sorted(map(place.__getitem__, sources[n])) for n in order])

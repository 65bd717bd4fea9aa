"""Decides which ops share a kernel.

Each costly op is the anchor of a group, and takes the elementwise ops that follow it. Movements are copied into
every group that reads them. Any other cheap op joins the one group that reads it, if that computes each of its
elements no more than once; otherwise it starts a group of its own.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ir.core.facts import Trait
from ir.core.index import reshaped, symbolic_position
from ir.core.kernel import Elementwise, Movement, TensorOp
from ir.core.operation import Block, Op, Value
from ir.core.sizes import certainly
from ir.dialects import nn
from ir.kernels.fusion.body import is_cheap, is_table
from ir.kernels.fusion.generator import Generator, Generators
from ir.kernels.fusion.precedents import Precedents

_MOST_OPS = 48
"""In one group; it bounds the depth of recursion and the size of the code."""
MOST_PARTS = 64
"""That one kernel interleaves; its compile time grows with their square."""
_MOST_NAMED_PARTS = 8
_LONGEST_EPILOGUE = 12
"""Each op of an epilogue is repeated for every register of a tile."""
_MOST_DIVISIONS = 512
"""In the index that a kernel reads at. Reshapes with transposes between them multiply their number."""

_CLOSED = None
"""The frame of an op that only movements may feed, because anything else would be computed many times."""


@dataclass(eq=False)
class Group:
    rivals: Sequence[Generator[Any]]
    """The generators that can make its kernel."""
    root: Op
    """The last op; its results are the group's."""
    anchors: list[Op] = field(default_factory=list)
    frames: dict[Op, Hashable] = field(default_factory=dict)
    """The members. Those with the same frame are read at the same position."""
    lane_axis: int | None = None
    """The axis of the result that the kernel's vectors run along, if the generator has a preference."""
    divisions: dict[Op, int] = field(default_factory=dict)
    """For each cheap member, about how many it takes at worst to find where its operands are read."""

    @property
    def generator(self) -> Generator[Any]:
        """The one that answers for all the rivals while the group is formed."""
        return self.rivals[0]

    def can_read_operands_of(self, members: Sequence[Op]) -> bool:
        if (most := self.generator.most_inputs) is None:
            return True
        return len({value for op in members for value in op.operands if value.producer not in members}) <= most


def form_groups(block: Block, generators: Generators[Any]) -> list[Group]:
    """The groups of a block, in the order of their roots."""
    ops = [op for op in block if isinstance(op, TensorOp) and Trait.CONSTANT not in op.traits]
    order = {op: number for number, op in enumerate(ops)}
    groups_of: dict[Op, list[Group]] = {}
    rivals = {op: generators.for_anchor(op) for op in ops if not is_cheap(op)}
    feeders = {feeder for op, found in rivals.items() for feeder in found[0].feeders(op)}
    for op in ops if generators.prefers_earlier_anchor else reversed(ops):
        if op in rivals and op not in feeders:
            group = _anchored_group(op, rivals[op], order, groups_of, feeders)
            groups_of.update((member, [group]) for member in group.frames)
    for op in ops:
        if op in groups_of and groups_of[op][0].anchors == [op]:
            _offer_neighbours(groups_of[op][0], groups_of, generators.precedents)
    for op in reversed(ops):
        if op not in groups_of:
            groups_of[op] = _place_cheap_op(op, generators.for_anchor(op), groups_of)
    return [group for op in ops for group in groups_of[op] if group.root is op]


def _anchored_group(
    anchor: Op,
    rivals: Sequence[Generator[Any]],
    order: dict[TensorOp, int],
    groups_of: dict[Op, list[Group]],
    feeders: Container[Op],
) -> Group:
    group = Group(rivals, anchor, [anchor], {anchor: _CLOSED})
    for op in group.generator.feeders(anchor):
        is_open = op.result is anchor.operands[0] and group.generator.takes_prologue(anchor, 0)
        group.frames[op] = (anchor, 0) if is_open else _CLOSED
    if not group.generator.takes_epilogue:
        return group
    axis = group.lane_axis = group.generator.lane_axis(anchor)
    members = dict(group.frames)
    frame = anchor if group.generator.computes_epilogue_operands else _CLOSED
    live, divisions, most = [anchor.result], 1, len(members) + _LONGEST_EPILOGUE
    # Ops are added in order, and kept whenever they leave a single value for the rest of the program.
    while len(members) < most:
        users = [user for value in live for user in value.users if user not in members]
        if not users or not all(user in order and user not in groups_of and user not in feeders for user in users):
            break
        op = min(users, key=order.__getitem__)  # type: ignore[arg-type]
        if not group.can_read_operands_of([*members, op]):
            break
        if isinstance(op, nn.Reshape):
            # The kernel follows it forwards to find where a value goes, and then reads back through it.
            divisions *= _divisions(op.x.shape, op.y.shape) * _divisions(op.y.shape, op.x.shape)
            if divisions > _MOST_DIVISIONS:
                break
        if isinstance(op, Elementwise) or (is_table(op) and group.generator.takes_tables):
            if op.result.shape != live[0].shape:
                break
        elif len(live) == 1 and len(users) == 1 and group.generator.takes_movement(op, axis):
            frame = frame and op
            if axis is not None and not isinstance(op, nn.EnsureShape):
                axis = op.permutation.index(axis) if isinstance(op, nn.Transpose) else len(op.result.shape) - 1
        else:
            break
        members[op] = frame
        live = [value for value in live if any(user not in members for user in value.users)] + [op.result]
        if len(live) == 1:
            group.root, group.lane_axis = op, axis
            group.frames.update(members)
    return group


def _offer_neighbours(group: Group, groups_of: dict[Op, list[Group]], precedents: Precedents) -> None:
    """Let a generator join its group with those around it, so that the tensors between them never exist."""

    def feeds(early: Group, late: Group) -> bool:
        is_plain = len(early.anchors) == len(late.anchors) == len(early.root.results) == 1
        is_plain = is_plain and not any(isinstance(op, Movement) for op in early.frames)
        return is_plain and early.root.result.has_one_use and late.anchors[0].operands[0] is early.root.result

    (anchor,) = group.anchors
    producers = [operand.producer for operand in anchor.operands[:1] if operand.producer]
    before = next((early for op in producers for early in groups_of.get(op, []) if feeds(early, group)), None)
    users = group.root.results[0].users
    after = next((late for op in users for late in groups_of.get(op, []) if feeds(group, late)), None)
    key = precedents.key(each.anchors[0] if each else None for each in (before, group, after))
    takes_before, takes_after = group.generator.takes_neighbours(anchor, before, after, precedents.neighbours.get(key))
    if key:
        precedents.neighbours.setdefault(key, (takes_before, takes_after))
    if before and takes_before:
        group.anchors[:0] = before.anchors
        group.frames.update(before.frames)
    if after and takes_after:
        group.anchors += after.anchors
        group.frames.update(after.frames)
        group.root, group.lane_axis = after.root, after.lane_axis
    groups_of.update((member, [group]) for member in group.frames)


def _place_cheap_op(op: Op, rivals: Sequence[Generator[Any]], groups_of: dict[Op, list[Group]]) -> list[Group]:
    readers: dict[Group, set[Hashable]] = {}
    divisions: dict[Group, int] = {}
    growth = _divisions(op.y.shape, op.x.shape) if isinstance(op, nn.Reshape) else 1
    for user in op.result.users:
        for group in groups_of.get(user, []):
            readers.setdefault(group, set()).update(_frames_of_use(group, user, op.result))
            divisions[group] = max(divisions.get(group, 1), growth * group.divisions.get(user, 1))
    fits = all(len(group.frames) < _MOST_OPS and divisions[group] <= max(growth, _MOST_DIVISIONS) for group in readers)
    fits = fits and all(group.can_read_operands_of([op, *group.frames]) for group in readers)
    fits = fits and (not is_table(op) or all(group.generator.takes_tables for group in readers))
    fits = fits and not any(map(_is_ragged, [op, *op.result.users]))
    if isinstance(op, nn.Concat):
        fits = fits and all(_count_parts([op, *group.frames]) <= MOST_PARTS for group in readers)
    escapes = any(user not in groups_of for user in op.result.users)
    frames = {group: found.pop() if len(found) == 1 else _CLOSED for group, found in readers.items()}
    own = Group(rivals, op, frames={op: op}, divisions={op: growth})
    if fits and isinstance(op, Movement | nn.Iota):
        joined = list(readers)
    elif fits and not escapes and len(readers) == 1 and _CLOSED not in frames.values():
        joined, escapes = list(readers), False
    else:
        return [own]
    for group in joined:
        group.frames[op], group.divisions[op] = frames[group], divisions[group]
    return [*joined, own] if escapes or not joined else joined


def is_interleaved(op: nn.Concat) -> bool:
    """Whether its parts are not each one run of the result."""
    return any(size not in (0, 1) for size in op.y.shape[: op.axis])


def _is_ragged(op: Op) -> bool:
    """Whether it joins many runs of named lengths. Those are written in place: no kernel should tell them apart."""
    if not isinstance(op, nn.Concat) or is_interleaved(op):
        return False
    return sum(not part.shaped.is_static for part in op.parts) > _MOST_NAMED_PARTS


def _repeats_nothing(user: Op, value: Value) -> bool:
    if isinstance(user, nn.Reshape | nn.EnsureShape | nn.Slice):
        return True
    return certainly(user.result.shaped.count <= value.shaped.count)


def _count_parts(ops: Iterable[Op]) -> int:
    return sum(len(op.parts) for op in ops if isinstance(op, nn.Concat))


def _divisions(shape: Sequence[int], other: Sequence[int]) -> int:
    """How many it takes to turn a position in `shape` into the same one in `other`; at least 1."""
    position = reshaped(symbolic_position(shape)[1], shape, other)
    return max(1, sum(index.divisions() for index in position))


def _frames_of_use(group: Group, user: Op, value: Value) -> list[Hashable]:
    """For each operand of `user` that is `value`: a key for the position at which the kernel reads it."""
    frame, frames = group.frames[user], list[Hashable]()
    for number in (number for number, operand in enumerate(user.operands) if operand is value):
        if user in group.anchors:
            is_open = user is group.anchors[0] and group.generator.takes_prologue(user, number)
        elif isinstance(user, nn.Concat) and not group.generator.has_plain_buffers:
            # Its parts may be written straight into it.
            is_open = frame is not _CLOSED and (user is not group.root or is_interleaved(user))
        else:
            is_open = frame is not _CLOSED and (isinstance(user, nn.Pad | nn.Concat) or _repeats_nothing(user, value))
        frames.append(_CLOSED if not is_open else frame if isinstance(user, Elementwise) else (user, number))
    return frames

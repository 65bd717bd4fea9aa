"""Decides which ops share a kernel.

Each costly op is the anchor of a group, and takes the elementwise ops that follow it. Movements are copied into
every group that reads them. Any other cheap op joins the one group that reads it, if that computes each of its
elements no more than once; otherwise it starts a group of its own.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from ir.core.facts import Trait
from ir.core.index import flatten, unflatten
from ir.core.kernel import Elementwise, Movement, TensorOp
from ir.core.operation import Block, Op, Value
from ir.dialects import nn
from ir.kernels.cpu.catalogue import CHAIN, LOOPS, SEQUENTIAL, tuned_generator
from ir.kernels.cpu.chain import can_follow, can_lead, choose_links
from ir.kernels.cpu.loops import is_cheap
from ir.kernels.cpu.methods import DIRECT
from ir.kernels.cpu.sparse import may_skip_zeros
from ir.kernels.fusion.body import symbolic_position
from ir.kernels.fusion.generator import Generator
from ir.target.host import Host

_MOST_OPS = 48
"""In one group; it bounds the depth of recursion and the size of the code."""
MOST_PARTS = 64
"""That one kernel interleaves; its compile time grows with their square."""
_LONGEST_EPILOGUE = 12
"""Each op of an epilogue is repeated for every register of a tile."""
_MOST_DIVISIONS = 512
"""In the index that a kernel reads at. Reshapes with transposes between them multiply their number."""

_CLOSED = None
"""The frame of an op that only movements may feed, because anything else would be computed many times."""


@dataclass(eq=False)
class Group:
    generator: Generator
    root: Op
    """The last op; its results are the group's."""
    anchors: list[Op] = field(default_factory=list)
    frames: dict[Op, Hashable] = field(default_factory=dict)
    """The members. Those with the same frame are read at the same position."""
    lane_axis: int | None = None
    """The axis of the result that the kernel's vectors run along, if the generator has a preference."""
    may_skip_zeros: bool = False
    divisions: dict[Op, int] = field(default_factory=dict)
    """For each cheap member, about how many it takes at worst to find where its operands are read."""


def form_groups(block: Block, host: Host, threads: int) -> list[Group]:
    """The groups of a block, in the order of their roots."""
    ops = [op for op in block if isinstance(op, TensorOp) and Trait.CONSTANT not in op.traits]
    order = {op: number for number, op in enumerate(ops)}
    homes: dict[Op, list[Group]] = {}
    # Going backwards, a residual sum joins the later of the two products that feed it.
    for op in reversed(ops):
        if not is_cheap(op):
            group = _anchored_group(op, host, order, homes)
            homes.update((member, [group]) for member in group.frames)
    for op in ops:
        if op in homes and homes[op][0].generator is CHAIN and homes[op][0].anchors == [op]:
            _link_chain(homes[op][0], homes, host, threads)
    for op in reversed(ops):
        if op not in homes:
            homes[op] = _place_cheap_op(op, homes)
    return [group for op in ops for group in homes[op] if group.root is op]


def _anchored_group(anchor: Op, host: Host, order: dict[TensorOp, int], homes: dict[Op, list[Group]]) -> Group:
    generator = tuned_generator(anchor, host.machine) or (LOOPS if anchor.defines("compute") else SEQUENTIAL)
    group = Group(generator, anchor, [anchor], {anchor: _CLOSED})
    group.may_skip_zeros = generator is DIRECT and may_skip_zeros(anchor)
    if generator is SEQUENTIAL:
        return group
    axis = group.lane_axis = None if generator is LOOPS else generator.lane_axis(anchor)
    members: list[Op] = [anchor]
    live, divisions = [anchor.result], 1
    # Ops are added in order, and kept whenever they leave a single value for the rest of the program.
    while len(members) <= _LONGEST_EPILOGUE:
        users = [user for value in live for user in value.users if user not in members]
        if not users or not all(user in order and user not in homes for user in users):
            break
        op = min(users, key=order.__getitem__)  # type: ignore[arg-type]
        if isinstance(op, nn.Reshape):
            # The kernel follows it forwards to find where a value goes, and then reads back through it.
            divisions *= _divisions(op.x.shape, op.y.shape) * _divisions(op.y.shape, op.x.shape)
            if divisions > _MOST_DIVISIONS:
                break
        if isinstance(op, Elementwise):
            if op.result.shape != live[0].shape:
                break
        elif len(live) == 1 and len(users) == 1 and _keeps_lanes(op, axis):
            if axis is not None:
                axis = op.permutation.index(axis) if isinstance(op, nn.Transpose) else len(op.result.shape) - 1
        else:
            break
        members.append(op)
        live = [value for value in live if any(user not in members for user in value.users)] + [op.result]
        if len(live) == 1:
            group.root, group.lane_axis = op, axis
            group.frames.update(dict.fromkeys(members, _CLOSED))
    return group


def _keeps_lanes(op: Op, axis: int | None) -> bool:
    """Whether `op` is a movement after which a vector along `axis` is still a vector along one axis."""
    if isinstance(op, nn.Reshape) and axis is not None:
        return axis == len(op.x.shape) - 1 and bool(op.y.shape) and op.y.shape[-1] % op.x.shape[-1] == 0
    return isinstance(op, nn.Transpose) and axis is not None


def _link_chain(group: Group, homes: dict[Op, list[Group]], host: Host, threads: int) -> None:
    """Join a depthwise convolution or a pool with the convolutions around it, where that is faster."""

    def feeds(early: Group, late: Group) -> bool:
        value = early.root.result
        is_plain = not any(isinstance(op, Movement) for op in early.frames)
        return is_plain and value.has_one_use and late.anchors[0].operands[0] is value

    def direct_group(op: Op | None) -> Group | None:
        return next((found for found in homes.get(op, []) if found.generator is DIRECT), None) if op else None

    (window,) = group.anchors
    before, after = direct_group(window.operands[0].producer), direct_group(next(iter(group.root.result.users), None))
    before = before if before and can_lead(before.anchors[0]) and feeds(before, group) else None
    after = after if after and can_follow(after.anchors[0]) and feeds(group, after) else None
    takes_before, takes_after = choose_links(
        host, before.anchors[0] if before else None, window, after.anchors[0] if after else None, threads
    )
    if before and takes_before:
        group.anchors.insert(0, before.anchors[0])
        group.frames.update(before.frames)
    if after and takes_after:
        group.anchors.append(after.anchors[0])
        group.frames.update(after.frames)
        group.root, group.lane_axis = after.root, after.lane_axis
    homes.update((member, [group]) for member in group.frames)


def _place_cheap_op(op: Op, homes: dict[Op, list[Group]]) -> list[Group]:
    readers: dict[Group, set[Hashable]] = {}
    divisions: dict[Group, int] = {}
    growth = _divisions(op.y.shape, op.x.shape) if isinstance(op, nn.Reshape) else 1
    for user in op.result.users:
        for group in homes.get(user, []):
            readers.setdefault(group, set()).update(_frames_of_use(group, user, op.result))
            divisions[group] = max(divisions.get(group, 1), growth * group.divisions.get(user, 1))
    fits = all(len(group.frames) < _MOST_OPS and divisions[group] <= max(growth, _MOST_DIVISIONS) for group in readers)
    if isinstance(op, nn.Concat):
        fits = fits and all(_count_parts([op, *group.frames]) <= MOST_PARTS for group in readers)
    escapes = any(user not in homes for user in op.result.users)
    frames = {group: found.pop() if len(found) == 1 else _CLOSED for group, found in readers.items()}
    own = Group(LOOPS, op, frames={op: op}, divisions={op: growth})
    if fits and isinstance(op, Movement):
        joined = list(readers)
    elif fits and not escapes and len(readers) == 1 and _CLOSED not in frames.values():
        joined, escapes = list(readers), False
    else:
        return [own]
    for group in joined:
        group.frames[op], group.divisions[op] = frames[group], divisions[group]
    return [*joined, own] if escapes or not joined else joined


def _count_parts(ops: Iterable[Op]) -> int:
    return sum(len(op.parts) for op in ops if isinstance(op, nn.Concat))


def _divisions(shape: Sequence[int], other: Sequence[int]) -> int:
    """How many it takes to turn a position in `shape` into the same one in `other`; at least 1."""
    position = unflatten(flatten(symbolic_position(shape)[1], shape), other)
    return max(1, sum(index.divisions() for index in position))


def _frames_of_use(group: Group, user: Op, value: Value) -> list[Hashable]:
    """For each operand of `user` that is `value`: a key for the position at which the kernel reads it."""
    frame, frames = group.frames[user], list[Hashable]()
    for number in (number for number, operand in enumerate(user.operands) if operand is value):
        if user in group.anchors:
            is_open = user is group.anchors[0] and group.generator.takes_prologue(user, number)
        elif isinstance(user, nn.Concat):
            # Its parts may be written straight into it.
            is_open = frame is not _CLOSED and (user is not group.root or max(user.y.shape[: user.axis], default=1) > 1)
        else:
            is_open = frame is not _CLOSED and (
                isinstance(user, nn.Pad) or user.result.shaped.count <= value.shaped.count
            )
        frames.append(_CLOSED if not is_open else frame if isinstance(user, Elementwise) else (user, number))
    return frames

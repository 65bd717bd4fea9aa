"""A cache that a model transposes or unstacks, appends to, and then puts back, is appended to as it is stored."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ir.core.builder import Builder
from ir.core.index import ZERO, Position, symbolic_position, with_axis
from ir.core.kernel import Movement
from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.importers.carrying.pairs import Step, without_checks


class _Part(NamedTuple):
    """One of the stacked tensors, or the whole value."""

    concat: nn.Concat
    starts: list[int]
    shape: tuple[int, ...]
    """Where it lies in the new value."""
    axes: list[int]
    """The axis of the new value for each of the concat's, or -1 for one of size 1."""

    def stored(self, build: Builder, axis: int) -> Value:
        """What the concat adds, in the layout of the value, which grows along `axis`."""
        added = build(nn.Concat, self.concat.operands[1:], axis=self.concat.axis)
        shape = [added.shape[self.concat.axis] if at == axis else n for at, n in enumerate(self.shape)]
        return build(nn.Reshape, build(nn.Transpose, added, permutation=_order(self.axes)), shape=shape)

    def taken_from(self, build: Builder, new: Value) -> Value:
        """The concat's result."""
        order = _order(self.axes)
        part = build(nn.Slice, new, starts=self.starts, sizes=self.shape, steps=[1] * len(self.shape))
        part = build(nn.Reshape, part, shape=[self.concat.y.shape[at] for at in order])
        return build(nn.Transpose, part, permutation=_order(order))


def append_as_stored(step: Step) -> None:
    """Make the new value one concat onto the old, if that is what it comes to."""
    if len(changing := step.changing_axes()) != 1 or step.appending():
        return
    (axis,), new = changing, without_checks(step.new)
    op = new.producer
    values, across = (op.operands, op.axis) if isinstance(op, nn.Concat) and op.axis != axis else ((new,), 0)
    offsets = accumulate((value.shape[across] for value in values), initial=0)
    found = [_part(step, value, axis, across, offset) for value, offset in zip(values, offsets, strict=False)]
    parts = [part for part in found if part]
    concats: list[Op] = [part.concat for part in parts]
    pasts = {part.concat.operands[0].shape[part.concat.axis] for part in parts}
    if len(set(concats)) < len(values) or len(pasts) > 1 or (last := _gathered(concats)) is None:
        return
    build = Builder.after(last)
    added = build(nn.Concat, [part.stored(build, axis) for part in parts], axis=across)
    shape = [size - added.shape[at] * (at == axis) for at, size in enumerate(new.shape)]
    past = build(nn.EnsureShape, step.aliases[-1], shape=shape)
    step.new = build(nn.Concat, [past, added], axis=axis)
    for part in parts:
        part.concat.y.replace_with(part.taken_from(build, step.new))


def _part(step: Step, value: Value, axis: int, across: int, offset: int) -> _Part | None:
    """If each element of the past ends where it came from. `value` is stacked at `offset` along `across`."""
    at = symbolic_position([step.old.shape[axis] if n == axis else size for n, size in enumerate(value.shape)])[1]
    at = tuple(ZERO if size == 1 else index for index, size in zip(at, value.shape, strict=True))
    joined, inner = _moved(value, at)
    concat = joined.producer
    if not isinstance(concat, nn.Concat) or concat.parent is not step.block or len(concat.operands) < 2:
        return None
    past, source = _moved(concat.operands[0], inner)
    if past is not step.old or source != with_axis(at, across, at[across] + offset):
        return None
    axes = [at.index(index) if index != ZERO and index in at else -1 for index in inner]
    sizes = tuple(1 if each < 0 else value.shape[each] for each in axes)
    if sizes != joined.shape or axes[concat.axis] != axis:
        return None
    if concat.operands[0].shape[concat.axis] not in [alias.shape[axis] for alias in step.aliases]:
        return None
    return _Part(concat, [offset * (n == across) for n in range(len(at))], value.shape, axes)


def _moved(value: Value, at: Position) -> tuple[Value, Position]:
    """The value and the position that an element has been moved from."""
    match op := value.producer:
        case Movement():
            return _moved(op.operands[0], op.source(at))
        case nn.Gather(x=x, indices=Value(shape=(), constant=index), axis=axis) if index is not None and index >= 0:
            return _moved(x, (*at[:axis], ZERO + int(index), *at[axis:]))
    return value, at


def _gathered(concats: Sequence[Op]) -> Op | None:
    """Move whatever needs one of `concats` behind the last, and give that. None if they need each other."""
    assert concats[0].parent
    block, needing, pending = concats[0].parent, list[Op](), set(concats)
    results = {op.result for op in concats}
    for last in block:
        if any(not results.isdisjoint(op.operands) for op in last.walk()):
            if last in pending or not last.is_pure:
                return None
            needing.append(last)
            results.update(last.results)
        pending.discard(last)
        if not pending:
            break
    following = last.next
    for op in needing:
        block.insert(op.detach(), following)
    return last


def _order(keys: Sequence[int]) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__)

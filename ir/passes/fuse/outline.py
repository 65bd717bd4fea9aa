"""Replaces each group with an `nn.fused`, or with a view or a join where nothing needs computing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ir.core.builder import Builder
from ir.core.elements import DenseAttr
from ir.core.kernel import Movement
from ir.core.operation import Block, Op, Region, Value
from ir.core.sizes import typical_value
from ir.core.types import row_major_strides
from ir.dialects import mem, nn
from ir.kernels.fusion.body import linear_layout
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Generator, Generators
from ir.kernels.fusion.grouping import Group, form_groups
from ir.kernels.fusion.layout import Layout
from ir.passes.fuse.seals import seal_of
from ir.passes.fuse.turning import tables_to_turn
from ir.rewrite.rules import erase_dead
from ir.support.location import fuse_locations


class Stored(NamedTuple):
    value: Value
    layout: Layout


def outline_groups(block: Block, generators: Generators[Any]) -> None:
    groups = form_groups(block, generators)
    outliner = _Outliner(block, {op for group in groups for op in group.frames}, generators)
    precedents = generators.precedents
    keys = {group: precedents.key(group.anchors) for group in groups}
    for group in groups:
        outliner.replace(group)
    erase_dead(block)
    # Packing comes last, so that each original weight is freed as soon as its packed copy exists.
    while outliner.drafts:
        group, fused = outliner.drafts.pop()
        if fused.parent is not None:
            name, like = precedents.plans.get(key := keys.get(group), (None, None))
            generator = _fastest(group.rivals, fused, name)
            draft = Draft(fused, generators.alignment, like if generator.name == name else None)
            schedule = generator.plan(draft, generator.anchors_of(fused))
            if key:
                precedents.plans.setdefault(key, (generator.name, schedule))
            fused.kernel, fused.schedule = generator.name, schedule.to_record()
            fused.seal = seal_of(fused, generators)


def _fastest(rivals: Sequence[Generator[Any]], fused: nn.Fused, preferred: str | None) -> Generator[Any]:
    if len(rivals) == 1:
        return rivals[0]
    cycles = {generator: generator.cycles(generator.anchors_of(fused)[0], fused) for generator in rivals}
    suited = [generator for generator in rivals if generator.name == preferred and cycles[generator] < math.inf]
    return min(suited or rivals, key=cycles.__getitem__)


class _Outliner:
    def __init__(self, block: Block, grouped: set[Op], generators: Generators[Any]) -> None:
        self._order = {op: number for number, op in enumerate(block)}
        self._grouped = grouped
        self._generators = generators
        self._stored: dict[Value, Stored] = {}
        self.drafts: list[tuple[Group, nn.Fused]] = []

    def replace(self, group: Group) -> None:
        root, members = group.root, sorted(group.frames, key=self._order.__getitem__)
        build = Builder.before(root)
        build.location = fuse_locations(op.location for op in (*group.anchors, *reversed(members)))
        if not group.generator.has_plain_buffers:
            for table, axis in tables_to_turn(members, self._stored_layout):
                turned = Layout.row_major(table).with_innermost(axis)
                self._stored[table] = Stored(self._copied(build, table, turned), turned)
        layouts = [self._choose_layout(group, members, result) for result in root.results]
        for result, layout, value in zip(
            root.results, layouts, self._build(build, group, _from_root(group), layouts), strict=True
        ):
            self._stored[result] = Stored(value, layout)
            outsiders = [user for user in result.users if user not in self._grouped]
            if outsiders and not layout.is_row_major:
                value = self._copied(build, result, Layout.row_major(result))
            for user in outsiders:
                user.replace_operand(result, value)

    def _copied(self, build: Builder, value: Value, layout: Layout) -> Value:
        # An op that does nothing lets a group convert the layout.
        keep = build.op(nn.Reshape, value, shape=value.shape)
        (copy,) = self._build(build, Group(self._generators.for_anchor(keep), keep), [keep], [layout])
        keep.erase()
        return copy

    def _choose_layout(self, group: Group, members: Sequence[Op], result: Value) -> Layout:
        """Vectors run along the innermost axis: the generator's choice, or else that of the largest input."""
        if group.lane_axis is not None:
            return Layout.row_major(result).with_innermost(group.lane_axis)
        is_free = group.generator.takes_epilogue and not group.generator.has_plain_buffers
        if not is_free or any(user not in self._grouped for user in result.users):
            return Layout.row_major(result)
        inherited: dict[Value, Layout] = {}
        for op in members:
            known = [
                (typical_value(operand.shaped.count, ()), layout)
                for operand in op.operands
                if (layout := inherited.get(operand) or self._stored_layout(operand))
                and len(layout.axes) == len(op.result.shape)
            ]
            if known and not isinstance(op, nn.Reshape):
                layout = max(known)[1]
                inherited[op.result] = layout.transposed(op.permutation) if isinstance(op, nn.Transpose) else layout
        return inherited.get(result, Layout.row_major(result))

    def _stored_layout(self, value: Value) -> Layout | None:
        return self._stored[value].layout if value in self._stored else None

    def _build(self, build: Builder, group: Group, members: Sequence[Op], layouts: Sequence[Layout]) -> Sequence[Value]:
        body, inputs = Block(), list[Value]()
        inner, copies = Builder(body, location=build.location), dict[Value, Value]()
        for op in members:
            for operand in op.operands:
                if operand in copies:
                    continue
                if isinstance(constant := operand.producer, nn.Constant) and _is_splat(constant):
                    body.append(constant.clone(copies))
                    continue
                value, layout = self._stored.get(operand) or Stored(operand, Layout.row_major(operand))
                inputs.append(value)
                copies[operand] = layout.from_stored(inner, body.add_argument(value.type))
            body.append(op.clone(copies))
        results = [
            layout.to_stored(inner, copies[value]) for value, layout in zip(group.root.results, layouts, strict=True)
        ]
        if not group.generator.has_plain_buffers and (
            shortcut := _without_kernel(build, inputs, results[0], copies[group.root.results[0]], layouts[0])
        ):
            return [shortcut]
        inner.op(nn.Yield, results)
        types = [result.type for result in results]
        fused = build.op(nn.Fused, inputs, result_types=types, regions=[Region([body])], kernel=group.generator.name)
        self.drafts.append((group, fused))
        return fused.results


def _from_root(group: Group) -> list[Op]:
    """The members, in an order that follows from their graph alone. Layers that are alike then share a kernel."""
    ordered: dict[Op, None] = {}

    def visit(op: Op | None) -> None:
        if op in group.frames and op not in ordered:
            for operand in op.operands:
                visit(operand.producer)
            ordered[op] = None

    visit(group.root)
    return list(ordered)


def _is_splat(constant: nn.Constant) -> bool:
    return isinstance(constant.value, DenseAttr) and constant.value.is_splat and constant.y.shaped.count != 0


def _contiguous_run(value: Value, layout: Layout) -> tuple[int, int] | None:
    """The argument and the offset in elements at which `value` lies, if it is stored there in `layout`."""
    found = linear_layout(value)
    if found is None:
        return None
    argument, offset, strides = found
    wanted = row_major_strides(layout.stored_shape(value))
    fits = all(
        value.shape[axis] == 1 or strides[axis] == stride for axis, stride in zip(layout.axes, wanted, strict=True)
    )
    return (argument.index, offset) if fits else None


def _without_kernel(
    build: Builder, inputs: Sequence[Value], stored: Value, result: Value, layout: Layout
) -> Value | None:
    """A view or a join that equals the body's `result`, whose form in memory is `stored`."""

    def view(run: tuple[int, int], shape: Sequence[int]) -> Value:
        source, offset = inputs[run[0]], run[1] * result.element.byte_size
        if source.shape == tuple(shape) and offset == 0:
            return source
        return build(mem.View, source, shape=shape, byte_offset=None if offset == 0 else offset)

    op = result.producer
    if isinstance(op, Movement) and (run := _contiguous_run(result, layout)):
        return view(run, stored.shape)
    if isinstance(op, nn.Concat) and math.prod(stored.shape[: layout.axes.index(op.axis)]) == 1:
        parts = [part for part in op.parts if part.shaped.count != 0]
        runs = [run for part in parts if (run := _contiguous_run(part, layout))]
        if len(runs) == len(parts):
            views = [view(run, layout.stored_shape(part)) for run, part in zip(runs, parts, strict=True)]
            return build(mem.Join, views, shape=stored.shape)
    return None

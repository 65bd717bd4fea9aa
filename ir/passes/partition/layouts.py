"""Gives each match its operands in the layouts that its pattern asks for."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.operation import Op, Value, is_constant
from ir.dialects import dev
from ir.dialects.dev.layouts import marker_fields, packed, unpacked
from ir.passes.partition.trial import Trial
from ir.rewrite.rules import built_before, erase_dead
from ir.target.layouts import ROW_MAJOR, Layout
from ir.target.patterns import Match


def apply_layouts(trial: Trial, matches: Sequence[Match]) -> None:
    """Frame the matches with markers, and convert wherever a value isn't stored as it is wanted.

    Constants stay as they are, for the back end to read. `Step.buffers` packs them.
    """
    stored: dict[tuple[Value, Layout], Value] = {}
    conversions: list[Op] = []

    def store(value: Value, layout: Layout, user: Op) -> Value:
        if (value, layout) not in stored:
            stored[value, layout], created = built_before(user, lambda build: packed(build, value, layout))
            trial.add_conversions(created, user)
        return stored[value, layout]

    def give(result: Value, layout: Layout, root: Op) -> None:
        users, build = list(result.users), Builder.after(root)
        form, anchor = build(dev.Pack, result, **marker_fields(layout)), build.anchor
        assert anchor is not None
        plain, created = built_before(anchor, lambda _: unpacked(build, form, layout, result.shape))
        trial.add_conversions(created, root)
        conversions.extend(created)
        stored[plain, layout] = form
        for user in users:
            user.replace_operand(result, plain)

    for match in matches:
        layouts = iter(match.layouts)
        if wanted := dict.fromkeys(str(layout) for layout in match.layouts if layout != ROW_MAJOR):
            trial.annotate(match.root, f"stored with {', '.join(wanted)}")
        for op in match.ops:
            operands = list(op.operands)
            for at, value in enumerate(operands):
                if value.owner not in match.ops and (layout := next(layouts)) != ROW_MAJOR and not is_constant(value):
                    form, fields = store(value, layout, op), marker_fields(layout)
                    operands[at] = Builder.before(op)(dev.Unpack, form, shape=value.shape, **fields)
            op.set_operands(operands)
        for result, layout in zip(match.root.results, layouts, strict=True):
            if layout != ROW_MAJOR and result.users:
                give(result, layout, match.root)
    erase_dead(conversions)

"""Pipelines and their text form: `builtin.module(func.func(cse),partition{target=c})`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ir.core.dialect import find_op
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.rewrite.options import configure, format_options, split_outside_brackets
from ir.rewrite.passes import PASSES, Pass
from ir.support.diagnostics import warn
from ir.support.errors import Error

ANY_ANCHOR = "any"

_ITEM = re.compile(r"([\w.$-]+)\s*(?:\{(.*)\}|\((.*)\))?", re.DOTALL)
_MAX_NESTING = 100


class Nested(NamedTuple):
    """Steps that run on each op named `anchor` directly inside the current one."""

    anchor: str
    steps: Sequence[Pass | Nested]


Step = Pass | Nested


def find_pass(name: str) -> type[Pass] | None:
    """By its name or, with a warning, by an old one."""
    if kind := PASSES.find(name):
        return kind
    for current in PASSES.names():
        kind = PASSES.get(current)
        if name in kind.old_names:
            warn(f"pass '{name}' is now called '{current}'")
            return kind
    return None


def make_pass(name: str, options: str = "") -> Pass:
    return configure(find_pass(name) or PASSES.get(name), options)


def runs_nested(kind: type[Pass]) -> bool:
    return kind.run_nested is not Pass.run_nested


def parse_pipeline(text: str) -> list[Step]:
    """The outer `builtin.module(...)` may be left out."""
    steps = _parse_steps(text, ModuleOp.name, 0)
    if len(steps) == 1 and isinstance(steps[0], Nested) and steps[0].anchor in (ModuleOp.name, ANY_ANCHOR):
        return list(steps[0].steps)
    return steps


def _parse_steps(text: str, anchor: str, depth: int) -> list[Step]:
    if depth > _MAX_NESTING:
        raise Error(f"the pipeline is nested more than {_MAX_NESTING} deep")
    steps: list[Step] = []
    for item in split_outside_brackets(text, ",") if text.strip() else ():
        parts = _ITEM.fullmatch(item.strip())
        if parts is None:
            raise Error(f"expected PASS, PASS{{OPTIONS}} or OP(PASSES) in the pipeline, but found '{item}'")
        name, options, inner = parts.groups()
        if inner is not None:
            _check_anchor(name)
            steps.append(Nested(name, _parse_steps(inner, name, depth + 1)))
            continue
        step = make_pass(name, options or "")
        if anchor not in (ModuleOp.name, ANY_ANCHOR) and not runs_nested(type(step)):
            raise Error(f"pass '{name}' runs on a whole module, so it cannot stand in '{anchor}(...)'")
        steps.append(step)
    return steps


def _check_anchor(name: str) -> None:
    kind = None if name == ANY_ANCHOR else find_op(name)
    if name != ANY_ANCHOR and (kind is None or Trait.ISOLATED not in kind.traits):
        hint = f"; options go in braces: {name}{{...}}" if PASSES.find(name) else ""
        raise Error(f"passes cannot be nested under '{name}': use builtin.module, func.func or any{hint}")


def format_pipeline(steps: Sequence[Step], anchor: str = ModuleOp.name) -> str:
    def format_step(step: Step) -> str:
        if isinstance(step, Nested):
            return format_pipeline(step.steps, step.anchor)
        options = format_options(step)
        return f"{step.name}{{{options}}}" if options else step.name

    return f"{anchor}({','.join(map(format_step, steps))})"

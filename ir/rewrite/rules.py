"""Rewrite rules, and the driver that applies them until nothing changes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, get_args

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.kernel import Movement
from ir.core.operation import Op, Value
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error
from ir.support.location import fuse_locations

T = TypeVar("T")

_REWRITES_PER_OP = 100
"""Past this many rewrites for each op of the input, the rules are taken to undo each other."""


@dataclass(frozen=True)
class Miss:
    """Why something that looked applicable was not."""

    reason: str


Rewrite = Value | Sequence[Value] | Miss | None


@dataclass(frozen=True)
class Rule:
    name: str
    root: Any
    """An op class, or a union of them."""
    apply: Callable[[Any, Builder], Rewrite]


def rule(function: Callable[[Any, Builder], Rewrite]) -> Rule:
    """Make a rule for the ops named by the annotation of the function's first parameter.

    A rule builds the replacements of the op's results and returns them. It changes nothing that exists.
    """
    root = function.__annotations__[function.__code__.co_varnames[0]]
    if isinstance(root, str):
        root = eval(root, vars(sys.modules[function.__module__]))
    return Rule(function.__name__, root, function)


def expand(kind: Any) -> Rule:
    """The rule that opens each op of a class, or of a union of them, into the parts that its `legalize` builds."""
    for each in get_args(kind) or (kind,):
        if not (isinstance(each, type) and issubclass(each, Op)):
            raise Error(f"expand takes an op class, such as api.nn.Conv, not {each!r}")
        if not each.defines("legalize"):
            raise Error(f"{each.name or each.__name__} has no parts to expand into: write an @api.rule for it")
    return Rule("expand", kind, lambda op, build: op.legalize(build))


def is_dead(op: Op) -> bool:
    return not any(result.users for result in op.results) and Trait.TERMINATOR not in op.traits and op.is_pure


def _producers(op: Op) -> list[Op]:
    """The ops whose results `op` reads, itself or in its regions."""
    readers = op.walk() if op.regions else (op,)
    return [operand.producer for reader in readers for operand in reader.operands if operand.producer]


def erase_dead(ops: Iterable[Op]) -> list[Op]:
    """Erase those of `ops` that are dead, and then whatever only they used. Gives the erased ops."""
    erased = []
    pending = list(ops)
    while pending:
        op = pending.pop()
        if op.parent is not None and is_dead(op):
            pending += _producers(op)
            op.erase()
            erased.append(op)
    return erased


def built_before(op: Op, make: Callable[[Builder], T]) -> tuple[T, list[Op]]:
    """What `make` gives when it builds in front of `op`, and the ops that it has put there."""
    mark, created = op.previous, []
    outcome, new = make(Builder.before(op)), op.previous
    while new is not None and new is not mark:
        created.append(new)
        new = new.previous
    return outcome, created[::-1]


def _only_moves(op: Op) -> bool:
    return isinstance(op, Movement)


def _try_rule(rule: Rule, op: Op) -> list[Op] | Miss | None:
    """Commit what `rule` builds in place of `op`, and give the new ops; or leave no trace."""
    outcome, created = built_before(op, partial(rule.apply, op))
    if outcome is None or isinstance(outcome, Miss):
        for new in reversed(created):
            new.erase()
        return outcome
    values = (outcome,) if isinstance(outcome, Value) else outcome
    if [value.type for value in values] != [result.type for result in op.results]:
        found = ", ".join(str(value.type) for value in values)
        raise op.error(f"was replaced by rule '{rule.name}' with values of other types: {found}")
    producers = _producers(op)
    op.replace_with(values)
    absorbed = [dead for dead in reversed(erase_dead(producers)) if Trait.CONSTANT not in dead.traits]
    if absorbed:
        # The first name is the one that users see, so it goes to an op that computes.
        location = fuse_locations(each.location for each in sorted([*absorbed, op], key=_only_moves))
        for new in created:
            if new.location is op.location and Trait.CONSTANT not in new.traits:
                new.location = location
    return created


def apply_rules(
    ops: Iterable[Op], rules: Sequence[Rule], on_miss: Callable[[Op, Rule, Miss], None] | None = None
) -> int:
    """Rewrite `ops` and what they become, in order, erasing dead ops. Gives the number of rewrites."""
    pending = dict.fromkeys(reversed(list(ops)))
    limit = _REWRITES_PER_OP * (len(pending) + 10)
    applicable: dict[type[Op], list[Rule]] = {}
    rewrites = 0
    while pending:
        op, _ = pending.popitem()
        if op.parent is None or erase_dead([op]):
            continue
        if type(op) not in applicable:
            applicable[type(op)] = [rule for rule in rules if isinstance(op, rule.root)]
        for candidate in applicable[type(op)]:
            users = [user for result in op.results for user in result.users]
            outcome = _try_rule(candidate, op)
            if isinstance(outcome, Miss) and on_miss:
                on_miss(op, candidate, outcome)
            if not isinstance(outcome, list):
                continue
            rewrites += 1
            if rewrites > limit:
                raise DiagnosticError(f"rewriting never ends; the last rule was '{candidate.name}'", op.location)
            pending.update(dict.fromkeys(reversed([*outcome, *users])))
            break
    return rewrites

"""Covers ops with a back end's patterns, and keeps the reason for each op that is left."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from ir.core.kernel import TensorOp
from ir.core.operation import Op
from ir.rewrite.rules import Miss
from ir.support.errors import Error
from ir.support.location import short_name
from ir.target.blame import blaming
from ir.target.device import Device
from ir.target.layouts import ROW_MAJOR
from ir.target.patterns import Match, Pattern


class Claims:
    """Asks one back end, on one device, what it takes."""

    def __init__(self, backend: Any, device: Device | None) -> None:
        self.backend, self.device = backend, device
        with blaming(backend.name, "listing its patterns"):
            self.patterns = backend.patterns
        self._rooted: dict[type[Op], list[Pattern]] = {}
        self._places: dict[type[Op], list[str]] = {}
        self._misses: dict[Op, dict[str, None]] = {}

    def cover(self, ops: Sequence[Op]) -> list[Match]:
        """Disjoint matches among `ops`, which are in order. Later ops choose first, so patterns reach back."""
        free = set(ops)
        matches = []
        for root in reversed(ops):
            if root in free and (match := self.match(root, free)):
                free.difference_update(match.ops)
                matches.append(match)
        return matches[::-1]

    def steps(self, ops: Sequence[Op]) -> list[Match]:
        """All of a region's `ops`, grouped by the patterns. An op that fits none is a match named after itself."""
        matches = {match.root: match for match in self.cover(ops)}
        free = set(ops).difference(*(match.ops for match in matches.values()))
        for op in reversed(ops):
            if op in free:
                # A check may have looked at neighbours that are now outside the region.
                alone = Match(op.name, (op,), self.backend, self.device)
                matches[op] = self.match(op, free, checked=False) or alone
                free.difference_update(matches[op].ops)
        return [matches[op] for op in ops if op in matches]

    def match(self, root: Op, free: Collection[Op], checked: bool = True) -> Match | None:
        """The first pattern that fits at `root`, with ops of `free` alone."""
        if type(root) not in self._rooted:
            self._rooted[type(root)] = [
                pattern for pattern in self.patterns if any(isinstance(root, tree.kinds) for tree in pattern.trees)
            ]
        for pattern in self._rooted[type(root)]:
            for ops in pattern.bindings(root):
                if not all(op in free for op in ops):
                    continue
                match = Match(pattern.name, ops, self.backend, self.device, asked=pattern.layouts)
                reason = _escape(match) or _unread(pattern, ops) or _missing_axis(match)
                reason = reason or (self._check(pattern, match) if checked else None)
                if reason is None:
                    return match
                for op in ops:
                    self._misses.setdefault(op, {})[reason] = None
        return None

    def _check(self, pattern: Pattern, match: Match) -> str | None:
        if pattern.check is None:
            return None
        with blaming(self.backend.name, f"checking pattern '{pattern.name}' at '{short_name(match.root.label)}'"):
            outcome: object = pattern.check(match)
        if outcome is not None and not isinstance(outcome, Miss):
            raise Error(
                f"the check of pattern '{pattern.name}' in back end '{self.backend.name}' returned {outcome!r}: "
                "return None to accept, or api.Miss(reason) to decline"
            )
        return None if outcome is None else str(outcome.reason)

    def patterns_with(self, op: Op) -> list[str]:
        """The names of the patterns that have a place for an op of this kind."""
        if type(op) not in self._places:
            trees = ((pattern.name, tree) for pattern in self.patterns for tree in pattern.trees)
            names = (name for name, tree in trees if any(isinstance(op, node.kinds) for node in tree.walk()))
            self._places[type(op)] = list(dict.fromkeys(names))
        return self._places[type(op)]

    def has_place_for(self, kind: type[Op]) -> bool:
        nodes = (node for pattern in self.patterns for tree in pattern.trees for node in tree.walk())
        return any(issubclass(kind, node.kinds) for node in nodes)

    def reads(self, field: str) -> bool:
        """Whether any pattern honours this opt-in field."""
        return any(field in pattern.reads for pattern in self.patterns)

    def reason(self, op: Op) -> str:
        """Why `op` is in no match."""
        if op in self._misses:
            return "; ".join(self._misses[op])
        names = [f"'{name}'" for name in self.patterns_with(op)]
        return f"{op.name} is taken only as part of {' or '.join(names)}" if names else f"no pattern for {op.name}"


def _escape(match: Match) -> str | None:
    for op in match.ops[:-1]:
        if any(user not in match.ops for result in op.results for user in result.users):
            return f"the result of {op.name} is also used outside pattern '{match.name}'"
    return None


def _missing_axis(match: Match) -> str | None:
    if match.asked is ROW_MAJOR:
        return None
    for value, layout in zip((*match.inputs, *match.root.results), match.layouts, strict=True):
        if not layout.fits(len(value.shape)):
            return f"{value.type} has too few axes for the layout of pattern '{match.name}'"
    return None


def _unread(pattern: Pattern, ops: Sequence[Op]) -> str | None:
    for op in ops:
        for field in op.opt_in_fields if isinstance(op, TensorOp) else ():
            if getattr(op, field) and field not in pattern.reads:
                return f"{op.name} has '{field}', and pattern '{pattern.name}' does not list that in 'reads'"
    return None

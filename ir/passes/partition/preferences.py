"""Resolves the user's pins and exclusions to ops."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ir.analysis.report import node_name
from ir.core.dialect import find_op
from ir.core.operation import Op
from ir.core.types import HOST
from ir.dialects import dev
from ir.passes.partition.graph import is_view
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, did_you_mean
from ir.support.location import short_name
from ir.target.backend import HOST_KIND
from ir.target.instances import Engine
from ir.target.target import Rules


class Pinned(NamedTuple):
    to: str
    engines: Sequence[Engine]
    allows_host: bool


class Preferences:
    """A `dev.pin` beats the target's rules, and a rule that names a node beats one for a kind or a glob."""

    def __init__(self, rules: Rules, engines: Sequence[Engine], ops: Sequence[Op], pins: Sequence[dev.Pin]) -> None:
        self._engines = engines
        self._named: dict[str, list[Op]] = {}
        self._of_kind: dict[str, list[Op]] = {}
        if rules.pins or rules.exclude or any(engine.entry.exclude for engine in engines):
            for op in ops:
                self._of_kind.setdefault(op.name, []).append(op)
                for name in op.location.names or [node_name(op)]:
                    for spelling in dict.fromkeys([name, short_name(name)]):
                        self._named.setdefault(spelling, []).append(op)
        self.fallback = rules.fallback
        self.pins: dict[Op, Pinned] = {}
        self._excluded = {engine: set(self._select_all(engine.entry.exclude)) for engine in engines}
        preferences = [(selector, self._resolve(to)) for selector, to in rules.pins.items()]
        preferences += [(selector, Pinned("", (), True)) for selector in rules.exclude]
        self._for_kinds = [(selector, pinned) for selector, pinned in preferences if selector not in self._named]
        self._parts: set[Op] = set()
        for selector, pinned in sorted(preferences, key=lambda wish: wish[0] in self._named):
            self.pins.update(dict.fromkeys(self._select(selector), pinned))
        placeable = set(ops) if pins else ()
        for pin in pins:
            producer = pin.x.producer
            while isinstance(producer, dev.Pin):
                producer = producer.x.producer
            if producer is None or producer not in placeable:
                raise pin.error("needs the result of an op that a back end could run")
            try:
                self.pins[producer] = self._resolve(pin.to)
            except Error as failure:
                raise pin.error(str(failure)) from None

    def _select_all(self, selectors: Sequence[str]) -> list[Op]:
        return [op for selector in selectors for op in self._select(selector)]

    def _select(self, selector: str) -> list[Op]:
        if selector in self._named:
            return self._named[selector]
        tables = (self._named, self._of_kind)
        found = [op for table in tables for name, ops in table.items() if fnmatchcase(name, selector) for op in ops]
        # One target serves many models, so it may name a kind of op that this one lacks.
        if not found and find_op(selector) is None:
            hint = did_you_mean(selector, [*map(short_name, self._named), *self._of_kind]) or "; --explain lists them"
            raise Error(f"'{selector}' matches no node and no kind of op{hint}")
        return found

    def _resolve(self, to: str) -> Pinned:
        engines = [
            engine
            for engine in self._engines
            if to in (engine.entry.kind, str(engine.entry), engine.instance, engine.instance.partition(":")[0])
        ]
        allows_host = to in (HOST_KIND, HOST, "cpu")
        if not engines and not allows_host:
            names = ", ".join([*(str(engine.entry) for engine in self._engines), HOST_KIND])
            raise Error(f"cannot pin to '{to}', which is not in the target: {names}")
        return Pinned(to, engines, allows_host)

    def inherit(self, op: Op, source: Op) -> None:
        """`op` was made from the model's op `source`. It follows that one's pin, or else the rules for its own kind."""
        for selector, pinned in self._for_kinds:
            if fnmatchcase(op.name, selector):
                self.pins[op] = pinned
        if source in self.pins:
            self.pins[op] = self.pins[source]
            self._parts.add(op)
        for engine, excluded in self._excluded.items():
            if source in excluded or any(fnmatchcase(op.name, selector) for selector in engine.entry.exclude):
                excluded.add(op)

    def objection(self, op: Op, engine: Engine) -> str | None:
        """Why the user doesn't want `engine` to take `op`."""
        pinned = self.pins.get(op)
        if pinned is not None and engine not in pinned.engines:
            return f"it is pinned to {pinned.to}" if pinned.to else "it is excluded"
        return "it is excluded" if op in self._excluded[engine] else None

    def insists(self, op: Op) -> bool:
        """Whether it would be an error for the host to run `op`."""
        return not (self.pins[op].allows_host if op in self.pins else self.fallback or is_view(op))

    def check_host(self, op: Op, declined: Sequence[tuple[str, str]]) -> None:
        # A pin is met where the op's costliest part has gone; had that been declined, the op would be whole again.
        if not self.insists(op) or (op in self._parts and self.fallback):
            return
        why = "would fall back to the host, which is forbidden"
        if op in self.pins and op not in self._parts:
            why = f"is pinned to {self.pins[op].to}, which declined it"
        reasons = "".join(f"\n  {backend} declined: {reason}" for backend, reason in declined)
        raise DiagnosticError(f"{op.name} {why}{reasons}", op.location)

"""Resolves the user's pins and exclusions to ops."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ir.core.operation import Op
from ir.core.types import HOST
from ir.dialects import dev
from ir.passes.partition.graph import is_view
from ir.passes.selectors import Selectors
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error
from ir.target.backend import HOST_KIND
from ir.target.instances import Engine
from ir.target.target import Rules


class Pinned(NamedTuple):
    to: str
    engines: Sequence[Engine]
    allows_host: bool


def names_for(engine: Engine) -> set[str]:
    """What a pin may call it."""
    return {engine.entry.kind, str(engine.entry), engine.instance, engine.instance.partition(":")[0]}


class Preferences:
    """A `dev.pin` beats the target's rules, and a rule that names a node beats one for a kind or a glob."""

    def __init__(self, rules: Rules, engines: Sequence[Engine], ops: Sequence[Op], pins: Sequence[dev.Pin]) -> None:
        self._engines = engines
        has_selectors = rules.pins or rules.exclude or any(engine.entry.exclude for engine in engines)
        selectors = Selectors(ops if has_selectors else ())
        self.fallback = rules.fallback
        self.pins: dict[Op, Pinned] = {}
        self._excluded = {engine: set(selectors.select_all(engine.entry.exclude)) for engine in engines}
        preferences = [(selector, self._resolve(to)) for selector, to in rules.pins.items()]
        preferences += [(selector, Pinned("", (), True)) for selector in rules.exclude]
        self._for_kinds = [(selector, pinned) for selector, pinned in preferences if selector not in selectors.named]
        self._parts: set[Op] = set()
        for selector, pinned in sorted(preferences, key=lambda wish: wish[0] in selectors.named):
            self.pins.update(dict.fromkeys(selectors.select(selector), pinned))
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

    def _resolve(self, to: str) -> Pinned:
        engines = [engine for engine in self._engines if to in names_for(engine)]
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
        advice = "To let the host have it, list it under 'exclude'"
        if op in self.pins and op not in self._parts:
            why = f"is pinned to {self.pins[op].to}, which declined it"
            advice = "Pin it elsewhere, or remove the pin"
        reasons = "".join(f"\n  {backend} declined: {reason}" for backend, reason in declined)
        raise DiagnosticError(f"{op.name} {why}{reasons}\n{advice}.", op.location)

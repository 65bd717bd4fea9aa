"""Offers a graph to the back end under test, and watches how far its checks get."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from types import CodeType, FrameType, SimpleNamespace
from typing import Any, NamedTuple, TypeGuard

from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.passes.partition.fitting import Fitting
from ir.passes.quantize import Calibration
from ir.rewrite.rules import Rule
from ir.target.claims import Claims
from ir.target.contract import requests_of
from ir.target.instances import Engine
from ir.target.patterns import Check, Match

Path = frozenset[tuple[int, int, int]]
"""The instructions that the back end ran: each by its code, its offset, and how often it had run before."""

_COUNTED_REPEATS = 6
_LIBRARIES = frozenset({"ir", "numpy", "ml_dtypes", *sys.stdlib_module_names})


class Claim(NamedTuple):
    pattern: str
    ops: tuple[Op, ...]
    """The graph's own, before any `prepare` or conversion."""


class Answer(NamedTuple):
    claims: list[Claim]
    reason: str
    """Why the last op is in none of them."""


def offer(engine: Engine, module: ModuleOp, ops: Sequence[Op]) -> Answer:
    """What the back end would take of `ops`, whatever it costs. The graph stays as it is."""
    requests = requests_of(engine.backend)
    if not (requests.prepare or requests.precisions):
        claims = Claims(engine.backend, engine.device)
        return Answer([Claim(match.name, match.ops) for match in claims.cover(ops)], claims.reason(ops[-1]))
    copies: dict[Value, Value] = {}
    module.clone(copies)
    originals = {copy: op for op in ops if (copy := copies[op.results[0]].producer)}
    last = list(originals)[-1]
    assert last.parent is not None
    fitting = Fitting(last.parent, list(originals), engine, Calibration())
    found = []
    for match in fitting.matches(lambda op, source: None):
        sources = {originals[fitting.trial.lineages[op].source] for op in match.ops}
        # A conversion that the back end runs itself is no claim on the op that it serves.
        if not all(map(fitting.trial.is_glue, match.ops)):
            found.append(Claim(match.name, tuple(op for op in ops if op in sources)))
    return Answer(found, fitting.reason(last) if last.parent else "")


class Watcher:
    """Traces the back end's own checks and rules. A longer path has usually passed more of a check's conditions."""

    def __init__(self, engine: Engine) -> None:
        self.hints: list[int] = []
        """The numbers in the code that it ran, in its options and in its reasons, and less often their neighbours."""
        self._mentioned: set[int] = set()
        self._traced: dict[int, CodeType] = {}
        """By identity, since hashing code is slow."""
        self._counts = Counter[tuple[int, int]]()
        self._backend, self._engine = engine.backend, replace(engine, backend=self._stand_in(engine))
        self._note(*getattr(engine.backend, "__dict__", {}).values())

    def offer(self, module: ModuleOp, ops: Sequence[Op]) -> tuple[Answer, Path]:
        self._counts.clear()
        answer, counts = offer(self._engine, module, ops), self._counts.items()
        return answer, frozenset((*place, at) for place, count in counts for at in range(min(count, _COUNTED_REPEATS)))

    def _stand_in(self, engine: Engine) -> Any:
        """Makes the back end's claims. Tracing all of an offer, and not just these calls, would triple its time."""
        requests = requests_of(engine.backend)
        return SimpleNamespace(
            name=engine.backend.name,
            patterns=[
                replace(each, check=each.check and partial(self._check, each.check))
                for each in Claims(engine.backend, engine.device).patterns
            ],
            prepare=tuple(
                replace(step, apply=partial(self._call, step.apply)) if _is_own_rule(step) else step
                for step in requests.prepare
            ),
            precision=engine.backend.precision if requests.precisions else None,
            quantization=requests.quantization,
        )

    def _note(self, *things: object) -> None:
        for thing in things:
            if isinstance(thing, tuple | list | set | frozenset | range) and len(thing) <= 16:
                self._note(*thing)
            elif type(thing) is int and abs(thing) <= 2048 and thing not in self._mentioned:
                self._mentioned.add(thing)
                self.hints += [*[thing] * 5, thing - 1, thing + 1, 2 * thing]

    def note_reason(self, reason: str) -> None:
        self._note(*map(int, re.findall(r"\b\d{1,4}\b", reason)[:4]))

    def _check(self, check: Check, match: Match) -> Any:
        return self._call(check, replace(match, backend=self._backend))

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        earlier = sys.gettrace()
        sys.settrace(self._enter)
        try:
            return function(*arguments)
        finally:
            sys.settrace(earlier)

    def _enter(self, frame: FrameType, event: str, argument: object) -> Any:
        if _is_library(str(frame.f_globals.get("__name__"))):
            return None
        if id(code := frame.f_code) not in self._traced:
            self._traced[id(code)] = code
            captured = (frame.f_locals.get(name) for name in code.co_freevars)
            self._note(*code.co_consts, *map(frame.f_globals.get, code.co_names), *captured)
        frame.f_trace_opcodes = True
        return self._step

    def _step(self, frame: FrameType, event: str, argument: object) -> Any:
        self._counts[id(frame.f_code), frame.f_lasti] += 1
        return self._step


@cache
def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES and not module.startswith("ir.backends")


def _is_own_rule(step: object) -> TypeGuard[Rule]:
    return isinstance(step, Rule) and not _is_library(str(getattr(step.apply, "__module__", "")))

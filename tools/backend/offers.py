"""Offers a graph to the back end under test, and watches how far its checks get."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.passes.partition.fitting import Fitting
from ir.passes.quantize import Calibration
from ir.target.claims import Claims
from ir.target.contract import requests_of
from ir.target.instances import Engine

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
    """Traces the back end's own Python. A longer path has usually passed more of a check's conditions."""

    def __init__(self, engine: Engine) -> None:
        self.hints: list[int] = []
        """The numbers in the code that it ran, in its options and in its reasons, and less often their neighbours."""
        self._mentioned: set[int] = set()
        self._traced: dict[int, CodeType] = {}
        """By identity, since hashing code is slow."""
        self._note(*getattr(engine.backend, "__dict__", {}).values())

    def _note(self, *things: object) -> None:
        for thing in things:
            if isinstance(thing, tuple | list | set | frozenset | range) and len(thing) <= 16:
                self._note(*thing)
            elif type(thing) is int and abs(thing) <= 2048 and thing not in self._mentioned:
                self._mentioned.add(thing)
                self.hints += [*[thing] * 5, thing - 1, thing + 1, 2 * thing]

    def note_reason(self, reason: str) -> None:
        self._note(*map(int, re.findall(r"\b\d{1,4}\b", reason)[:4]))

    def _traces(self, frame: FrameType) -> bool:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] in _LIBRARIES and not module.startswith("ir.backends"):
            return False
        if id(code) not in self._traced:
            self._traced[id(code)] = code
            captured = (frame.f_locals.get(name) for name in code.co_freevars)
            self._note(*code.co_consts, *map(frame.f_globals.get, code.co_names), *captured)
        return True

    @contextmanager
    def watching(self) -> Iterator[set[tuple[int, int, int]]]:
        """The set holds the path once the block has ended."""
        counts, earlier = Counter[tuple[int, int]](), sys.gettrace()
        path: set[tuple[int, int, int]] = set()

        def step(frame: FrameType, event: str, argument: object) -> Any:
            counts[id(frame.f_code), frame.f_lasti] += 1
            return step

        def enter(frame: FrameType, event: str, argument: object) -> Any:
            if not self._traces(frame):
                return None
            frame.f_trace_opcodes = True
            return step

        sys.settrace(enter)
        try:
            yield path
        finally:
            sys.settrace(earlier)
            path.update((*place, at) for place, count in counts.items() for at in range(min(count, _COUNTED_REPEATS)))

"""Searches for graphs that a back end claims, and that differ as much as they can from those that it has run.

A graph is made of named choices. The search changes a few choices of an earlier graph, and keeps the new one if it
takes the back end's checks down a new path, or is accepted with something new. So it climbs toward a narrow check one
condition at a time, and then spreads out inside it.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ir.core.dialect import DIALECTS
from ir.core.facts import Trait
from ir.core.kernel import TensorOp
from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.rewrite.rules import Rule
from ir.support.errors import Error
from ir.support.location import NameLocation
from ir.support.progress import doing
from ir.target import patterns
from ir.target.claims import Claims
from ir.target.contract import requests_of
from ir.target.instances import Engine
from ir.target.patterns import Pattern, PatternNode

from .cases import Case
from .coverage import Coverage, Feature, features_of
from .draws import MOST_ELEMENTS, Choices, Draw
from .fields import draw_op, examples_of
from .offers import Answer, Path, Watcher, offer

_MOST_DRAWS, _ENOUGH_DRAWS, _PATIENCE = 3000, 800, 15
"""For one graph: while none is accepted, once some are, and since the last that was accepted with a new feature."""
_LEAST_DRAWS, _DRAWS_PER_GRAPH = 40, 8
"""Fewer are enough where few graphs are wanted, since those could not run all that a longer search finds."""
_CANDIDATES = 20
_INVALID = (Error, ValueError, IndexError, ZeroDivisionError)


def _concrete(node: PatternNode) -> list[type[Op]]:
    dialects = [nn.dialect, *(dialect for dialect, _ in DIALECTS.from_plugins().values())]
    kinds = dict.fromkeys([*(kind for dialect in dialects for kind in dialect.ops.values()), *node.kinds])
    return [
        kind
        for kind in kinds
        if kind.name and kind.operand_fields and not kind.region_fields and Trait.TERMINATOR not in kind.traits
        if issubclass(kind, node.kinds) and kind is not nn.Foreign
    ]


class _Candidate(NamedTuple):
    case: Case
    features: frozenset[Feature]
    path: Path


class PatternSearch:
    def __init__(self, engine: Engine, pattern: Pattern, chance: random.Random) -> None:
        self.pattern, self._engine, self._watcher, self._random = pattern, engine, Watcher(engine), chance
        self._kinds = {node: _concrete(node) for tree in pattern.trees for node in tree.walk()}
        roots = (step.root if isinstance(step, Rule) else TensorOp for step in requests_of(engine.backend).prepare)
        self._prepared = list(dict.fromkeys(kind for root in roots for kind in _concrete(patterns.op(root))))
        """The ops that `prepare` may turn into the pattern's first."""
        kinds = list(dict.fromkeys(kind for each in self._kinds.values() for kind in each))
        for kind in (*kinds, *self._prepared):
            examples_of(kind)  # Later, an error in them would pass for a graph that is not valid.
        self.coverage = Coverage(kinds)
        self._declined: list[tuple[int, Choices]] = []
        """Each with the length of its path."""
        self._accepted: list[Choices] = []
        self._seen: set[object] = set()
        """The steps in the paths of all graphs."""
        self._run: set[object] = set()
        """Those of the graphs that were handed out."""
        self._candidates: list[_Candidate] = []
        self._has_run = False

    @property
    def is_exhausted(self) -> bool:
        """Whether it has handed out all that it has found so far."""
        return not any(each.features - self.coverage.tested for each in self._candidates)

    def next_case(self, enough_draws: int) -> Case | None:
        """It draws until nothing new has been accepted for a while; a longer while, the first time."""
        patience, idle = _PATIENCE * (1 if self._has_run else 10), 0
        for number in range(_MOST_DRAWS):
            known = len(self.coverage.accepted)
            self._explore()
            idle = idle + 1 if known == len(self.coverage.accepted) else 0
            if (idle >= patience or number >= enough_draws) and (best := self._best()):
                return best
        while self._candidates:
            if best := self._best():
                return best
        return None

    def _best(self) -> Case | None:
        """Takes it from the candidates. Only this one is evaluated, which costs more than drawing it."""
        if not self._candidates:
            return None
        best, *rest = sorted(self._candidates, key=self._novelty, reverse=True)
        self._candidates, covered = [], set(self.coverage.tested)
        for each in rest:
            if len(self._candidates) < _CANDIDATES or not each.features <= covered:
                self._candidates.append(each)
                covered |= each.features
        if not _is_telling(best.case, best.case.ops):
            return None
        self._run |= best.path
        self._has_run = True
        return best.case

    def _novelty(self, candidate: _Candidate) -> tuple[int, int]:
        """A new branch of a check may stand for a special case in the code generator."""
        features, pairs = self.coverage.novelty(candidate.features)
        return features + bool(candidate.path - self._run), pairs

    def _draw(self, case: Case, may_fail: bool = True) -> Draw:
        chance, kept = self._random, None
        if self._accepted and (not may_fail or chance.random() < 0.65):
            kept = chance.choice(self._accepted[-chance.choice((4, 16, len(self._accepted))) :])
        elif self._declined and chance.random() < 0.7:
            kept = max(chance.choices(self._declined, k=chance.choice((1, 4, 16))), key=lambda each: each[0])[1]
        changed = chance.sample(list(kept), min(len(kept), chance.choice((1, 2, 3, 5, 8)))) if kept else ()
        return Draw(case, chance, self._watcher.hints, kept, changed)

    def _explore(self) -> None:
        draw, coverage = self._draw(Case()), self.coverage
        try:
            ops = self._build(draw, None)
        except _INVALID as failure:
            if not coverage.refusals and isinstance(failure, Error):
                coverage.refusals[f"no valid graph was found ({failure})"] += 1
            return
        draw.case.end.set_operands(ops[-1].results)
        draw.case.function.infer_type()
        answer, path = self._watcher.offer(draw.case.module, ops)
        features = features_of(ops)
        is_new = not path <= self._seen
        self._seen |= path
        coverage.offered |= features
        if reason := self._refusal(answer, ops):
            self._watcher.note_reason(reason)
            coverage.refusals[reason] += 1
            # Some that are no better are kept too, so that the search can cross a plateau.
            if is_new or not self._declined or self._random.random() < 0.03:
                self._declined.append((len(path), draw.made))
        else:
            if is_new or not features <= coverage.accepted or self._random.random() < 0.1:
                self._accepted.append(draw.made)
            coverage.accepted |= features
            self._candidates.append(_Candidate(draw.case, features, path))

    def _refusal(self, answer: Answer, ops: Sequence[Op]) -> str | None:
        claims, reason = answer
        if any(claim.pattern == self.pattern.name and len(claim.ops) == len(ops) for claim in claims):
            return None
        winners = [claim.pattern for claim in claims if ops[-1] in claim.ops and claim.pattern != self.pattern.name]
        return f"pattern '{winners[0]}' wins" if winners else reason or "its ops are claimed only in part"

    def extend(self, case: Case, start: Value) -> Op | None:
        """Add ops after `start` that the back end claims by this pattern, or else leave no op behind."""
        before = set(case.ops)
        with suppress(*_INVALID):
            ops = self._build(self._draw(case, may_fail=False), start)
            case.end.set_operands([*case.end.operands, *ops[-1].results])
            case.function.infer_type()
            if self._refusal(offer(self._engine, case.module, ops), ops) is None and _is_telling(case, ops):
                return ops[-1]
        case.end.set_operands([value for value in case.end.operands if value.producer in before])
        for op in reversed(case.ops):
            if op not in before:
                op.erase()
        return None

    def _build(self, draw: Draw, start: Value | None) -> list[Op]:
        made: dict[PatternNode, Op] = {}
        self._instantiate(draw, draw.any("tree", *self.pattern.trees), start, made)
        return list(made.values())

    def _instantiate(self, draw: Draw, node: PatternNode, start: Value | None, made: dict[PatternNode, Op]) -> None:
        case, given = draw.case, dict[int, Value]()
        for position, operand in enumerate(node.operands):
            if operand:
                if operand not in made:
                    self._instantiate(draw, operand, start, made)
                given[position] = made[operand].results[0]
                # Siblings that start from one value are likely to end with shapes that fit together.
                start = start or next(iter(made.values())).operands[0]
        draw.scope = f"{len(made)}."
        kinds = self._kinds[node]
        if not made and self._prepared and draw.any("prepared", False, True, True):
            kinds = self._prepared
        kind = draw.any("op class", *kinds)
        operands, attributes = draw_op(draw, kind, next(iter(given.values()), start))
        if given and not node.any_operand:
            operands = [given.get(position, operand) for position, operand in enumerate(operands)]
        case.build.location = NameLocation(f"{kind.name.rpartition('.')[2]}_{len(case.ops)}")
        op = made[node] = case.build.op(kind, *operands, **attributes)
        op.verify()
        if not all(result.shaped.is_static and 0 < result.shaped.count <= MOST_ELEMENTS for result in op.results):
            raise ValueError("too large")


def _is_telling(case: Case, ops: Sequence[Op]) -> bool:
    """Whether the result is one that all back ends must agree on, and varies enough to show a fault."""
    try:
        result = case.array(ops[-1].results[0])
    except _INVALID:
        return False
    return result.size < 4 or bool(np.any(result != result.flat[0]))


class Graphs:
    def __init__(self, engine: Engine, seed: int, wanted: int) -> None:
        self._engine, self._random = engine, random.Random(seed)
        self._enough_draws = min(_ENOUGH_DRAWS, max(_LEAST_DRAWS, _DRAWS_PER_GRAPH * wanted))
        self.searches = [
            PatternSearch(engine, pattern, self._random) for pattern in Claims(engine.backend, engine.device).patterns
        ]
        self._fruitful = list(self.searches)

    @property
    def is_exhausted(self) -> bool:
        return all(search.is_exhausted for search in self._fruitful)

    def __iter__(self) -> Iterator[Case]:
        """Serves the patterns in turn; but after one turn for all, those that have found something new get more."""
        while self._fruitful:
            for is_extra in (False, True, True):
                for search in list(self._fruitful):
                    if is_extra and search.is_exhausted:
                        continue
                    doing(f"searching for a graph of pattern '{search.pattern.name}'")
                    if case := search.next_case(self._enough_draws):
                        yield self._extended(case)
                    else:
                        self._fruitful.remove(search)

    def _extended(self, case: Case) -> Case:
        """With further steps, so that values pass through scratch space and are shared."""
        chance, roots = self._random, case.ops[-1:]
        wanted = chance.choice((1, 1, 2, 3, 5))
        for _ in range(3 * wanted):
            if len(roots) < wanted and (
                root := chance.choice(self._fruitful).extend(case, chance.choice(roots).results[0])
            ):
                roots.append(root)
        # The first result is the one that was chosen for what it tests, so no later step may hide it.
        outputs = [
            y for root in roots for y in root.results if root is roots[0] or len(y.users) < 2 or chance.random() < 0.3
        ]
        return case.rebuilt(case.ops, outputs)

    def record(self, case: Case) -> None:
        """Count a case that has passed. A step is tested only if its result was compared."""
        claims = offer(self._engine, case.module, case.ops).claims
        for search in self.searches:
            own = [claim.ops for claim in claims if claim.pattern == search.pattern.name]
            search.coverage.graphs += bool(own)
            for ops in own:
                if case.end in ops[-1].results[0].users:
                    search.coverage.add(features_of(ops))

"""Fits a block's ops to one back end: its `prepare`, its `precision`, its patterns, and their layouts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from ir.core.operation import Block, Op
from ir.core.types import I8, UI8, FloatType
from ir.dialects import nn
from ir.passes.partition import precision
from ir.passes.partition.layouts import apply_layouts
from ir.passes.partition.plain_forms import plain_forms
from ir.passes.partition.preparing import run_pass, run_prepare, tidy
from ir.passes.partition.trial import Trial
from ir.passes.quantize import Calibration, quantize_ops
from ir.support.diagnostics import warn
from ir.target.blame import blaming
from ir.target.claims import Claims
from ir.target.contract import requests_of
from ir.target.instances import Engine
from ir.target.layouts import ROW_MAJOR
from ir.target.patterns import Match, PatternNode

_QUANTIZE, _QUANTIZE_PARTS = "quantize", "quantize parts"

Objection = Callable[[Op, Op], str | None]
"""Why an op that was made from another is not to be offered."""


class Fitting:
    def __init__(self, block: Block, ops: Sequence[Op], engine: Engine, calibration: Calibration) -> None:
        self.trial, self._calibration = Trial(block, ops, calibration.follow), calibration
        self._engine, self._backend = engine, engine.backend
        self._prepare, self._precisions, self._constraints = requests_of(engine.backend)
        self._half = next((each for each in self._precisions if isinstance(each, FloatType)), None)
        if I8 in self._precisions and self._constraints.unsigned:
            self._precisions += (UI8,)
        self._claims = Claims(engine.backend, engine.device)
        self._prepare = (*self._prepare, *plain_forms(self._claims, ops, bool(self._precisions)))
        self._reasons: dict[Op, str] = {}
        self._has_layouts = any(pattern.layouts is not ROW_MAJOR for pattern in self._claims.patterns)
        self._returned: dict[Hashable, str] = {}
        """By `Lineage.key`, the ops that the back end handed back once they had their layouts."""
        self.rewrites = bool(self._precisions or self._prepare or self._has_layouts)

    def matches(self, objection: Objection) -> list[Match]:
        """Rewrite the block until the back end's patterns take every change, and give their matches."""
        trial = self.trial
        while True:
            self._rewrite()
            self._claims = Claims(self._backend, self._engine.device)
            self._reasons = {op: reason for op in trial.ops if (reason := self._objection(op, objection))}
            matches = self._claims.cover([op for op in trial.ops if op not in self._reasons])
            if self.settle({op for match in matches for op in match.ops}, {}):
                return self._in_layouts(matches, objection) if self._has_layouts else matches

    def _in_layouts(self, matches: list[Match], objection: Objection) -> list[Match]:
        """The matches, and those of the conversions that their layouts need."""
        trial, known = self.trial, set(self.trial.ops)
        apply_layouts(trial, matches)
        tidy(trial, hidden={op for match in matches for op in match.ops})
        new = [op for op in trial.ops if op not in known]
        self._reasons |= {op: reason for op in new if (reason := self._objection(op, objection))}
        own = self._claims.cover([op for op in new if op not in self._reasons])
        rooted = {match.root: match for match in (*matches, *(each for each in own if each.asked is ROW_MAJOR))}
        return [rooted[op] for op in trial.ops if op in rooted]

    def _objection(self, op: Op, objection: Objection) -> str | None:
        lineage = self.trial.lineages[op]
        reason = objection(op, lineage.source) if self.trial.is_new(op) else None
        return reason or self._returned.get(lineage.key) or self._wrong_precision(op)

    def settle(self, taken: Collection[Op], reasons: Mapping[Op, str]) -> bool:
        """Whether the block may stay as it is, if the back end has just these ops. If not, ask for matches again."""
        self._reasons |= reasons
        keys = {self.trial.lineages[op].key: reason for op, reason in reasons.items() if not self.trial.is_glue(op)}
        if keys and self._has_layouts:
            self._returned |= keys
            self.trial.restore()
            return False
        return self.trial.settle(taken, self._own_reason)

    def reason(self, op: Op) -> str:
        """Why the back end doesn't have `op`."""
        changes = (self.trial.change(step, op) for step in (*range(len(self._prepare)), _QUANTIZE))
        kept = [self.trial.barred[change] for change in changes if change in self.trial.barred][:1]
        if not kept or self._claims.patterns_with(op):
            kept.append(self._own_reason(op))
        return "; ".join(dict.fromkeys(kept))

    def _own_reason(self, op: Op) -> str:
        return self._reasons.get(op) or self._claims.reason(op)

    def _rewrite(self) -> None:
        """Whole layers are quantised before they are opened, so that their patches are moved about as bytes."""
        trial, is_wanted = self.trial, self._claims.patterns_with
        self._quantize(_QUANTIZE, lambda op: True)
        if I8 in self._precisions and UI8 not in self._precisions:
            precision.make_signed(trial)
        if self._prepare:
            with blaming(self._backend.name, "preparing the model"):
                run_prepare(trial, self._prepare)
            tidy(trial)
            for parts in _by_product([op for op in trial.ops if trial.is_new(op) and is_wanted(op)], trial):
                self._quantize(_QUANTIZE_PARTS, parts.__contains__)
        if self._half:
            precision.convert(trial, self._half, is_wanted)
            tidy(trial)

    def _quantize(self, step: str, is_wanted: Callable[[Op], object]) -> None:
        if I8 not in self._precisions or not self._calibration:
            return
        trial, constraints = self.trial, self._constraints
        ops = [op for op in trial.ops if precision.floats_of(op) and trial.allows(step, op) and is_wanted(op)]
        if ops:
            keeps_sums = any(map(_gives_sums, (tree for pattern in self._claims.patterns for tree in pattern.trees)))
            run_pass(trial, step, lambda _: quantize_ops(ops, self._calibration, constraints, keeps_sums), "quantised")

    def _wrong_precision(self, op: Op) -> str | None:
        if not self._claims.patterns_with(op) or not (reason := precision.wrong_precision(op, self._precisions)):
            return None
        for step in (precision.CONVERT, _QUANTIZE_PARTS, _QUANTIZE):
            if declined := self.trial.barred.get(self.trial.change(step, op)):
                return declined
        needs_integers = not self._half and precision.floats_of(op)
        return (self._calibration.objection(op) if needs_integers else None) or reason

    def warn_of_floats(self) -> None:
        """Otherwise the model would run on the host, and only the report would say why."""
        layers = [op for op in self.trial.ops if isinstance(op, nn.Conv | nn.MatMul) and precision.floats_of(op)]
        if layers and I8 in self._precisions and not self._half and not self._calibration:
            why = self._calibration.objection(layers[0])
            warn(f"back end '{self._backend.name}' computes in i8, and gets no float layer: {why}", layers[0].location)


def _by_product(parts: Sequence[Op], trial: Trial) -> list[set[Op]]:
    """Groups with at most one product of each of the model's ops, so that one can be put back without the others."""
    groups, products = defaultdict[int, set[Op]](set), Counter[Op]()
    for op in parts:
        source = trial.lineages[op].source
        products[source] += isinstance(op, nn.MatMul | nn.Conv)
        groups[max(products[source], 1)].add(op)
    return list(groups.values())


def _gives_sums(tree: PatternNode) -> bool:
    """Whether it fits a product that is not requantised."""
    has_product = any(issubclass(kind, node.kinds) for node in tree.walk() for kind in (nn.Conv, nn.MatMul))
    return has_product and not any(node.kinds == (nn.Requantize,) for node in tree.walk())

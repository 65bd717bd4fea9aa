"""`--measure`: chooses a placement by timing it.

Each back end is asked which regions it would take. Each region is timed by itself, copies included, beside the host's
kernels for the same ops. Those times suggest a few placements, which then race as whole models.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ir.analysis.report_text import duration
from ir.core import metadata
from ir.core.module import ModuleOp
from ir.driver.lowering import lower
from ir.driver.options import Options
from ir.passes.partition.costs import work_of
from ir.rewrite.staging import has_passed
from ir.support.errors import Error, counted
from ir.support.lazy import Array
from ir.support.progress import doing
from ir.target.parsing import parse_target
from ir.target.target import Rules

from ..limits import coarsest
from .contenders import Contender, Field, Nodes, Shares
from .pieces import Piece, Pieces
from .trials import Race, Trial

_MOST_OF_THE_WORK = 0.8
"""A region with this share of the work is timed within the whole model, whose code the final then uses."""
_MOST_FORMS = 12
"""How many distinct regions of one back end are timed, costliest first."""
_PROBED_OPS, _PROBED_SHARE = 8, 0.1
"""A region of this many ops is slow to compile, so one op of each kind that has this share of its work goes first."""
_HOPELESS, _LAUNCH_SECONDS = 4, 1e-4
"""How many times slower than the host those must all be, beyond their copies and a launch, to give up."""
_MARGIN = 1.02
"""A placement must beat a simpler one by this much."""
_PIECE_TURNS, _FINAL_TURNS = (3, 0.02), (9, 0.15)
"""Their number, and the seconds of each."""


class _Timing(NamedTuple):
    seconds: float
    on_host: float
    failure: str | None

    @staticmethod
    def of(trial: Trial, host: Trial) -> _Timing:
        return _Timing(trial.seconds, host.seconds, trial.failure)

    def __str__(self) -> str:
        return self.failure or f"{duration(self.seconds)}, against {duration(self.on_host)} on the host"


class Measurement:
    """`target` is the fastest placement whose answer for `inputs` is the host's."""

    def __init__(
        self, module: ModuleOp, options: Options, inputs: Mapping[str, Array], tolerance: float | None
    ) -> None:
        """`module` has fixed shapes, and is taken apart."""
        if has_passed(module, "partition") or metadata.TARGET in module.attributes:
            raise Error("--measure chooses a target, and this module has one already; give it the model")
        given = parse_target(options.target or "llvm")
        options = replace(options, target=None, save_stages=None)
        module = lower(module, options, until="canonicalize")
        self._options, self._host = replace(options, entry=None), replace(given, entries=(), rules=Rules())
        self._new_race = partial(Race, options=self._options, host=self._host, tolerance=tolerance)
        self._field, self._pieces = Field(module, given, self._options), Pieces(module, inputs)
        self._timings: dict[tuple[Contender, Hashable], _Timing] = {}
        doing("measuring: the host")
        with self._new_race(module, list(inputs.values())) as self._race:
            for contender in self._field.contenders:
                doing(f"measuring: what {contender} takes")
                self._field.survey(contender, self._race.patience)
            self._finalists = self._final(self._time_regions())
        best = min(trial.seconds for trial in self._finalists.values())
        if best == np.inf:
            reasons = "".join(f"\n  {each['placement']}: {each['failure']}" for each in self._records(None))
            raise Error(f"no placement that the target's rules allow gives the right answer{reasons}")
        self._winner = next(trial for trial in self._finalists.values() if trial.seconds <= _MARGIN * best)
        self.target = self._winner.target

    def _time_regions(self) -> list[tuple[Contender, Nodes]]:
        """Those that beat the host, by the widest margin first."""
        regions = {
            each: {nodes: piece for nodes in each.regions if (piece := self._pieces.of(nodes))}
            for each in self._field.contenders
        }
        probes = {each: list(_probes(pieces.values())) for each, pieces in regions.items()}
        parts = [piece for pieces in regions.values() for piece in pieces.values() if not self._is_most(piece)]
        doing("measuring: interpreting")
        self._pieces.record_inputs([*parts, *(probe for each in probes.values() for probe in each)])
        ratios: dict[tuple[Contender, Nodes], float] = {}
        for contender, pieces in regions.items():
            doing(f"measuring: the regions of {contender}")
            if self._gives_up(contender, probes[contender]):
                continue
            by_work = sorted(pieces.values(), key=lambda piece: -piece.work)
            forms = list(dict.fromkeys(piece.form for piece in by_work))[:_MOST_FORMS]
            for nodes, piece in pieces.items():
                if piece.form in forms:
                    subject = f"its region of {counted(len(piece.ops), 'op')}"
                    if self._is_most(piece):
                        subject, timing = f"the model with {subject}", self._time_whole(contender, nodes)
                    else:
                        timing = self._time(contender, piece)
                    contender.verdicts |= dict.fromkeys(nodes, timing.failure or f"{subject} takes {timing}")
                    ratios[contender, nodes] = timing.seconds / timing.on_host
        return sorted((region for region, ratio in ratios.items() if ratio < 1), key=ratios.__getitem__)

    def _is_most(self, piece: Piece) -> bool:
        return piece.work >= _MOST_OF_THE_WORK * self._pieces.work

    def _gives_up(self, contender: Contender, probes: list[Piece]) -> bool:
        device, timings = contender.engine.device, []
        for probe in probes:
            timing = self._time(contender, probe)
            sizes = (value.shaped.byte_size for value in (*probe.inputs, *probe.outputs))
            overhead = _LAUNCH_SECONDS + (sum(map(device.copy_seconds, sizes)) if device else 0)
            if timing.failure or timing.seconds < _HOPELESS * timing.on_host + overhead:
                return False
            timings.append(f"its costliest {probe.ops[0].name} takes {timing}")
        if timings and self._field.allows_host:
            contender.dismissal = "; ".join(timings)
        return bool(contender.dismissal)

    def _time(self, contender: Contender, piece: Piece) -> _Timing:
        if (key := (contender, piece.form)) not in self._timings:
            target = replace(self._host, entries=(replace(contender.engine.entry, exclude=()),))
            with self._new_race(piece.module(), self._pieces.inputs_of(piece)) as race:
                race.run([race.host, trial := race.enter(target, contender.precision)], *_PIECE_TURNS)
                self._timings[key] = _Timing.of(trial, race.host)
        return self._timings[key]

    def _time_whole(self, contender: Contender, nodes: Nodes) -> _Timing:
        trial = self._enter({contender: nodes})
        self._race.run([self._race.host, trial], *_PIECE_TURNS)
        return _Timing.of(trial, self._race.host)

    def _enter(self, shares: Shares) -> Trial:
        precisions = (each.precision for each in self._field.contenders if shares.get(each) or each.pinned)
        return self._race.enter(self._field.target_for(shares), coarsest(*precisions))

    def _final(self, winning: list[tuple[Contender, Nodes]]) -> dict[str, Trial]:
        """The placements by their descriptions, simplest first."""
        left = [each for each in self._field.contenders if each.regions and not each.dismissal]
        placements: dict[str, Shares] = {"the host alone": {}}
        placements |= {f"{each} alone": {each: each.claims} for each in left}
        for each in left:
            placements[f"{each} where it beats the host"] = _shares(region for region in winning if region[0] is each)
        placements["the target's order"] = _shares((each, each.claims) for each in left)
        placements["each region where it is fastest"] = _shares(winning)
        finalists: dict[str, Trial] = {}
        for name, shares in placements.items():
            doing(f"measuring: compiling for {name}")
            if (trial := self._enter(shares)) not in finalists.values():
                finalists[name] = trial
        doing("measuring: timing the placements")
        self._race.run(list(finalists.values()), *_FINAL_TURNS)
        return finalists

    def _records(self, winner: Trial | None) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = [
            {"placement": name, "chosen": trial is winner}
            | ({"failure": trial.failure} if trial.failure else {"seconds": trial.seconds})
            for name, trial in self._finalists.items()
        ]
        dismissed = (each for each in self._field.contenders if each.dismissal)
        return records + [
            {"placement": f"{each} alone", "chosen": False, "failure": each.dismissal} for each in dismissed
        ]

    @property
    def records(self) -> list[dict[str, Any]]:
        """The report's `measurements`."""
        return self._records(self._winner)

    def explained(self, report: Mapping[str, Any]) -> dict[str, Any]:
        """The report of `target`, with what was measured as the reasons."""
        ops = []
        for op in report["ops"]:
            own, declined = {each["backend"]: each["reason"] for each in op["declined"]}, []
            for each in self._field.contenders:
                if (op["backend"], op["device"]) == (each.engine.entry.kind, each.engine.instance):
                    op = op | ({"measured": each.verdicts[op["name"]]} if op["name"] in each.verdicts else {})
                    continue
                kind = each.engine.entry.kind
                if reason := self._reason(each, op["name"]) or own.get(str(each)) or own.get(kind):
                    is_only = sum(other.engine.entry.kind == kind for other in self._field.contenders) == 1
                    declined.append({"backend": kind if is_only else str(each), "reason": reason})
            ops.append(op | {"declined": declined})
        return {**report, "ops": ops, "measurements": self.records}

    def _reason(self, contender: Contender, node: str) -> str | None:
        if node not in contender.claims:
            return contender.declined.get(node) or contender.dismissal
        verdict = contender.dismissal or contender.verdicts.get(node)
        return f"measured: {verdict or 'no placement with it here is faster'}"


def _shares(regions: Iterable[tuple[Contender, Nodes]]) -> Shares:
    """Each node goes to the first that has it."""
    shares, taken = dict[Contender, Nodes](), set[str]()
    for contender, nodes in regions:
        shares[contender] = shares.get(contender, frozenset()) | (nodes - taken)
        taken |= nodes
    return shares


def _probes(pieces: Iterable[Piece]) -> Iterator[Piece]:
    largest = max(pieces, key=lambda piece: piece.work, default=None)
    if largest is None or len(largest.ops) < _PROBED_OPS:
        return
    for kind in dict.fromkeys(op.name for op in largest.ops):
        ops = [op for op in largest.ops if op.name == kind]
        if sum(map(work_of, ops)) >= _PROBED_SHARE * largest.work:
            yield Piece([max(ops, key=work_of)])

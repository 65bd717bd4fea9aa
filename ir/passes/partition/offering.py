"""Offers a block's ops to each back end in turn, and decides the regions."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ir.analysis.report import Placement
from ir.analysis.rooms import Rooms
from ir.core.module import enclosing_module
from ir.core.operation import Block, Op, is_constant
from ir.core.sizes import certainly, named
from ir.core.sizing import names_used_by
from ir.core.types import HOST, TensorType
from ir.dialects import carry, nn
from ir.passes.partition import costs
from ir.passes.partition.fitting import Fitting
from ir.passes.partition.graph import Dependences, is_view
from ir.passes.partition.merging import merge
from ir.passes.partition.preferences import Preferences
from ir.passes.partition.trial import Trial
from ir.passes.quantize import Calibration
from ir.passes.regions import needs_fixed_shapes
from ir.rewrite.rules import Miss
from ir.support.errors import Error
from ir.target.backend import HOST_KIND, ONNXRUNTIME
from ir.target.blame import blaming
from ir.target.claims import Claims
from ir.target.host import Cpu
from ir.target.instances import Engine
from ir.target.patterns import Match, framed

_MOST_SIZES = 64


@dataclass
class Candidate:
    """The ops of one region to be."""

    engine: Engine
    matches: list[Match]
    reshapes: list[Op] = field(default_factory=list)
    """Those between its matches that no pattern takes. They only give a buffer another shape."""

    @property
    def ops(self) -> list[Op]:
        """In order, with each reshape straight after the match that it reads."""
        reshapes, ops = set(self.reshapes), list[Op]()
        for own in map(framed, self.matches):
            readers = (user for op in own for value in op.results for user in value.users) if reshapes else ()
            ops += [*own, *filter(reshapes.__contains__, readers)]
        return ops


def _unfit(op: Op) -> str | None:
    """Why no back end may have `op`."""
    if is_view(op):
        return "it is a view, which stays where its source is"
    if not op.is_pure or op.aliases():
        return "its result may share an operand's memory" if op.is_pure else "it has effects"
    if isinstance(op, nn.Update) and not carry.is_appending(op.x, op.y):
        return "it does not just append to a carried value"
    for value in (*op.operands, *op.results):
        if not isinstance(value.type, TensorType) or not value.type.is_sized:
            return f"{value.type} is not a tensor of known shape"
        if value.type.count == 0 and not isinstance(op, nn.Foreign):
            return f"{value.type} has no elements"
    return None


def _lies_within(reshape: Op, ops: Collection[Op]) -> bool:
    return all(op in ops for op in (reshape.operands[0].producer, *reshape.result.users))


def _size_arithmetic(ops: Sequence[Op]) -> set[Op]:
    """The ops that make small tensors from only sizes and constants. A device would cost a launch and a wait."""
    found: set[Op] = set()
    for op in ops:
        sources = {value.owner for value in op.operands if not is_constant(value)}
        is_derived = isinstance(op, nn.Sizes) or (sources and sources <= found and not isinstance(op, nn.Foreign))
        if (
            is_derived
            and not _unfit(op)
            and all(certainly(result.shaped.count <= _MOST_SIZES) for result in op.results)
        ):
            found.add(op)
    return found


class Offering:
    def __init__(
        self,
        block: Block,
        engines: Sequence[Engine],
        preferences: Preferences,
        placements: dict[Op, Placement],
        machine: Cpu,
        rooms: Rooms,
        calibration: Calibration,
    ) -> None:
        self._rooms, self._calibration = rooms, calibration
        self._engines, self._preferences, self._placements, self._machine = engines, preferences, placements, machine
        self._block, self._dependences = block, Dependences(block)
        self.candidates: list[Candidate] = []
        free = [op for op in block if op in placements]
        self._for_host = {op for op in _size_arithmetic(free) if not preferences.insists(op)}
        self.glue: set[Op] = set()
        """The conversions and moves that were made for a back end. The host has those that this one leaves."""
        for engine in engines:
            if engine.entry.kind == ONNXRUNTIME:
                free = self._declined_by_host(free)
            candidates = self._offer(engine, free)
            self._spread(engine, candidates)
            self.candidates += candidates
            taken = {op for candidate in self.candidates for op in candidate.ops}
            free = [op for op in block if op in placements and op not in taken and op not in self.glue]

    def schedule(self) -> list[Op | Candidate]:
        """The candidates and the host's ops, in the order in which they are to be issued."""
        first = {candidate.ops[0]: candidate for candidate in self.candidates}
        queues = {op: candidate.engine.instance for op, candidate in first.items() if candidate.engine.instance != HOST}
        nodes = self._dependences.contract((candidate.ops for candidate in self.candidates), queues).nodes
        return [first.get(node[0], node[0]) for node in nodes]

    def _declined_by_host(self, ops: Sequence[Op]) -> list[Op]:
        foreign = [op for op in ops if isinstance(op, nn.Foreign)]
        for op in foreign:
            self._placements[op].declined.append((HOST_KIND, op.reason))
        return [*foreign]

    def _offer(self, engine: Engine, ops: Sequence[Op]) -> list[Candidate]:
        reasons = {op: reason for op in ops if (reason := self._objection(op, engine))}
        fitting = Fitting(self._block, [op for op in ops if op not in reasons], engine, self._calibration)
        while True:
            matches = fitting.matches(lambda op, source: self._objection(op, engine, source))
            if fitting.rewrites:
                self._dependences = Dependences(self._block)
            candidates, returned = self._reviewed(engine, matches, self._reshapes(engine, fitting.trial))
            if fitting.settle(taken := {op for each in candidates for op in each.ops}, returned):
                break
        fitting.warn_of_floats()
        self._adopt(fitting.trial)
        name = str(engine.entry) if self._count(engine) > 1 else engine.entry.kind
        for op in (*reasons, *fitting.trial.ops):
            if op not in taken:
                self._placements[op].declined.append((name, reasons.get(op) or fitting.reason(op)))
        return candidates

    def _objection(self, op: Op, engine: Engine, source: Op | None = None) -> str | None:
        """Why `op` is not offered. One that was made for the back end has the model's op as its `source`."""
        if source:
            self._preferences.inherit(op, source)
        if op in self._for_host:
            return "it computes only with sizes, which the host has"
        reason = self._preferences.objection(op, engine) or _unfit(op)
        return reason or (None if engine.backend.takes_runtime_sizes else self._unfixed(op, engine))

    def _reshapes(self, engine: Engine, trial: Trial) -> list[Op]:
        return [op for op in trial.ops if isinstance(op, nn.Reshape) and not self._preferences.objection(op, engine)]

    def _reviewed(
        self, engine: Engine, matches: Sequence[Match], reshapes: Sequence[Op]
    ) -> tuple[list[Candidate], dict[Op, str]]:
        """The regions that the back end keeps, and the ops that it hands back with their reasons."""
        nearby = self._ops_sharing_device(engine)
        accepted: set[tuple[Match, ...]] = set()
        reasons: dict[Op, str] = {}
        while True:
            candidates = self._group(engine, matches, reshapes)
            returned: dict[Match, str] = {}
            for candidate in candidates:
                if tuple(candidate.matches) not in accepted:
                    returned |= self._reconsider(candidate, nearby)
                    accepted.add(tuple(candidate.matches))
            if not returned:
                return candidates, reasons
            reasons |= {op: reason for match, reason in returned.items() for op in match.ops}
            matches = [match for match in matches if match not in returned]

    def _adopt(self, trial: Trial) -> None:
        """Give the ops of the trial their places in the report."""
        for op in trial.ops:
            lineage = trial.lineages[op]
            earlier = self._placements[lineage.source]
            notes = [*earlier.prepared, *lineage.notes]
            self._placements[op] = Placement(op, declined=list(earlier.declined), prepared=notes)
            if trial.is_glue(op):
                self.glue.add(op)

    def _unfixed(self, op: Op, engine: Engine) -> str | None:
        """Why a back end with fixed shapes can't have `op`. Where the inputs' shapes would settle that, it raises."""
        names = names_used_by(op)
        if defined := self._rooms.defined_in(*map(named, names)):
            return f"the size '{min(defined)}' depends on data, and the back end takes only fixed shapes"
        if kept := names and names & carry.own_names(enclosing_module(op)):
            return f"the size '{min(kept)}' is the carried state's, and the back end takes only fixed shapes"
        if names:
            raise needs_fixed_shapes(engine.backend, min(names))
        return None

    def _count(self, engine: Engine) -> int:
        return sum(other.entry.kind == engine.entry.kind for other in self._engines)

    def _later(self, engine: Engine) -> Sequence[Engine]:
        return self._engines[self._engines.index(engine) + 1 :]

    def _ops_sharing_device(self, engine: Engine) -> set[Op] | None:
        if any(other.instance == engine.instance for other in self._later(engine)):
            return None
        return {
            op for candidate in self.candidates if candidate.engine.instance == engine.instance for op in candidate.ops
        }

    def _group(self, engine: Engine, matches: Sequence[Match], reshapes: Sequence[Op]) -> list[Candidate]:
        """A reshape joins the region that has both its source and all its users."""
        if not matches:
            return []
        groups = {match: framed(match) for match in matches}
        claimed = {op for group in groups.values() for op in group}
        bridges = {op for op in reshapes if op not in claimed and _lies_within(op, claimed)}
        graph = self._dependences.contract([*(candidate.ops for candidate in self.candidates), *groups.values()])
        ends = {group[-1]: match for match, group in groups.items()}
        order = {match: at for at, match in enumerate(matches)}
        while True:
            candidates = []
            for nodes in merge(graph.predecessors, [node[-1] in ends or node[-1] in bridges for node in graph.nodes]):
                inside = dict.fromkeys(op for node in nodes for op in graph.nodes[node])
                own = sorted((ends[op] for op in inside if op in ends), key=order.__getitem__)
                candidates.append(
                    Candidate(engine, own, [op for op in inside if op in bridges and _lies_within(op, inside)])
                )
            if bridges == (kept := {op for candidate in candidates for op in candidate.reshapes}):
                return candidates
            bridges = kept

    def _reconsider(self, candidate: Candidate, nearby: set[Op] | None) -> dict[Match, str]:
        """The matches that the back end hands back once it sees their region, with its reasons."""
        kind, given, returned = candidate.engine.entry.kind, set(candidate.matches), {}
        with blaming(kind, "reviewing a region"):
            for pair in candidate.engine.backend.review(tuple(candidate.matches)) or ():
                match pair:
                    case (Match() as handed_back, Miss(reason=why)) if handed_back in given:
                        returned[handed_back] = str(why)
                    case _:
                        raise Error(f"'review' of back end '{kind}' must give pairs: one of its matches, and a Miss")
        if returned or any(map(self._preferences.insists, candidate.ops)):
            return returned
        reason = costs.loss(
            candidate.engine, candidate.matches, candidate.reshapes, self._machine, nearby, self._rooms.weight
        )
        return dict.fromkeys(candidate.matches, reason) if reason else {}

    def _spread(self, engine: Engine, candidates: Sequence[Candidate]) -> None:
        """Share independent regions among the instances of one back end that follow each other in the target."""
        peers = [engine]
        for other in self._later(engine):
            if replace(other.entry, index=engine.entry.index) != engine.entry:
                break
            peers.append(other)
        if len(peers) == 1 or len(candidates) < 2:
            return
        first = {candidate.ops[0]: candidate for candidate in candidates}
        graph = self._dependences.contract(candidate.ops for candidate in (*self.candidates, *candidates))
        # Regions with as many others before them, on their longest paths, don't depend on each other.
        waves: list[int] = []
        loads: dict[tuple[int, Engine], int] = {}
        for node, sources in zip(graph.nodes, graph.predecessors, strict=True):
            wave = max((waves[source] for source in sources), default=0) + (node[0] in first)
            waves.append(wave)
            if candidate := first.get(node[0]):
                by_load = [peer for *_, peer in sorted((loads.get((wave, p), 0), at, p) for at, p in enumerate(peers))]
                candidate.engine = next(peer for peer in by_load if peer is engine or self._accepts(peer, candidate))
                work = self._rooms.weight(sum(map(costs.work_of, node)))
                loads[wave, candidate.engine] = loads.get((wave, candidate.engine), 0) + work

    def _accepts(self, engine: Engine, candidate: Candidate) -> bool:
        ops = [op for match in candidate.matches for op in match.ops]
        if any(self._preferences.objection(op, engine) for op in candidate.ops):
            return False
        matches = Claims(engine.backend, engine.device).cover(ops)
        is_covered = sum(len(match.ops) for match in matches) == len(ops)
        return is_covered and not self._reconsider(Candidate(engine, matches), self._ops_sharing_device(engine))

"""Takes a partitioned module's regions apart into their steps, so that tools can group those in other ways."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.core.symbols import SymbolTable
from ir.dialects import dev, func, nn
from ir.passes.partition.graph import is_view
from ir.passes.partition.offering import Candidate
from ir.passes.partition.outlining import outline
from ir.target.claims import Claims
from ir.target.compiled import backend_of
from ir.target.instances import Engine, engine_for
from ir.target.layouts import LayoutMarker
from ir.target.patterns import Match, framed
from ir.target.target import target_of


class InlinedStep(NamedTuple):
    match: Match
    engine: Engine
    region: str
    """The function that it came from."""


class InlinedRegions:
    """`module`, which has yet to see `place-devices`, with the ops of the `chosen` calls' regions in their place."""

    def __init__(self, module: ModuleOp, chosen: Callable[[dev.Call], bool] = lambda call: True) -> None:
        self.module = module
        self._calls: list[list[InlinedStep]] = []
        self.reshapes: dict[Op, InlinedStep] = {}
        """Those that lay between steps, each with the step that it reads."""
        calls = [call for function in func.host_functions(module) for call in function.find_all(dev.Call)]
        regions, target = {call.region: None for call in calls}, target_of(module)
        for call in calls:
            if chosen(call):
                engine = engine_for(target, backend_of(call.region) or "", call.device)
                runs, reshapes = _inline(call, engine)
                self._calls += [[InlinedStep(each, engine, call.callee) for each in run] for run in runs]
                self.reshapes |= {op: InlinedStep(each, engine, call.callee) for op, each in reshapes.items()}
        for region in regions.keys() - {call.region for call in calls if call.parent}:
            region.erase()

    @property
    def steps(self) -> Iterator[InlinedStep]:
        return (step for steps in self._calls for step in steps)

    def outline(self, key: Callable[[InlinedStep], Hashable] = lambda step: None) -> dict[str, Sequence[InlinedStep]]:
        """Make a region of each run of a call's steps with one key, less those that have been erased since."""
        symbols, made = SymbolTable(self.module), dict[str, Sequence[InlinedStep]]()
        for steps in self._calls:
            for _, run in groupby((step for step in steps if step.match.root.parent), key):
                members = list(run)
                candidate = Candidate(members[0].engine, [step.match for step in members])
                following = candidate.ops[-1].next
                assert following is not None
                function, _ = outline(candidate, symbols.fresh_name(members[0].region), following)
                made[self.module.block.append(function).sym_name] = members
        return made


def _inline(call: dev.Call, engine: Engine) -> tuple[list[list[Match]], dict[Op, Match]]:
    """The runs of steps between the region's reshapes, and those. Each step's ops are next to each other."""
    body, block = call.region.block, call.parent
    assert block is not None
    copies: dict[Value, Value] = dict(zip(body.arguments, call.inputs, strict=True))
    ops = []
    for op in body:
        if Trait.CONSTANT in op.traits:
            block.insert(op.clone(copies), call)
        elif op is not body.last and not is_view(op) and not isinstance(op, LayoutMarker):
            ops.append(op)
    runs: list[list[Match]] = [[]]
    reshapes: dict[Op, Match] = {}
    for step in Claims(engine.backend, engine.device).steps(ops):
        cloned = {op: block.insert(op.clone(copies), call) for op in framed(step)}
        runs[-1].append(match := replace(step, ops=tuple(cloned[op] for op in step.ops)))
        for view in (user for op in cloned for value in op.results for user in value.users if is_view(user)):
            build = Builder(block, call, view.location)
            copies[view.result] = y = build(nn.Reshape, copies[view.operands[0]], shape=view.result.shape)
            assert y.producer is not None
            reshapes[y.producer] = match
            runs.append([])
    call.replace_with([copies[value] for value in body.terminator.operands])
    return runs, reshapes

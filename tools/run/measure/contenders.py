"""What each back end would take if it came first, and the targets that give each a share of that."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ir.analysis.report import current_placements, node_name, report_of
from ir.core.module import ModuleOp
from ir.core.types import HOST, I8
from ir.dialects import dev, nn
from ir.driver.lowering import lower
from ir.driver.options import Options
from ir.passes.partition.preferences import Preferences, names_for
from ir.support.errors import Error
from ir.target.backend import missing_for
from ir.target.contract import requests_of
from ir.target.instances import Engine, engines_of
from ir.target.target import Entry, Target

from ..limits import precision_of
from .isolation import Failed, Isolated

Nodes = frozenset[str]


@dataclass(eq=False)
class Contender:
    engine: Engine
    pinned: Nodes
    """The nodes that the user has pinned to it."""
    regions: Sequence[Nodes] = ()
    precision: str = "float64"
    declined: dict[str, str] = field(default_factory=dict)
    """Its own reasons, by node."""
    verdicts: dict[str, str] = field(default_factory=dict)
    """What was measured of the nodes that it would take."""
    dismissal: str | None = None
    """Why it takes no further part."""

    def __str__(self) -> str:
        return str(self.engine.entry)

    @property
    def claims(self) -> Nodes:
        return frozenset().union(*self.regions)


Shares = Mapping[Contender, Collection[str]]


class Field:
    """The back ends of a target, under the user's pins and exclusions."""

    def __init__(self, module: ModuleOp, target: Target, options: Options) -> None:
        self._module, self._target, self._options = module, target, options
        self.allows_host = target.rules.fallback
        engines, ops = engines_of(target), [placement.op for placement in current_placements(module)]
        pins = Preferences(target.rules, engines, ops, module.find_all(dev.Pin)).pins
        self.contenders = [
            Contender(engine, frozenset(node_name(op) for op, pin in pins.items() if engine in pin.engines))
            for engine in engines
        ]

    def survey(self, contender: Contender, patience: float) -> None:
        """Its checks may call its driver, so they too run in another process."""
        others = [each for each in self.contenders if each.pinned and each is not contender]
        target = self._with([contender, *others], [each.engine.entry for each in (contender, *others)])
        target = replace(target, rules=replace(target.rules, fallback=True))
        child = Isolated(partial(self._partitioned, contender.engine, target), patience)
        try:
            ops, contender.precision = child.call(_findings)
        except Failed as failure:
            contender.dismissal = str(failure)
            return
        finally:
            child.close()
        if I8 in requests_of(contender.engine.backend).precisions and self._module.find_all(nn.Statistics):
            contender.precision = "int8"
        regions: dict[str, set[str]] = {}
        for op in ops:
            if (op["backend"], op["device"]) == (contender.engine.entry.kind, contender.engine.instance):
                regions.setdefault(op["region"], set()).add(op["name"])
            elif op["declined"]:
                contender.declined[op["name"]] = op["declined"][0]["reason"]
        contender.regions = list(dict.fromkeys(map(frozenset, regions.values())))

    def _partitioned(self, engine: Engine, target: Target) -> ModuleOp:
        if reason := missing_for(engine.backend):
            raise Error(reason)
        return lower(self._module, replace(self._options, target=target.to_json()), until="partition")

    def target_for(self, shares: Shares) -> Target:
        """Each back end gets its share and what is pinned to it, and the host the rest."""
        present = [each for each in self.contenders if shares.get(each) or each.pinned]
        entries, taken = [], set[str]()
        for each in present:
            entry, own = each.engine.entry, {*shares.get(each, ()), *each.pinned}
            entries.append(replace(entry, exclude=(*entry.exclude, *sorted(each.claims - own - taken))))
            taken |= own
        return self._with(present, entries)

    def _with(self, present: Iterable[Contender], entries: Sequence[Entry]) -> Target:
        """A pin that selects no op of this model may name a back end that has been left out."""
        absent = {name for each in self.contenders for name in names_for(each.engine)}
        absent -= {name for each in present for name in names_for(each.engine)} | {HOST, "cpu"}
        pins = {selector: to for selector, to in self._target.rules.pins.items() if to not in absent}
        return replace(self._target, entries=tuple(entries), rules=replace(self._target.rules, pins=pins))


def _findings(module: ModuleOp) -> tuple[list[dict[str, Any]], str]:
    return report_of(module)["ops"], precision_of(module)

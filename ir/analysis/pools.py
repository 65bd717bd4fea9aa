"""Shares buffers out among the pools of one device, and packs each pool."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ir.analysis.packing import LEFT_OUT, Ints, Item, Problem, pack, spill
from ir.core.types import HOST
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error
from ir.support.location import Location

_SPEC = re.compile(r"(?P<name>[A-Za-z_]\w*)(@(?P<kind>[A-Za-z_][\w-]*)(:(?P<index>\d+))?)?:(?P<bytes>\d+)", re.ASCII)
_LISTED = 12
"""The most buffers that an error names."""


class DoesNotFit(DiagnosticError):
    """A pool is too small."""

    device: str
    needed: int
    """The bytes that would do."""


class PoolSpec(NamedTuple):
    name: str
    device: str
    capacity: int | None


def parse_pools(texts: Iterable[str]) -> list[PoolSpec]:
    """Each is `NAME[@DEVICE]:BYTES`."""
    specs: dict[str, PoolSpec] = {}
    for text in texts:
        match = _SPEC.fullmatch(text)
        if match is None:
            raise Error(f"'{text}' is not a pool: write NAME:BYTES or NAME@DEVICE:BYTES, such as sram:65536")
        if match["name"] in specs:
            raise Error(f"the pool '{match['name']}' is given twice")
        device = f"{match['kind']}:{int(match['index'] or 0)}" if match["kind"] else HOST
        specs[match["name"]] = PoolSpec(match["name"], device, int(match["bytes"]))
    return list(specs.values())


@dataclass(eq=False)
class Request:
    """Memory that one buffer needs, or several that overwrite one another."""

    item: Item
    name: str
    location: Location
    reachable: frozenset[str] | None = None
    """The only pools that all of its users can reach."""
    pool: str = ""
    offset: int = 0
    passed_over: list[str] = field(default_factory=list)
    """Why it is not in a pool that is preferred."""

    def reaches(self, pool: PoolSpec) -> bool:
        return self.reachable is None or pool.name in self.reachable


def assign(requests: Sequence[Request], pools: Sequence[PoolSpec], effort: float) -> None:
    """Give each request a pool and an offset. Each pool takes what it can before the next is tried."""
    for request in requests:
        if not any(map(request.reaches, pools)):
            raise DiagnosticError(
                f"no pool can hold the buffer '{request.name}': its users can all reach "
                f"{_names(sorted(request.reachable or ())) or 'no one pool'}, "
                f"but the pools of {pools[0].device} are {_names(pool.name for pool in pools)}"
                + "; add one of the former to the pools"
                * bool(request.reachable),
                request.location,
            )
    rest = list(requests)
    for position, pool in enumerate(pools):
        candidates = [request for request in rest if request.reaches(pool)]
        optional = [any(map(request.reaches, pools[position + 1 :])) for request in candidates]
        offsets = _fill(pool, candidates, np.array(optional, bool), pools[position + 1 :], effort)
        for request, offset in zip(candidates, offsets.tolist(), strict=True):
            if offset != LEFT_OUT:
                request.pool, request.offset = pool.name, offset
        rest = [request for request in rest if not request.pool]
        for request in rest:
            reason = f"no room in {pool.name}" if request.reaches(pool) else f"a user cannot reach {pool.name}"
            request.passed_over.append(reason)


def assign_in_parts(
    requests: Sequence[Request], first: PoolSpec, limit: int, fresh_name: Callable[[str], str], effort: float
) -> list[PoolSpec]:
    """Like `assign`, for as many pools after `first` as it takes, none larger than `limit` or the largest request."""
    capacity, pools = max(limit, *(request.item.size for request in requests)), [first]
    while requests:
        pools.append(rest := first._replace(name=fresh_name(first.name)))
        for request in requests:
            request.pool = ""
        assign(requests, [pools[-2]._replace(capacity=capacity), rest], effort)
        requests = [request for request in requests if request.pool == rest.name]
    return pools[1:-1]


def _fill(pool: PoolSpec, requests: list[Request], optional: Ints, later: Sequence[PoolSpec], effort: float) -> Ints:
    """The offsets in `pool`. Only `optional` requests may be `LEFT_OUT`."""
    problem, capacity = Problem([request.item for request in requests]), pool.capacity
    if capacity is None:
        return pack(problem, None, effort)
    # What no later pool is large enough for must go here.
    largest = max((np.inf if other.capacity is None else other.capacity for other in later), default=0)
    optional = optional & (problem.size <= largest) | optional & (problem.size > capacity)
    found = None
    if problem.lower_bound() <= capacity:
        # A pool that can spill into the next is not worth the hardest search.
        offsets = pack(problem, None if optional.any() else capacity, effort)
        if (found := problem.height(offsets)) <= capacity:
            return offsets
    if not optional.any():
        raise _does_not_fit(pool, requests, problem, found or problem.height(pack(problem, None, effort)))
    bound = np.flatnonzero(~optional)
    offsets = np.full(len(problem), LEFT_OUT, np.int64)
    offsets[bound] = _fill(pool, [requests[at] for at in bound], optional[bound], (), effort)
    capacities = [other.capacity for other in later if other.capacity is not None]
    room = sum(capacities) if len(capacities) == len(later) else None
    return spill(problem, capacity, offsets, room, effort)


def _does_not_fit(pool: PoolSpec, requests: list[Request], problem: Problem, needed: int) -> DoesNotFit:
    load = problem.load(problem.size)
    peak = int(load.argmax())
    live = [requests[at] for at in np.flatnonzero((problem.start <= peak) & (peak < problem.stop))]
    live.sort(key=lambda request: -request.item.size)
    earlier = " beyond what earlier pools take" if any(request.passed_over for request in live) else ""
    further = ", or name a further pool after it" * all(request.reachable is None for request in requests)
    error = DoesNotFit(
        f"the plan does not fit in the pool '{pool.name}' of {pool.capacity} bytes: it needs {needed} bytes{earlier}, "
        f"and {load[peak]} bytes are live at the peak; make the pool larger{further}",
        max(live, key=lambda request: request.item.first).location,
    )
    error.device, error.needed = pool.device, needed
    for request in live[:_LISTED]:
        error.with_note(f"live at the peak: '{request.name}', {request.item.size} bytes", request.location)
    if others := live[_LISTED:]:
        error.with_note(f"live at the peak: {len(others)} more, {sum(other.item.size for other in others)} bytes")
    return error


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)

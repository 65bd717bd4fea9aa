"""Numbers the places where a run can fail."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ir.core.builder import Builder
from ir.core.operation import Op, Value
from ir.core.sizes import Condition, Size, names_in
from ir.dialects import arith, func, memref, rt, size
from ir.dialects.rt.base import DENSE_ON_HOST
from ir.passes.unpacked_api.overflow import Limit, limits_of, sizes_computed_by
from ir.passes.unpacked_api.places import is_set
from ir.passes.unpacked_api.resources import Resources
from ir.passes.unpacked_api.survey import FunctionSurvey
from ir.support.interface import CAPACITY, FIRST_SITE, Site


class Sites:
    """The table of failure sites, to which an entry point adds the checks of its arguments."""

    def __init__(self, earlier: Sequence[Site] = ()) -> None:
        self.table = list(earlier)
        self._statuses: dict[str, int] = {}
        self._next = FIRST_SITE - sum(site.status <= FIRST_SITE for site in earlier)

    def add(self, site: Site) -> int:
        """Gives it the next status."""
        self.table.append(replace(site, status=self._next))
        self._next -= 1
        return self.table[-1].status

    def check(self, build: Builder, condition: Value, site: Site) -> None:
        build.op(rt.Check, condition, message=site.message, status=self.add(site))

    def require(self, build: Builder, condition: Value, message: str) -> None:
        if message not in self._statuses:
            self._statuses[message] = self.add(Site(0, "", message))
        build.op(rt.Check, condition, message=message, status=self._statuses[message])

    def keep_within(self, build: Builder, limit: Limit, on_entry: bool = False) -> None:
        build = Builder(build.block, build.anchor, limit.op.location)
        holds = build(arith.CmpI, size.number(build, limit.slack), size.number(build, 0), predicate="sgt")
        message = f"a size would overflow: it needs {' * '.join(limit.names)} <= {limit.most}"
        message += " (with 1 for a 0)" * (len(set(limit.names)) > 1)
        names, condition = tuple(dict.fromkeys(limit.names)), f"{limit.slack} >= 1" if on_entry else None
        self.check(build, holds, Site(0, limit.op.location.describe(), message, names, condition))

    def number_requirement(self, op: size.Require, on_entry: bool = False) -> None:
        site = Site(0, op.location.describe(), op.message, assumed=op.assumed)
        if isinstance(condition := op.condition, Condition):
            names = tuple(sorted(condition.excess.names))
            site = replace(site, message=f"{op.message}: it needs {condition}", names=names)
        text = str(condition) if isinstance(condition, Condition) else f"0 == {int(not condition)}"
        op.status = self.add(replace(site, condition=text) if on_entry else site)


def number_sites(functions: dict[func.Func, FunctionSurvey], resources: Resources) -> Sites:
    """Give each check its status, and return the table of them all, with the failures that regions declare."""
    sites = Sites()
    capacities = {each.name for each in resources.dims.table if each.role == CAPACITY}
    for function in functions.values():
        _check_allocations(function)
        for op in function.ops:
            if op.dialect is size.dialect:
                _check_overflow(op, sites, resources)
            if isinstance(op, rt.Check):
                op.status = sites.add(Site(0, op.location.describe(), op.message))
            elif isinstance(op, size.Require):
                sites.number_requirement(op)
            elif isinstance(op, size.Define):
                capacity = op.most.name if isinstance(op.most, Size) and op.most.name in capacities else None
                bounds = "not be negative" if capacity else f"be from 0 to {op.most}"
                message, names = f"the size '{op.dimension}' must {bounds}", () if capacity else names_in(op.most)
                site = Site(0, op.location.describe(), message, (op.dimension, *sorted(names)), capacity=capacity)
                op.status = sites.add(site)
    failures = {failure.status: failure for region in resources.regions.values() for failure in region.code.failures}
    sites.table += (Site(*failure) for failure in failures.values())
    return sites


def _check_overflow(op: Op, sites: Sites, resources: Resources) -> None:
    """Sizes that depend on data can't be checked on entry."""
    dims = resources.dims
    sizes = [(each, op) for each in sizes_computed_by(op) if not names_in(each).isdisjoint(dims.defined)]
    for limit in limits_of(sizes, {each.name: each.high for each in dims.table}, resources.largest_index):
        sites.keep_within(Builder.before(op), limit)


def _check_allocations(function: FunctionSurvey) -> None:
    """Memory whose size is not known until the run comes from the heap, which may refuse it."""
    for allocation in function.find(memref.Alloc):
        if DENSE_ON_HOST.accepts(allocation.output.type):
            build = Builder.after(allocation)
            succeeded = is_set(build, build(rt.PointerTo, allocation.output))
            function.ops.append(build.op(rt.Check, succeeded, message="cannot allocate the memory"))

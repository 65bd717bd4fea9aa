"""Numbers the places where a run can fail."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.operation import Value
from ir.dialects import func, memref, rt
from ir.dialects.rt.base import DENSE_ON_HOST
from ir.passes.unpacked_api.places import is_set
from ir.passes.unpacked_api.resources import Resources
from ir.passes.unpacked_api.survey import FunctionSurvey
from ir.support.interface import FIRST_SITE, Site


class Sites:
    """The table of failure sites, to which an entry point adds the checks of its arguments."""

    def __init__(self, earlier: Sequence[Site]) -> None:
        self.table = tuple(earlier)
        self._statuses: dict[str, int] = {}
        self._first = FIRST_SITE - sum(site.status <= FIRST_SITE for site in earlier)

    def require(self, build: Builder, condition: Value, message: str) -> None:
        if message not in self._statuses:
            self._statuses[message] = self._first - len(self._statuses)
            self.table += (Site(self._statuses[message], "", message),)
        build.op(rt.Check, condition, message=message, status=self._statuses[message])


def number_sites(functions: dict[func.Func, FunctionSurvey], resources: Resources) -> tuple[Site, ...]:
    """Give each check its status, and return the table of them all, with the failures that regions declare."""
    sites: list[Site] = []
    for function in functions.values():
        _check_allocations(function)
        for check in function.find(rt.Check):
            check.status = status = FIRST_SITE - len(sites)
            sites.append(Site(status, check.location.describe(), check.message))
    failures = {failure.status: failure for region in resources.regions.values() for failure in region.code.failures}
    return (*sites, *(Site(*failure) for failure in failures.values()))


def _check_allocations(function: FunctionSurvey) -> None:
    """Memory whose size is not known until the run comes from the heap, which may refuse it."""
    for allocation in function.find(memref.Alloc):
        if DENSE_ON_HOST.accepts(allocation.output.type):
            build = Builder.after(allocation)
            succeeded = is_set(build, build(rt.PointerTo, allocation.output))
            function.ops.append(build.op(rt.Check, succeeded, message="cannot allocate the memory"))

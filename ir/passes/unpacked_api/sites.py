"""Numbers the places where a run can fail."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.operation import Op
from ir.core.types import I1
from ir.dialects import arith, func, memref, rt
from ir.dialects.rt.base import DENSE_ON_HOST
from ir.dialects.rt.failures import blame
from ir.passes.unpacked_api.resources import Resources
from ir.passes.unpacked_api.survey import Function
from ir.support.interface import FIRST_SITE, Site
from ir.support.location import Location


def number_sites(functions: dict[func.Func, Function], resources: Resources) -> tuple[tuple[Site, ...], dict[Op, int]]:
    """Give each check its status. Returns the table of sites, and the shift of each launch that needs one.

    A kernel counts its own checks from the first status, and each launch moves them to sites of its own.
    """
    sites: list[Site] = []

    def add(location: Location, message: str) -> int:
        sites.append(Site(FIRST_SITE - len(sites), location.describe(), message))
        return sites[-1].status

    launches = [launch for function in functions.values() for launch in function.find(rt.Launch)]
    called = {call.function for function in functions.values() for call in function.find(func.Call)}
    launched = dict.fromkeys(launch.kernel for launch in launches)
    kernels = {op for op in launched if op in functions and op not in called and not functions[op].callees}
    for function in functions.values():
        _check_allocations(function)
        for position, check in enumerate(function.find(rt.Check)):
            check.status = FIRST_SITE - position if function.op in kernels else add(check.location, check.message)
    shifts: dict[Op, int] = {}
    for launch in launches:
        if launch.kernel in kernels and (checks := functions[launch.kernel].find(rt.Check)):
            shifts[launch] = len(sites)
            for check in checks:
                add(blame(check.location, launch.kernel, launch), check.message)
    failures = {failure.status: failure for region in resources.regions.values() for failure in region.code.failures}
    return (*sites, *(Site(*failure) for failure in failures.values())), shifts


def _check_allocations(function: Function) -> None:
    """Memory whose size is not known until the run comes from the heap, which may refuse it."""
    for allocation in function.find(memref.Alloc):
        if DENSE_ON_HOST.accepts(allocation.output.type):
            build = Builder.after(allocation)
            failed = build(rt.IsNull, build(rt.PointerTo, allocation.output))
            succeeded = build(arith.XOrI, failed, arith.constant(build, True, I1))
            function.ops.append(build.op(rt.Check, succeeded, message="cannot allocate the memory"))

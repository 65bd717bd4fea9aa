"""The checks of a run's sizes, which `run` makes before it looks at anything else."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial, reduce

from ir.core.builder import Builder
from ir.core.operation import Op, Value
from ir.core.sizes import SizeFacts, named, names_in
from ir.core.sizing import names_used_by
from ir.core.types import I64
from ir.dialects import arith, func, rt, size
from ir.passes.unpacked_api.carried import Held
from ir.passes.unpacked_api.overflow import limits_of, sizes_computed_by
from ir.passes.unpacked_api.places import stack_bytes
from ir.passes.unpacked_api.resources import Resources
from ir.passes.unpacked_api.sites import Sites
from ir.passes.unpacked_api.survey import FunctionSurvey
from ir.support.errors import either
from ir.support.interface import CAPACITY, FULL, INPUT, LENGTH, ROOM, Dim, Site


class Admission:
    def __init__(
        self, model: FunctionSurvey, functions: Mapping[func.Func, FunctionSurvey], resources: Resources
    ) -> None:
        """Takes from `model` the requirements that hold for every run. The functions still have their memrefs."""
        self._dims = dims = resources.dims
        self._largest = resources.largest_index
        self._sizes: list[tuple[int, Op]] = []
        self._requirements: list[size.Require] = []
        if not dims.table:
            return
        computed = (
            (each, op) for function in functions.values() for op in function.ops for each in sizes_computed_by(op)
        )
        self._sizes += [(each, op) for each, op in computed if names_in(each).isdisjoint(dims.defined)]
        for buffer in (buffer for buffer in model.op.block.arguments if buffer.shaped.is_sized):
            self._sizes.append((dims.most(buffer.shaped.byte_size), next(iter(buffer.users), model.op)))
        self._sizes += [(pool.size, pool) for pool in resources.pools.values()]
        for each in dims.carried.declarations:
            self._sizes.append((dims.carried.offsets[each] + each.room.byte_size, each))
        for op in model.find(size.Require):
            if op.parent is model.op.block and names_used_by(op).isdisjoint(dims.defined):
                self._requirements.append(op)
                model.ops.remove(op.detach())
        # Any other may only be a consequence of a wrong assumption.
        self._requirements.sort(key=lambda op: not op.assumed)

    def check(self, build: Builder, struct: Value, sites: Sites, held: Held | None) -> Value:
        """Gives the table of sizes, which starts as a copy of `struct` and of the lengths that a state has `held`."""
        dims, zero = self._dims, arith.constant(build, 0, I64)
        lengths, filled = dims.carried.lengths, self._lengths_and_totals()
        table = stack_bytes(build, 8 * len(dims.table))
        for each in dims.table:
            value, offset = zero, dims.offsets[each.name]
            if each.role in (INPUT, ROOM, CAPACITY):
                value = build(rt.Load, struct, byte_offset=offset, result_types=[I64])
            elif held and each.role == LENGTH:
                build.op(rt.Store, value := held.sizes[each.name], struct, byte_offset=offset)
            for holds, wanted in self._bounds(build, each, value) if value is not zero else ():
                is_full = each.name in filled and wanted.startswith("at most")
                message = f"{FULL}: " * is_full + f"dimension '{each.name}' must be {wanted}"
                sites.check(build, holds, Site(0, "", message, (each.name,)))
            if held and each.role == INPUT and each.name in held.sizes:
                agrees = build(arith.CmpI, value, held.sizes[each.name], predicate="eq")
                agrees = agrees if each.name in lengths else build(arith.OrI, agrees, held.is_fresh)
                sites.check(build, agrees, Site(0, "", f"dimension '{each.name}' must be as in the carried state"))
            build.op(rt.Store, value, table, byte_offset=offset)
        dims.declare(build, table)
        for limit in limits_of(self._sizes, {each.name: each.high for each in dims.table}, self._largest):
            sites.keep_within(build, limit, on_entry=True)
        for op in self._requirements:
            sites.number_requirement(build.insert(op), on_entry=True)
        return table

    def _lengths_and_totals(self) -> set[str]:
        """The carried state's lengths, and the names for what they become, such as a mask's length."""
        lengths, ties = self._dims.carried.lengths, [op.condition for op in self._requirements]
        facts = reduce(SizeFacts.given, ties if lengths else (), SizeFacts())
        names = (each.name for each in self._dims.table)
        return {*lengths, *(n for n in names if any(facts.equates(named(n), each.after) for each in lengths.values()))}

    def _bounds(self, build: Builder, dim: Dim, value: Value) -> Iterator[tuple[Value, str]]:
        def compare(predicate: str, number: int) -> Value:
            return build(arith.CmpI, value, arith.constant(build, number, I64), predicate=predicate)

        if dim.sizes:
            yield reduce(partial(build, arith.OrI), [compare("eq", each) for each in dim.sizes]), either(dim.sizes)
            return
        high = self._largest if dim.high is None else min(dim.high, self._largest)
        yield compare("sge", dim.low), f"at least {dim.low}"
        yield compare("sle", high), f"at most {high}"

    def reporting(self, build: Builder, table: Value, struct: Value) -> Builder:
        """A builder for what works out the sizes that the caller is then told."""
        dims = self._dims
        if written := [dims.offsets[each.name] for each in dims.struct if each.name in dims.defined]:
            build, cleanup = rt.protect(build)
            for offset in written:
                value = cleanup(rt.Load, table, byte_offset=offset, result_types=[I64])
                cleanup.op(rt.Store, value, struct, byte_offset=offset)
        return build

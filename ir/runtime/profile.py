"""Times each kernel, step of a region and device copy of a model, by a clock that is compiled in around it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ir.analysis.report import is_model_op, kinds_of, step_name
from ir.core.attributes import from_attribute
from ir.core.builder import Builder
from ir.core.kernel import TensorOp
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.sizes import Size, substitute
from ir.core.symbols import SymbolTable
from ir.core.types import HOST, I64
from ir.dialects import arith, func, rt
from ir.dialects.rt.calls import StatusCall
from ir.dialects.rt.simulator import SIMULATES
from ir.passes.partition.steps import InlinedRegions
from ir.rewrite.staging import has_passed
from ir.runtime.building import build
from ir.runtime.clock import Clock
from ir.support.errors import Error, counted
from ir.target.compiled import backend_of, compiled_of
from ir.target.marks import MarkedOps, marking

_TIMED_HOOKS = ("copy_in", "copy_out", "copy", "wait")

Lower = Callable[[ModuleOp, str], object]
"""Runs the passes that a module has yet to see, up to and including one."""


@dataclass
class _Row:
    name: str
    kernel: str
    work: int
    counters: list[int] = field(default_factory=list)
    """The clock's rows whose time it has. The first also counts its calls."""
    region: str | None = None


def _step_row(region: str, ops: Sequence[Op], counter: int) -> _Row:
    work = sum(op.work() for op in ops if isinstance(op, TensorOp))
    return _Row(step_name(ops), f"{region}: {kinds_of(ops)}", work, [counter], region)


def _hook_of(call: StatusCall) -> str | None:
    simulated = func.callee_of(call, call.callee).attributes.get(SIMULATES)
    hook: str | None = from_attribute(simulated).get("hook") if simulated else None
    return hook


def _region_of(call: StatusCall) -> func.Func | None:
    return func.callee_of(call, call.region) if isinstance(call, rt.Call) and call.region else None


def _await_each(module: ModuleOp) -> None:
    """A device may put off its work until a wait, which would then get the time of all of it."""
    for op in [op for function in func.host_functions(module) for op in function.walk()]:
        if isinstance(op, rt.Offload | rt.Copy) and op.device != HOST:
            closed = op.parent_op if isinstance(op, rt.Offload) else op
            assert closed is not None
            Builder.after(closed).op(rt.Hook, device=op.device, hook="wait")


class Profiler:
    """A region's steps are timed in place if its code has marks. If not, each is compiled as a region of its own."""

    def __init__(self, module: ModuleOp, lower: Lower) -> None:
        """`module` is at any stage, and is taken apart."""
        self._clock, self._samples = Clock(), list[Any]()
        self._pieces: Mapping[str, tuple[str, Sequence[Op]]] = {}
        """For each function that is one step of a region: the region's name, and the step's ops."""
        module, marked = self._with_code(module, lower)
        if not has_passed(module, "unpacked-api"):
            lower(module, "lower-builtin")
            _await_each(module)
            lower(module, "unpacked-api")
        model = [function for function in func.host_functions(module) if not function.is_public]
        calls = [
            call
            for function in model
            for call in function.find_all(StatusCall)
            if call.work is not None or _region_of(call) or _hook_of(call) in _TIMED_HOOKS
        ]
        self._count = len(marked) + len(calls)
        self._rows = self._rows_for(calls, marked)
        symbols = SymbolTable(module)
        read, switch = (
            symbols.add(func.Func.create("", [I64] * count, declaration=True), "graft_clock").sym_name
            for count in (2, 1)
        )
        for counter, call in enumerate(calls, len(marked)):
            after = Builder.after(call)
            if marked and _region_of(call):
                _call(after, switch, self._count)
            _call(Builder.before(call), read, counter, -1)
            _call(after, read, counter, 1)
        self._executable = build(module).load({read: self._clock.read, switch: self._clock.switch})

    def _with_code(self, module: ModuleOp, lower: Lower) -> tuple[ModuleOp, Sequence[MarkedOps]]:
        """The module after `compile-regions`, and its marks."""

        def compiled(module: ModuleOp) -> tuple[ModuleOp, Sequence[MarkedOps]]:
            with marking(self._clock.switch) as marked:
                lower(module, "compile-regions")
            return module, marked

        lower(module, "partition")
        if has_passed(module, "place-devices") or not any(map(backend_of, module.block)):
            return compiled(module)
        whole, marked = compiled(module.clone())
        symbols = {each.symbol for each in marked}
        marking_backends = {
            backend_of(op) for op in whole.block if (code := compiled_of(op)) and code.symbol in symbols
        }
        regions = InlinedRegions(module, lambda call: backend_of(call.region) not in marking_backends)
        if next(regions.steps, None):
            # A back end may be unable to run a step without its neighbours.
            with suppress(Error):
                pieces = regions.outline(lambda step: step.match)
                split = compiled(module)
                self._pieces = {name: (step.region, step.match.ops) for name, (step,) in pieces.items()}
                return split
        return whole, marked

    def _rows_for(self, calls: Sequence[StatusCall], marked: Sequence[MarkedOps]) -> list[_Row]:
        marks: dict[str, list[int]] = {}
        for number, each in enumerate(marked):
            marks.setdefault(each.symbol, []).append(number)
        rows: list[_Row] = []
        for counter, (previous, call) in enumerate(pairwise([None, *calls]), len(marked)):
            assert call is not None
            region, work = _region_of(call), 0 if call.work is None else call.work
            if _hook_of(call) == "wait" and previous and (_region_of(previous) or _hook_of(previous)):
                rows[-1].counters.append(counter)
            elif region is None:
                rows.append(_Row(call.label if call.location.names else call.callee, call.callee, work, [counter]))
            elif call.callee in marks:
                rows += [_step_row(region.sym_name, marked[each].ops, each) for each in marks[call.callee]]
                marks[call.callee] = []  # Another call of the region adds to the same rows.
            elif region.sym_name in self._pieces:
                rows.append(_step_row(*self._pieces[region.sym_name], counter))
            elif len(ops := list(filter(is_model_op, region.block))) == 1:
                rows.append(_step_row(region.sym_name, ops, counter))
            else:
                name = f"region @{region.sym_name} ({counted(len(ops), 'op')})"
                rows.append(_Row(name, f"{region.sym_name}: whole", work, [counter], region.sym_name))
        return rows

    def run(self, inputs: Sequence[Any]) -> None:
        self._clock.reset(self._count)
        self._executable.run(inputs)
        self._samples.append(self._clock.counters)

    def rows(self) -> list[dict[str, Any]]:
        """In program order: the median over the runs so far of `seconds` and `calls`, and `gflops`.

        Work with named sizes is that of the last run, or 0 where the run has not told their values.
        """
        records, dims, samples = [], self._executable.latest_dims(), np.array(self._samples)
        for row in self._rows:
            if calls := int(np.median(samples[:, row.counters[0], 1])) // 2:
                nanoseconds, work = float(np.median(samples[:, row.counters, 0].sum(1))), substitute(row.work, dims)
                work = 0 if isinstance(work, Size) else work
                records.append(
                    {"name": row.name, "kernel": row.kernel, "work": work, "calls": calls, "seconds": nanoseconds / 1e9}
                    | {"gflops": work * calls / nanoseconds if nanoseconds else 0.0}
                    | ({"region": row.region} if row.region else {})
                )
        return records


def _call(build: Builder, function: str, *numbers: int) -> None:
    build.op(func.Call, [arith.constant(build, number, I64) for number in numbers], callee=function, result_types=())

"""Times each kernel, region and device call of a model, by a clock that is compiled in around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ir.codegen.llvm.host_code import HostModule
from ir.codegen.llvm.objects import object_code
from ir.core.attributes import from_attribute
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.sizes import Size, substitute
from ir.core.symbols import SymbolTable
from ir.core.types import I64
from ir.dialects import arith, func, rt
from ir.dialects.rt.calls import StatusCall
from ir.dialects.rt.simulator import SIMULATES
from ir.runtime.building import build
from ir.runtime.jit import Linked
from ir.support.pages import address_of
from ir.target.host import native_machine

_TIMED_HOOKS = ("copy_in", "copy_out", "copy", "wait")

_MONOTONIC = 1


def _clock(counters: int) -> str:
    """It adds the time, with a sign, to the first counter of a row, and counts the reading in the second."""
    module = HostModule()
    with module.define("read_clock", "i64", "i64") as code:
        row, sign = code.parameters
        code.call("clock_gettime", f"i32 {_MONOTONIC}", time := code.slot(2))
        seconds, fraction = (code.load("i64", code.word(time, field)) for field in range(2))
        now = code.binary("add", code.binary("mul", seconds, f"i64 {10**9}"), fraction)
        total = code.word(code.convert("inttoptr", f"i64 {counters}", "ptr"), code.binary("mul", row, "i64 2"))
        code.atomic("add", code.binary("mul", now, sign), total)
        code.atomic("add", "i64 1", code.word(total, 1))
    return module.text


def _is_timed(call: StatusCall) -> bool:
    simulated = func.callee_of(call, call.callee).attributes.get(SIMULATES)
    is_region = isinstance(call, rt.Call) and call.region is not None
    return (
        call.work is not None or is_region or bool(simulated and from_attribute(simulated).get("hook") in _TIMED_HOOKS)
    )


class Profiler:
    def __init__(self, module: ModuleOp) -> None:
        """`module` has been through `unpacked-api`, and is taken apart."""
        model = [function for function in func.host_functions(module) if not function.is_public]
        calls = [call for function in model for call in function.find_all(StatusCall) if _is_timed(call)]
        clock = SymbolTable(module).add(func.Func.create("", [I64, I64], declaration=True), "graft_clock").sym_name
        for row, call in enumerate(calls):
            for place, sign in ((Builder.before(call), -1), (Builder.after(call), 1)):
                numbers = [arith.constant(place, number, I64) for number in (row, sign)]
                place.op(func.Call, numbers, callee=clock, result_types=())
        self._rows: list[dict[str, Any]] = [
            {"name": call.label if call.location.names else call.callee, "kernel": call.callee, "work": call.work}
            for call in calls
        ]
        self._counters = np.zeros((len(calls), 2), np.int64)
        code = object_code(_clock(address_of(self._counters)), native_machine())
        self._clock = Linked([code], {}, (), ["read_clock"])
        self._executable = build(module).load({clock: self._clock.addresses["read_clock"]})
        self._samples: list[Any] = []

    def run(self, inputs: Sequence[Any]) -> None:
        self._counters[...] = 0
        self._executable.run(inputs)
        self._samples.append(self._counters.copy())

    def rows(self) -> list[dict[str, Any]]:
        """In program order: the median over the runs so far of `seconds` and `calls`, and `gflops`.

        Work with named sizes is that of the last run, or 0 where the run has not told their values.
        """
        rows, dims = [], self._executable.latest_dims()
        for row, (nanoseconds, readings) in zip(self._rows, np.median(self._samples, axis=0).tolist(), strict=True):
            if calls := int(readings) // 2:
                work = substitute(0 if row["work"] is None else row["work"], dims)
                row = row | {"work": 0 if isinstance(work, Size) else work}
                gflops = row["work"] * calls / nanoseconds if nanoseconds else 0.0
                rows.append(row | {"calls": calls, "seconds": nanoseconds / 1e9, "gflops": gflops})
        return rows

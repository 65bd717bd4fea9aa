"""The clock that a profile compiles into a model."""

from __future__ import annotations

import numpy as np

from ir.codegen.llvm.host_code import HostModule
from ir.codegen.llvm.objects import object_code
from ir.runtime.jit import Linked
from ir.support.pages import address_of
from ir.target.host import native_machine

_MONOTONIC = 1


class Clock:
    """Native functions that add up time in `counters`: for each row, its nanoseconds and its readings of the clock.

    `read(row, sign)` adds the time with a sign, so a pair of calls measures what lies between them. `switch(row)`
    ends the span of the row that it was last given, and starts one for this.
    """

    def __init__(self) -> None:
        self._state = np.zeros(2, np.int64)
        """The address of the counters, and the row that `switch` was last given."""
        self._code = Linked([object_code(self._source(), native_machine())], {}, (), ["read_clock", "switch_row"])
        self.read, self.switch = self._code.addresses["read_clock"], self._code.addresses["switch_row"]
        self.reset(0)

    def reset(self, rows: int) -> None:
        """One more row, the last, takes the time that belongs to no other."""
        self.counters = np.zeros((rows + 1, 2), np.int64)
        self._state[:] = address_of(self.counters), rows

    def _source(self) -> str:
        module, state = HostModule(), f"i64 {address_of(self._state)}"
        with module.define("read_clock", "i64", "i64") as code:
            row, sign = code.parameters
            code.call("clock_gettime", f"i32 {_MONOTONIC}", time := code.slot(2))
            seconds, fraction = (code.load("i64", code.word(time, field)) for field in range(2))
            now = code.binary("add", code.binary("mul", seconds, f"i64 {10**9}"), fraction)
            total = code.word(
                code.load("ptr", code.convert("inttoptr", state, "ptr")), code.binary("mul", row, "i64 2")
            )
            code.atomic("add", code.binary("mul", now, sign), total)
            code.atomic("add", "i64 1", code.word(total, 1))
        with module.define("switch_row", "i64") as code:
            (row,) = code.parameters
            last = code.atomic("xchg", row, code.word(code.convert("inttoptr", state, "ptr"), 1))
            code.call("read_clock", last, "i64 1")
            code.call("read_clock", row, "i64 -1")
        return module.text

"""One invocation of `ir-run`. As in the driver, the compiler is imported only where the cache does not suffice."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ir.driver.compiling import compile_fixed, compile_source
from ir.driver.files import LibraryFile, open_file
from ir.driver.model import FixedModel
from ir.runtime.inputs import check_names, host_array, in_order, shape_of
from ir.support.diagnostics import warn
from ir.support.errors import Error
from ir.support.interface import Tensor
from ir.support.lazy import Array
from ir.support.processor import usable_cores
from ir.support.progress import doing, showing_progress

from ..model_flags import options_of, shapes_of, show_report
from .arrays import random_input, read_inputs, write_arrays
from .signals import ending_at_ctrl_c, reporting_crashes
from .timing import profile_table, summary, time_runs

if TYPE_CHECKING:
    from ir.core.module import ModuleOp

Run = Callable[[Mapping[str, Any]], dict[str, Any]]

_PRINTED_ELEMENTS = 256
_PATIENCE_SECONDS = 20
_INTERPRETED_PER_SECOND = 2e6
"""Arithmetic operations, in kernels of loops and vectors."""


class Job:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags, self.shapes, self.options = flags, shapes_of(flags), options_of(flags, usable_cores())
        self.given = read_inputs(flags.inputs, flags.input)
        self.source = open_file(flags.model)
        if isinstance(self.source, LibraryFile) and (flags.interpret or flags.check or flags.profile):
            raise Error(f"{self.source.label} is machine code, so it cannot be interpreted, checked or profiled")

    def _take_shapes_from_inputs(self) -> None:
        for name, value in self.given.items():
            if self.shapes.setdefault(name, found := shape_of(name, value)) != found:
                raise Error(f"input '{name}' has shape {found}, but --shape says {self.shapes[name]}")

    def _compiled(self) -> FixedModel:
        if not self.shapes:
            found = compile_source(self.source, None, self.options)
            if isinstance(found, FixedModel):
                return found
            check_names(found.input_names, self.given)
        self._take_shapes_from_inputs()
        return compile_fixed(self.source, self.shapes, self.options)

    def _module(self) -> ModuleOp:
        with showing_progress():
            if names := self.source.open_inputs(self.options.entry):
                check_names(names, self.given)
                self._take_shapes_from_inputs()
            return self.source.module(self.shapes, self.options.entry)

    def _module_to_interpret(self) -> ModuleOp:
        from ir.dialects import rt

        module = self._module()
        calls = (op for op in module.walk() if isinstance(op, rt.Launch | rt.Parallel | rt.Call))
        work = sum(call.work or 0 for call in calls if not (isinstance(call, rt.Call) and call.region))
        if (seconds := work / _INTERPRETED_PER_SECOND) > _PATIENCE_SECONDS:
            warn(
                f"the interpreter steps through this stage's kernels, which may take {math.ceil(seconds / 60)} min; "
                "a stage before 'legalize' is far quicker"
            )
        return module

    def _lowered_report(self) -> dict[str, Any]:
        from ir.analysis.report import report_of
        from ir.driver.lowering import lower

        with showing_progress():
            return report_of(lower(self._module(), self.options))

    def run(self) -> None:
        flags = self.flags
        asks_decisions = flags.explain or flags.report or flags.save_stages
        asks_run = self.given or any(
            (flags.random_inputs, flags.output, flags.interpret, flags.check, flags.bench, flags.profile)
        )
        if asks_decisions and not asks_run:
            show_report(flags, self._lowered_report())
            return
        if flags.interpret:
            report = self._lowered_report() if asks_decisions else {}
            run, ports = self._interpreted()
        else:
            model = self._compiled()
            report = model.report if asks_decisions else {}
            run, ports = model.run, model.interface.inputs
        inputs = self._inputs(ports)
        if not flags.profile:
            show_report(flags, report)
        check = None
        if flags.check:
            from .checking import OutputCheck

            check = OutputCheck(self._module_to_interpret(), self.options, inputs)
        outputs = _outputs(run, inputs, ports)
        if check:
            check.judge(outputs, flags.tolerance)
        if flags.output not in (None, "-"):
            write_arrays(flags.output, outputs)
        else:
            _print(outputs)
        if flags.bench:
            print(summary(time_runs(lambda: run(inputs), flags.runs)))
        if flags.profile:
            rows = self._profile(list(inputs.values()))
            print(profile_table(rows))
            show_report(flags, report | {"profile": rows})

    def _interpreted(self) -> tuple[Run, Sequence[Tensor]]:
        from ir.driver.interpreting import input_tensors, run_entry
        from ir.driver.lowering import choose_target
        from ir.interp import Interpreter

        module, entry = self._module_to_interpret(), self.options.entry
        choose_target(module, self.options)
        return lambda inputs: run_entry(Interpreter(module), inputs, entry), input_tensors(module, entry)

    def _inputs(self, ports: Sequence[Tensor]) -> dict[str, Array]:
        """Checked, and in declared order."""
        names, inputs = [port.name for port in ports], dict(self.given)
        check_names(names, inputs)
        generator = np.random.default_rng(self.flags.seed)
        missing = [port for port in ports if port.name not in inputs]
        if missing and not self.flags.random_inputs:
            wanted = ", ".join(f"'{port.name}' ({port.dtype}, {port.shape_text})" for port in missing)
            raise Error(f"missing {wanted}; pass --input NAME=FILE.npy, --inputs FILE.npz or --random-inputs")
        for port in missing:
            inputs[port.name] = random_input(port, self.shapes.get(port.name, port.shape), generator)
        return {port.name: host_array(port, value) for port, value in zip(ports, in_order(names, inputs), strict=True)}

    def _profile(self, inputs: Sequence[Array]) -> list[dict[str, Any]]:
        from ir.driver.lowering import lower
        from ir.runtime.profile import Profiler

        with showing_progress():
            profiler = Profiler(lower(self._module(), replace(self.options, save_stages=None)))
        time_runs(lambda: profiler.run(inputs), self.flags.runs)
        return profiler.rows()


def _outputs(run: Run, inputs: Mapping[str, Array], ports: Sequence[Tensor]) -> dict[str, Array]:
    """A program that returns nothing is run for what it writes to its arguments, so those stand in."""
    copies = {name: np.copy(array) for name, array in inputs.items()}
    with showing_progress(), ending_at_ctrl_c(), reporting_crashes():
        doing("running")
        outputs = run(copies)
    for name, output in outputs.items():
        if not isinstance(output, np.ndarray):
            raise Error(f"the target leaves output '{name}' on {output.device}, where ir-run cannot read it")
    return outputs or {port.name: copies[port.name] for port in ports if port.shape}


def _print(outputs: Mapping[str, Array]) -> None:
    for name, array in outputs.items():
        values = np.array2string(array, separator=", ", threshold=_PRINTED_ELEMENTS, max_line_width=120)
        print(f"{name}: {array.dtype}{list(array.shape)} =", values, sep="\n" if "\n" in values else " ")

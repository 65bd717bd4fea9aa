"""One invocation of `ir-run`. As in the driver, the compiler is imported only where the cache does not suffice."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ir.driver.compiling import compile_fixed, compile_source, with_fallback
from ir.driver.dims import Declared, checked_dims, lists_of
from ir.driver.files import LibraryFile, TextFile
from ir.driver.model import Model
from ir.driver.opening import open_file
from ir.driver.source import Source
from ir.driver.specializing import SpecializingModel
from ir.driver.stored import OpenInputs
from ir.runtime.inputs import check_names, host_array, in_order, shape_of
from ir.runtime.sizing import Shape, bind
from ir.support.diagnostics import remark, warn
from ir.support.errors import Error
from ir.support.files import write_atomically
from ir.support.interface import Interface, Tensor
from ir.support.lazy import Array
from ir.support.processor import check_host, usable_cores
from ir.support.progress import doing, showing_progress

from ..model_flags import carry_of, dims_of, options_of, shapes_of, show_report, suggesting_numbers
from ..quantize_flags import quantized
from .arrays import random_input, read_inputs, write_arrays
from .signals import ending_at_ctrl_c, reporting_crashes
from .timing import profile_table, summary, time_runs

if TYPE_CHECKING:
    from ir.core.module import ModuleOp
    from ir.core.sizes import Condition

Run = Callable[[Mapping[str, Any]], dict[str, Any]]

_PRINTED_ELEMENTS = 256
_PATIENCE_SECONDS = 20
_INTERPRETED_PER_SECOND = 2e6
"""Arithmetic operations, in kernels of loops and vectors."""


class _Prepared(NamedTuple):
    run: Run
    declared: Declared
    inputs: dict[str, Array]
    report: dict[str, Any]


class Job:
    """`--shape` fixes open dimensions, and so do the given inputs where the compilation is timed or looked into.

    With `--dim`, the names stay, and those shapes say only what the run is like.
    """

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags, self.shapes = flags, shapes_of(flags)
        self.asks_decisions = flags.explain or flags.report or flags.save_stages
        looks = (flags.interpret, flags.check, flags.bench, flags.profile, flags.measure)
        self.examines = self.asks_decisions or any(looks)
        self.asks_run = any((flags.input, flags.inputs, flags.random_inputs, flags.output, *looks))
        if not flags.interpret and (self.asks_run or not self.asks_decisions):
            check_host()
        self.options = replace(options_of(flags, usable_cores()), dims=checked_dims(dims_of(flags)))
        self.given = read_inputs(flags.inputs, flags.input)
        source = open_file(flags.model).carrying(carry_of(flags)).for_target(self.options)
        self.source = quantized(source, flags, self.options, self.shapes)
        if isinstance(self.source, LibraryFile) and (flags.interpret or flags.check or flags.profile or flags.measure):
            raise Error(
                f"{self.source.label} is machine code, so it cannot be interpreted, checked, profiled or measured"
            )
        self.fixed = dict(self.shapes) if self.shapes and self._shapes_fix_names() else {}
        """The shapes that the model is compiled for."""

    def _shapes_fix_names(self) -> bool:
        if isinstance(self.source, LibraryFile) or (self.options.dims and self.asks_run):
            return False
        if not isinstance(self.source, TextFile):
            return True
        from ir.driver.bounds import keeps_names

        return not keeps_names(self.source.op)

    def _known_shapes(self) -> dict[str, Shape]:
        shapes = dict(self.shapes)
        for name, value in self.given.items():
            if shapes.setdefault(name, found := shape_of(name, value)) != found:
                raise Error(f"input '{name}' has shape {found}, but --shape says {shapes[name]}")
        return shapes

    def _fix_given_shapes(self) -> None:
        if (
            self.options.dims
            or isinstance(self.source, LibraryFile)
            or not (self.given and (self.fixed or self.examines))
        ):
            return
        with showing_progress():
            if names := self.source.open_inputs(self.options.entry):
                check_names(names, self.given)
                self.fixed = self._known_shapes()

    def _fix_all_shapes(self, declared: Declared, inputs: Mapping[str, Array]) -> None:
        names, dims = {each.name for each in declared.dims}, self.options.dims or {}
        self.fixed = {name: array.shape for name, array in inputs.items()}
        self.options = replace(self.options, dims={name: dims[name] for name in dims if name not in names})

    def _module(self) -> ModuleOp:
        with showing_progress():
            return self.source.module(self.fixed, self.options.entry, self.options.dims)

    def _module_to_check(self, source: Source, sizes: Mapping[str, int]) -> ModuleOp:
        """With only the version that runs, so that no branch hides its layers."""
        dims = self.options.dims or {}
        chosen = {name: [sizes[name]] for name in lists_of(dims) if name in sizes}
        with showing_progress():
            module = source.module(self.fixed, self.options.entry, {**dims, **chosen})
        _warn_if_slow(module, sizes)
        return module

    def _lowered_report(self) -> dict[str, Any]:
        from ir.analysis.report import report_of
        from ir.driver.lowering import lower

        with showing_progress(), suggesting_numbers():
            return report_of(lower(self._module(), self.options))

    def run(self) -> None:
        flags = self.flags
        if self.asks_decisions and not self.asks_run:
            show_report(flags, self._lowered_report())
            return
        self._fix_given_shapes()
        prepare = self._interpreted if flags.interpret else self._measured if flags.measure else self._compiled
        run, declared, inputs, report = prepare()
        is_measured = flags.profile or flags.per_layer
        if not is_measured:
            show_report(flags, report)
        check = None
        if flags.check:
            from .checking import OutputCheck, Quantized

            sizes, as_floats = _sizes(declared, inputs), None
            if float_source := getattr(self.source, "float_source", None):
                precision = "int4" if flags.quantize == "int4" else "int8"
                as_floats = Quantized(self._module_to_check(float_source, sizes), precision)
            module = self._module_to_check(self.source, sizes)
            check = OutputCheck(module, self.options, inputs, flags.tolerance, as_floats)
        outputs = _outputs(run, inputs, declared.inputs)
        if check:
            try:
                check.judge(outputs, flags.per_layer)
            except Error:
                if check.layers:
                    show_report(flags, report | {"layers": check.layers})
                raise
            report = report | ({"layers": check.layers} if flags.per_layer else {})
        if flags.output not in (None, "-"):
            write_arrays(flags.output, outputs)
        else:
            _print(outputs)
        if flags.bench:
            print(summary(time_runs(lambda: run(inputs), flags.runs)))
        if flags.profile:
            rows = self._profile(list(inputs.values()))
            print(profile_table(rows))
            report = report | {"profile": rows}
        if is_measured:
            show_report(flags, report)

    def _compiled(self) -> _Prepared:
        found = compile_source(self.source, self.fixed or None, self.options)
        if isinstance(found, OpenInputs):
            return self._specialized(found.declared, self._inputs(found.declared, list), found.reason)
        interface = found.interface
        declared = Declared.by(interface)
        inputs = self._inputs(declared, lambda: _entry_conditions(interface))
        model = with_fallback(self.source, self.fixed, self.options, found) if declared.dims else found
        if self.examines and isinstance(model, SpecializingModel):
            # Only a run tells whether the code for all sizes takes these.
            _outputs(_afresh(model), inputs, declared.inputs)
            if model.latest is not found:
                return self._specialized(declared, inputs, "")
        return _Prepared(_afresh(model), declared, inputs, found.report if self.asks_decisions else {})

    def _specialized(self, declared: Declared, inputs: dict[str, Array], reason: str) -> _Prepared:
        if reason and self.options.dims:
            remark(f"compiling the model for the inputs' shapes: {reason}")
        self._fix_all_shapes(declared, inputs)
        model = compile_fixed(self.source, self.fixed, self.options)
        declared = Declared(model.interface.inputs, model.interface.outputs)
        return _Prepared(_afresh(model), declared, inputs, model.report if self.asks_decisions else {})

    def _module_and_inputs(self) -> tuple[ModuleOp, Declared, dict[str, Array]]:
        """Without compiling."""
        from ir.core.sizes import UnknownSize
        from ir.driver.shapes import declared_by

        from .sizes import conditions_in

        try:
            module = self._module()
        except UnknownSize:
            if (declared := self.source.declared(self.fixed, self.options.dims or {})) is None:
                raise
            self._fix_all_shapes(declared, self._inputs(declared, list))
            module = self._module()
        declared = declared_by(module, self.options.entry)
        return module, declared, self._inputs(declared, lambda: conditions_in(module))

    def _measured(self) -> _Prepared:
        from ir.analysis.report_text import measurement_table

        from .measure import Measurement

        module, declared, inputs = self._module_and_inputs()
        if any(not port.is_static for port in declared.inputs):
            self._fix_all_shapes(declared, inputs)
            module = self._module()
        with showing_progress():
            measurement = Measurement(module, self.options, inputs, self.flags.tolerance)
        print(*measurement_table(measurement.records), sep="\n")
        target = measurement.target.to_json()
        if self.flags.save_target:
            write_atomically(self.flags.save_target, json.dumps(json.loads(target), indent=2) + "\n")
        else:
            print(f"As a target: {target}")
        self.options = replace(self.options, target=target)
        prepared = self._specialized(declared, inputs, "") if self.fixed else self._compiled()
        return prepared._replace(report=prepared.report and measurement.explained(prepared.report))

    def _interpreted(self) -> _Prepared:
        from ir.driver.interpreting import run_entry
        from ir.driver.lowering import choose_target
        from ir.interp import Interpreter

        (module, declared, inputs), entry = self._module_and_inputs(), self.options.entry
        _warn_if_slow(module, _sizes(declared, inputs))
        report = self._lowered_report() if self.asks_decisions else {}
        choose_target(module, self.options)
        return _Prepared(lambda inputs: run_entry(Interpreter(module), inputs, entry), declared, inputs, report)

    def _inputs(self, declared: Declared, conditions: Callable[[], Sequence[Condition]]) -> dict[str, Array]:
        """Checked, and in declared order."""
        ports, inputs = declared.inputs, dict(self.given)
        names = [port.name for port in ports]
        check_names(names, inputs)
        check_names(names, self.shapes)
        missing = [port for port in ports if port.name not in inputs]
        if missing and not self.flags.random_inputs:
            wanted = ", ".join(f"'{port.name}' ({port.dtype}, {_shape_text(port)})" for port in missing)
            raise Error(f"missing {wanted}; pass --input NAME=FILE.npy, --inputs FILE.npz or --random-inputs")
        shapes = {port.name: port.shape for port in ports} | self.fixed | self._known_shapes()
        is_open = declared.dims or any(port.shape is None for port in ports)
        if is_open and (missing or self.options.dims):
            from .sizes import complete_shapes

            shapes = complete_shapes(declared, conditions() if missing else (), self.fixed | self._known_shapes())
        generator = np.random.default_rng(self.flags.seed)
        for port in missing:
            inputs[port.name] = random_input(port, shapes[port.name], generator)
        ports = tuple(replace(port, shape=shapes[port.name]) if port.shape is None else port for port in ports)
        return {port.name: host_array(port, value) for port, value in zip(ports, in_order(names, inputs), strict=True)}

    def _profile(self, inputs: Sequence[Array]) -> list[dict[str, Any]]:
        from ir.driver.lowering import lower
        from ir.runtime.profile import Profiler

        options = replace(self.options, save_stages=None, all_sizes=True)
        with showing_progress():
            profiler = Profiler(self._module(), lambda module, until: lower(module, options, until))
        time_runs(lambda: profiler.run(inputs), self.flags.runs)
        return profiler.rows()


def _afresh(model: Model) -> Run:
    """Each run is a first one, however often it is timed."""
    state = model.state

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        state.reset()
        return model.run(inputs)

    return run if model.carried else model.run


def _shape_text(port: Tensor) -> str:
    return "of any shape" if port.shape is None else port.shape_text


def _entry_conditions(interface: Interface) -> list[Condition]:
    from ir.core.sizes.examples import entry_conditions

    return entry_conditions(interface)


def _sizes(declared: Declared, inputs: Mapping[str, Array]) -> dict[str, int]:
    return bind(declared.inputs, declared.dims, [each.shape for each in inputs.values()]) if declared.dims else {}


def _warn_if_slow(module: ModuleOp, sizes: Mapping[str, int]) -> None:
    from ir.core.sizes import names_in, substitute
    from ir.dialects import rt

    calls = (op for op in module.walk() if isinstance(op, rt.Launch | rt.Parallel | rt.Call))
    amounts = (call.work for call in calls if not (isinstance(call, rt.Call) and call.region))
    numbers = [substitute(each, sizes) for each in amounts if each is not None]
    work = sum(each for each in numbers if not names_in(each))
    if (seconds := work / _INTERPRETED_PER_SECOND) > _PATIENCE_SECONDS:
        warn(
            f"the interpreter steps through this stage's kernels, which may take {math.ceil(seconds / 60)} min; "
            "a stage before 'legalize' is far quicker"
        )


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

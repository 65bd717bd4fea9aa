"""`--check`: compares a run with the interpreter's, and looks for the region or the layer at fault."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ir.analysis.report_text import layer_table
from ir.core import metadata
from ir.core.module import ModuleOp
from ir.driver.interpreting import run_entry
from ir.driver.lowering import lower
from ir.driver.options import Options
from ir.interp import Interpreter
from ir.rewrite.staging import IMPORTED, has_passed
from ir.runtime.regions import ComparingInterpreter
from ir.support.errors import Error
from ir.support.lazy import Array
from ir.support.progress import doing, showing_progress
from ir.target.compiled import backend_of
from ir.target.target import target_of

from .layers import LayeredModel
from .limits import compare, is_float, limit_for, precision_of
from .per_layer import PerLayerCheck
from .rounding import Rounding, rounds


class Quantized(NamedTuple):
    """Of a model that the command line has asked to quantise."""

    float_module: ModuleOp
    precision: str


class _Verdict(NamedTuple):
    is_close: bool
    text: str


def _stage_of(module: ModuleOp) -> str:
    stage = metadata.read(module, metadata.STAGE, str)
    return "as written" if stage is None else "as imported" if stage == IMPORTED else f"after '{stage}'"


def _copied(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.copy(value) if isinstance(value, np.ndarray) else value for name, value in inputs.items()}


class OutputCheck:
    """Made before the compiled code runs: the interpreter locates a bad access, where that would only crash."""

    def __init__(
        self,
        module: ModuleOp,
        options: Options,
        inputs: Mapping[str, Any],
        tolerance: float | None,
        quantized: Quantized | None = None,
    ) -> None:
        """`module` is the earliest stage at hand."""
        self._quantized = quantized
        self._module, self._inputs, self._tolerance = module, inputs, tolerance
        self._options = replace(options, save_stages=None)
        # For a back end that needs integers, ops are quantised only in `partition`.
        self._reference = self._partitioned if quantized else module
        self._expected = self._interpreted(self._reference)
        self.layers: list[dict[str, Any]] = []
        """The report's `layers`, after a check by layers, whether or not it passed."""

    def _interpreted(self, module: ModuleOp) -> dict[str, Any]:
        fresh = _copied(self._inputs)
        with showing_progress():
            doing("interpreting")
            return fresh | run_entry(Interpreter(module), fresh, self._options.entry)

    @cached_property
    def _partitioned(self) -> ModuleOp:
        with showing_progress():
            return lower(self._module.clone(), self._options, until="partition")

    @cached_property
    def _precision(self) -> str:
        """The coarsest that the model is computed in, whether by its own choice or by a back end's."""
        has_target = self._options.target is not None or target_of(self._module).entries
        return precision_of(self._partitioned if has_target else self._module)

    def judge(self, outputs: Mapping[str, Array], per_layer: bool) -> None:
        """`outputs` may include inputs that the program has written."""
        if per_layer and has_passed(self._module, "place-devices"):
            raise Error(f"--per-layer needs the model, or a stage up to 'partition', not one {_stage_of(self._module)}")
        given, precision = self._quantized or (self._module, self._precision)
        is_faithful, text = self._against(self._reference, self._expected, outputs)
        is_close = is_faithful
        if self._quantized:
            is_accurate, loss = self._against_floats(given, precision, outputs)
            is_close, text = is_faithful and is_accurate, f"{loss}\nand against {text}"
        if per_layer:
            with showing_progress():
                check = PerLayerCheck(given, self._partitioned, self._options, self._inputs, self._tolerance)
                fault = check.own_fault() or (None if is_close else check.cause(precision))
            self.layers = check.records
            print(*layer_table(self.layers), sep="\n")
            is_close, text = not fault, text + (f"\n{fault}" if fault else "")
        elif not is_close:
            text += "" if is_faithful else self._departure()
            text += "\nAdd --per-layer to see each node's error." * (not has_passed(self._module, "place-devices"))
        if not is_close:
            raise Error(f"check failed against {text}")
        print(f"check passed against {text}")

    def _against_floats(self, module: ModuleOp, precision: str, outputs: Mapping[str, Array]) -> _Verdict:
        """An integer output, such as the best class, may rightly change."""
        expected = self._interpreted(module)
        is_close, lines = self._compare_all(
            {name: y for name, y in outputs.items() if is_float(y)}, expected, precision
        )
        return _Verdict(is_close, f"the float model, with the limits of {precision}{lines}")

    def _against(self, module: ModuleOp, expected: Mapping[str, Any], outputs: Mapping[str, Array]) -> _Verdict:
        """`expected` is what the interpreter makes of `module`."""
        reference = f"the interpreter on the module {_stage_of(module)}"
        note = "" if self._precision in ("float32", "float64") else f", with the limits of {self._precision}"
        is_close, lines = self._compare_all(outputs, expected)
        if is_close or has_passed(module, "place-devices") or not rounds(module):
            return _Verdict(is_close, reference + note + lines)
        # One value that rounds the other way may be all that is wrong, and later layers magnify it.
        model, rounding = LayeredModel(module, self._options), Rounding(self._tolerance)
        values = [y for layer in model.layers if rounds(*layer.ops) for y in layer.root.results]
        with showing_progress():
            compiled = model.compiled(values, _copied(self._inputs)) if values else {}
            rounded = model.judged(compiled, _copied(self._inputs), rounding.judge)
        is_close, lines = self._compare_all(outputs, {**expected, **rounded})
        return _Verdict(is_close and not rounding.fault, f"{reference}, layer by layer\n  {rounding.summary()}{lines}")

    def _compare(self, found: Array, expected: Array, precision: str | None = None) -> tuple[bool, str]:
        return compare(found, expected, limit_for(expected, precision or self._precision, self._tolerance))

    def _compare_all(
        self, outputs: Mapping[str, Array], expected: Mapping[str, Any], precision: str | None = None
    ) -> _Verdict:
        verdicts = {name: self._compare(y, np.asarray(expected[name]), precision) for name, y in outputs.items()}
        lines = "".join(f"\n  '{name}' {text}" for name, (_, text) in verdicts.items())
        return _Verdict(all(is_close for is_close, _ in verdicts.values()), lines)

    def _departure(self) -> str:
        def difference(found: Array, expected: Array) -> str | None:
            is_close, text = self._compare(found, expected)
            return None if is_close else text

        with showing_progress():
            module = lower(self._partitioned.clone(), self._options, until="compile-regions")
            if not any(map(backend_of, module.block)):
                return ""
            doing("comparing each region with the interpreter")
            machine = ComparingInterpreter(module, difference)
            run_entry(machine, _copied(self._inputs))
        if machine.departure is None:
            return "\nEach region agrees with the interpreter when it runs alone."
        return f"\nThe first to depart is {machine.departure}"

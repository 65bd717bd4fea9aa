"""`--check`: compares a run with the interpreter's, and looks for the region at fault."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ir.analysis.report import node_name
from ir.core import metadata
from ir.core.module import ModuleOp
from ir.core.operation import Op, is_constant
from ir.dialects import nn
from ir.driver.interpreting import run_entry
from ir.driver.lowering import lower
from ir.driver.options import Options
from ir.interp import Interpreter
from ir.rewrite.staging import IMPORTED, has_passed
from ir.runtime.regions import ComparingInterpreter
from ir.support.errors import Error, counted
from ir.support.lazy import Array
from ir.support.location import short_name
from ir.support.progress import doing, showing_progress
from ir.target.compiled import backend_of

from .layers import layers_of, run_by_layer

TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
"""As a share of the output's largest value. Integers must be equal."""
_BYTE_STEP = 2 / 255
"""One step of a byte that spans both signs, as a share of the largest value."""


def compare(found: Array, expected: Array, tolerance: float | None) -> tuple[bool, str]:
    """Whether `found` is close enough, and by how much it differs."""
    if found.shape != expected.shape:
        return False, f"has shape {found.shape}, not {expected.shape}"
    allowed = TOLERANCES.get(expected.dtype.name, 0.0) if tolerance is None else tolerance
    with np.errstate(all="ignore"):
        ours, theirs = found.astype(np.float64), expected.astype(np.float64)
        same = (found == expected) | (np.isnan(ours) & np.isnan(theirs))
        if same.all():
            return True, "is identical"
        errors = np.where(same, 0, np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf))
        share = errors.max() / np.abs(theirs[np.isfinite(theirs)]).max(initial=np.finfo(np.float32).tiny)
    if 0 < allowed >= share:
        return True, f"is within {share:.1e} of its largest value (the limit is {allowed:g})"
    at = np.unravel_index((errors if errors.any() else ~same).argmax(), errors.shape)
    amount = (
        f"by {share:.1e} of its largest value (the limit is {allowed:g})" if allowed else f"in {(~same).sum()} elements"
    )
    return False, f"differs {amount}: at {list(map(int, at))} it is {found[at]!s}, not {expected[at]!s}"


def _stage_of(module: ModuleOp) -> str:
    stage = metadata.read(module, metadata.STAGE, str)
    return "as written" if stage is None else "as imported" if stage == IMPORTED else f"after '{stage}'"


def _copied(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.copy(value) if isinstance(value, np.ndarray) else value for name, value in inputs.items()}


class OutputCheck:
    """Made before the compiled code runs: the interpreter locates a bad access, where that would only crash."""

    def __init__(self, module: ModuleOp, options: Options, inputs: Mapping[str, Any]) -> None:
        """`module` is the earliest stage at hand."""
        self._module, self._options, self._inputs, fresh = module, options, inputs, _copied(inputs)
        with showing_progress():
            doing("interpreting")
            self._expected = fresh | run_entry(Interpreter(module), fresh, options.entry)

    def judge(self, outputs: Mapping[str, Array], tolerance: float | None) -> None:
        """`outputs` may include inputs that the program has written."""
        reference = f"the interpreter on the module {_stage_of(self._module)}"
        is_close, lines = _compare_all(outputs, self._expected, tolerance)
        if not is_close and _is_quantized(self._module, self._options.entry):
            # One value that rounds the other way may be all that is wrong, and later layers magnify it.
            rounding = _Rounding(tolerance)
            with showing_progress():
                expected = run_by_layer(self._module, self._options, _copied(self._inputs), _rounds, rounding.judge)
            is_close, lines = _compare_all(outputs, self._expected | expected, tolerance)
            is_close, lines = is_close and not rounding.fault, f", layer by layer\n  {rounding.summary()}{lines}"
        if not is_close:
            departure = _departure(self._module, self._options, self._inputs, tolerance)
            raise Error(f"check failed against {reference}{lines}{departure}")
        print(f"check passed against {reference}{lines}")


def _compare_all(
    outputs: Mapping[str, Array], expected: Mapping[str, Any], tolerance: float | None
) -> tuple[bool, str]:
    verdicts = {name: compare(found, np.asarray(expected[name]), tolerance) for name, found in outputs.items()}
    lines = "".join(f"\n  '{name}' {text}" for name, (_, text) in verdicts.items())
    return all(is_close for is_close, _ in verdicts.values()), lines


def _rounds(op: Op) -> bool:
    """Whether `op` quantises floats that are computed at run time, or is a loop or a branch that does."""
    return any(isinstance(each, nn.Quantize) and not is_constant(each.x) for each in op.walk())


def _is_quantized(module: ModuleOp, entry: str | None) -> bool:
    return not has_passed(module, "partition") and bool(layers_of(module, entry, _rounds))


class _Rounding:
    """Judges quantised layers: a value may round the other way only if it is within the tolerance of a half step."""

    def __init__(self, tolerance: float | None) -> None:
        self._tolerance = tolerance
        self._values = self._moved = 0
        self._loops = ""
        self.fault: str | None = None

    def judge(self, op: Op, operands: Sequence[Array], found: Array, expected: Array) -> None:
        name = short_name(node_name(op))
        if isinstance(op, nn.Quantize):
            fault = self._misrounded(op, operands, found, expected)
        else:
            # The compiled code can't show what it rounds inside a loop.
            is_close, text = compare(found, expected, max(self._tolerance or 0, _BYTE_STEP))
            fault = None if is_close else text
            self._loops += f"\n  a result of '{name}', which quantises inside, {text}"
        if fault and not self.fault:
            self.fault = f"the first layer to depart is '{name}', which {fault}"

    def _misrounded(self, op: Op, operands: Sequence[Array], found: Array, expected: Array) -> str | None:
        x, *parameters = operands
        share = TOLERANCES[x.dtype.name] if self._tolerance is None else self._tolerance
        slack = np.asarray(share * float(np.abs(x[np.isfinite(x)]).max(initial=0)), x.dtype)
        ends = [op.evaluate(x + sign * slack, *parameters) for sign in (-1, 1)]
        is_wrong = (found < np.minimum(*ends)) | (found > np.maximum(*ends))
        steps = np.abs(found.astype(np.int64) - expected)
        self._values += found.size
        self._moved += int(np.count_nonzero(steps))
        if not is_wrong.any():
            return None
        at = np.unravel_index((steps * is_wrong).argmax(), steps.shape)
        amount = f"up to {counted(int(steps[at]), 'step')} in {counted(int(is_wrong.sum()), 'element')}"
        return f"differs by {amount}: at {list(map(int, at))} it is {found[at]}, not {expected[at]}"

    def summary(self) -> str:
        moved = f"{self._moved:,} of {self._values:,} quantised values lie near a half and round the other way"
        return self.fault or moved + self._loops


def _departure(module: ModuleOp, options: Options, inputs: Mapping[str, Any], tolerance: float | None) -> str:
    def difference(found: Array, expected: Array) -> str | None:
        is_close, text = compare(found, expected, tolerance)
        return None if is_close else text

    with showing_progress():
        lower(module, replace(options, save_stages=None), until="compile-regions")
        if not any(map(backend_of, module.block)):
            return ""
        doing("comparing each region with the interpreter")
        machine = ComparingInterpreter(module, difference)
        run_entry(machine, _copied(inputs))
    if machine.departure is None:
        return "\nEach region agrees with the interpreter when it runs alone."
    return f"\nThe first to depart is {machine.departure}"

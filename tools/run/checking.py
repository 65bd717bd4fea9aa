"""`--check`: compares a run with the interpreter's, and looks for the region at fault."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.driver.interpreting import run_entry
from ir.driver.lowering import lower
from ir.driver.options import Options
from ir.interp import Interpreter
from ir.rewrite.staging import IMPORTED
from ir.runtime.regions import ComparingInterpreter
from ir.support.errors import Error
from ir.support.lazy import Array
from ir.support.progress import doing, showing_progress
from ir.target.compiled import backend_of

TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
"""As a share of the output's largest value. Integers must be equal."""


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


class Check:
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
        verdicts = {
            name: compare(found, np.asarray(self._expected[name]), tolerance) for name, found in outputs.items()
        }
        lines = "".join(f"\n  '{name}' {text}" for name, (_, text) in verdicts.items())
        if not all(is_close for is_close, _ in verdicts.values()):
            departure = _departure(self._module, self._options, self._inputs, tolerance)
            raise Error(f"check failed against {reference}{lines}{departure}")
        print(f"check passed against {reference}{lines}")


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

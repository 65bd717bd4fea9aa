"""How far compiled results may be from the interpreter's, in each precision."""

from __future__ import annotations

import numpy as np

from ir.core.dtypes import to_dtype
from ir.core.kernel import Movement
from ir.core.module import enclosing_module
from ir.core.operation import Op, is_constant
from ir.core.types import BF16, F32, FloatType, TensorType
from ir.dialects import dsp, nn
from ir.support.lazy import Array
from ir.target.host import host_of

OUTPUT_LIMITS = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2, "int8": 0.2, "int4": 0.5}
"""By the precision that a model is computed in, as a share of a float output's largest value."""
LAYER_LIMITS = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 2e-2}
"""Likewise for one layer, on the same inputs."""


def coarsest(*precisions: str) -> str:
    return max(precisions, key=OUTPUT_LIMITS.__getitem__, default="float64")


def precision_of(*ops: Op) -> str:
    """The narrowest float type in which `ops`, or those inside them, round a value. Narrow weights are exact."""
    computing = (
        op
        for outer in ops
        for op in outer.walk()
        if not isinstance(op, Movement)
        and any(isinstance(x.element, FloatType) and not is_constant(x) for x in op.operands)
    )
    elements = {y.element for op in computing for y in op.results if isinstance(y.type, TensorType)}
    if any(host_of(enclosing_module(outer)).precision == "bf16" and _multiplies(outer) for outer in ops):
        elements.add(BF16)
    return coarsest(*(np.dtype(to_dtype(element)).name for element in elements if isinstance(element, FloatType)))


def _multiplies(outer: Op) -> bool:
    products = (op for op in outer.walk() if isinstance(op, nn.MatMul | nn.Conv | dsp.DotBf16))
    return any(op.result.element == F32 for op in products)


def is_float(array: Array) -> bool:
    return array.dtype.name in LAYER_LIMITS


def limit_for(array: Array, precision: str, tolerance: float | None, limits: dict[str, float] = OUTPUT_LIMITS) -> float:
    """Unless the user gives a `tolerance`, integers must be equal."""
    if tolerance is not None:
        return tolerance
    return limits[coarsest(array.dtype.name, precision)] if is_float(array) else 0.0


def largest(array: Array) -> float:
    """Of its finite elements, and never 0."""
    wide = array.astype(np.float64)
    return float(np.abs(wide[np.isfinite(wide)]).max(initial=np.finfo(np.float32).tiny))


def _errors(found: Array, expected: Array) -> tuple[Array, Array]:
    """Which elements differ, and by how much."""
    with np.errstate(all="ignore"):
        ours, theirs = found.astype(np.float64), expected.astype(np.float64)
        same = (found == expected) | (np.isnan(ours) & np.isnan(theirs))
        return ~same, np.where(same, 0, np.nan_to_num(np.abs(ours - theirs), nan=np.inf, posinf=np.inf))


def error_of(found: Array, expected: Array) -> float:
    """The largest, as a share of the largest expected value."""
    if found.shape != expected.shape:
        return np.inf
    return float(_errors(found, expected)[1].max(initial=0)) / largest(expected)


def compare(found: Array, expected: Array, tolerance: float | None) -> tuple[bool, str]:
    """Whether `found` is close enough, and by how much it differs. The default limit is that of its own type."""
    if found.shape != expected.shape:
        return False, f"has shape {found.shape}, not {expected.shape}"
    allowed, (differs, errors) = limit_for(expected, coarsest(), tolerance), _errors(found, expected)
    if not differs.any():
        return True, "is identical"
    share = float(errors.max()) / largest(expected)
    if 0 < allowed >= share:
        return True, f"is within {share:.1e} of its largest value (the limit is {allowed:g})"
    at = np.unravel_index((errors if errors.any() else differs).argmax(), errors.shape)
    amount = (
        f"by {share:.1e} of its largest value (the limit is {allowed:g})" if allowed else f"in {differs.sum()} elements"
    )
    return False, f"differs {amount}: at {list(map(int, at))} it is {found[at]!s}, not {expected[at]!s}"

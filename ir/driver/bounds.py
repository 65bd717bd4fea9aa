"""Gives the named sizes of a module numbers or bounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ir.core import metadata
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.sizes import Condition, Dimension, explain_failure, minimum, named, substitute
from ir.core.sizing import dimensions_of, record_dimensions, substitute_names
from ir.core.symbols import lookup
from ir.core.verifier import verify
from ir.dialects import carry, dev, size
from ir.driver.dims import Bounds
from ir.importers.dimensions import check_names
from ir.rewrite.staging import has_passed
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, either
from ir.target.compiled import compiled_of


def keeps_names(module: ModuleOp) -> bool:
    """Whether kernels have been made for its names, on the host or in a region, so that no number can replace one."""
    calls = (call for call in module.find_all(dev.Call) if call.sizes)
    return has_passed(module, "fuse") or any(call.kernels or compiled_of(call.region) for call in calls)


def fix_names(module: ModuleOp, signature: metadata.Signature, values: Mapping[str, int]) -> None:
    """Kernels that are planned for names keep them, as do branches to versions, and are only held to `values`."""
    is_kept = keeps_names(module) or not carry.own_names(module).isdisjoint(values)
    if is_kept or any(each.sizes and each.name in values for each in dimensions_of(module, signature)):
        bound_names(module, signature, {name: (value, value) for name, value in values.items()})
        return
    for op in module.find_all(size.Require):
        is_certain = op.parent_op is lookup(module, signature.function) and isinstance(op.condition, Condition)
        if is_certain and op.condition.excess.names <= values.keys() and op.condition.substitute(values) is False:
            raise DiagnosticError(explain_failure(op.message, op.condition, values), op.location)
    record_dimensions(module, [each for each in dimensions_of(module, signature) if each.name not in values])
    substitute_names(module, values)
    inputs, outputs = (
        tuple(
            replace(port, type=port.type.with_shape(substitute(n, values) for n in port.type.shape)) for port in ports
        )
        for ports in (signature.inputs, signature.outputs)
    )
    metadata.Signature(signature.function, inputs, outputs).record(module)
    verify(module)


def bound_names(module: ModuleOp, signature: metadata.Signature, bounds: Mapping[str, Bounds]) -> None:
    """For the inputs' names, and those that depend on data."""
    dimensions, defines = dimensions_of(module, signature), module.find_all(size.Define)
    defined = dict.fromkeys(op.dimension for op in defines)
    check_names(bounds, [*(each.name for each in dimensions if not each.capacity_of), *defined])
    for name in bounds:
        if has_passed(module, stage := "fuse" if name in defined else "unpacked-api"):
            raise Error(f"dimension '{name}' can only be bounded at a stage before '{stage}'")
    capacities = {}
    for each in dimensions:
        if each.capacity_of and each.capacity_of in bounds and (high := bounds[each.capacity_of][1]) is not None:
            capacities[each.name] = high
    record_dimensions(
        module, [_narrowed(each, *bounds[each.name]) if each.name in bounds else each for each in dimensions]
    )
    if capacities:
        fix_names(module, signature, capacities)
    for op in (op for op in defines if op.dimension in bounds):
        low, high = bounds[op.dimension]
        op.most = op.most if high is None else minimum(op.most, high)
        size.require(Builder.after(op), named(op.dimension) >= low, f"the size '{op.dimension}' is below its bounds")


def _narrowed(dimension: Dimension, low: int, high: int | None) -> Dimension:
    """The module may rely on the bounds that it has."""
    highs = [each for each in (dimension.high, high) if each is not None]
    if (high is not None and high > min(highs)) or any(max(low, dimension.low) > each for each in highs):
        span = f"from {dimension.low}" + ("" if dimension.high is None else f" to {dimension.high}")
        raise Error(f"the module is made for dimension '{dimension.name}' {span}, so it cannot take {(low, high)}")
    if sizes := tuple(each for each in dimension.sizes if low <= each <= min(highs)):
        return replace(dimension, low=sizes[0], high=sizes[-1], sizes=sizes)
    if dimension.sizes:
        raise Error(
            f"the module is made for dimension '{dimension.name}' to be {either(dimension.sizes)}, and no other"
        )
    return replace(dimension, low=max(low, dimension.low), high=min(highs, default=None))

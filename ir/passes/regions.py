"""What `build-kernels` and `compile-regions` both do to a region."""

from __future__ import annotations

from ir.core.builder import Builder
from ir.core.module import ModuleOp, enclosing_module
from ir.core.operation import Block, is_constant
from ir.core.sizes import UnknownSize
from ir.core.sizing import names_used_in, record_dimensions, recorded_dimensions
from ir.core.verifier import verify
from ir.dialects import dev, func, nn
from ir.rewrite.rules import Rule, apply_rules
from ir.support.errors import Error
from ir.target.backend import Backend
from ir.target.blame import blaming
from ir.target.compiled import backend_of, compiled_of


def uncompiled_regions(module: ModuleOp) -> dict[func.Func, list[dev.Call]]:
    """Each with its calls."""
    calls: dict[func.Func, list[dev.Call]] = {}
    for function in func.host_functions(module) if any(map(backend_of, module.block)) else ():
        for call in function.find_all(dev.Call):
            calls.setdefault(call.region, []).append(call)
    return {region: users for region, users in calls.items() if compiled_of(region) is None}


def needs_fixed_shapes(backend: Backend, name: str) -> UnknownSize:
    return UnknownSize(f"back end '{backend.name}' takes only fixed shapes, and '{name}' is known only at run time")


def prepared(function: func.Func, backend: Backend) -> Block:
    """A copy of the region's body, after the back end's own passes."""
    if not backend.takes_runtime_sizes and (names := names_used_in(function)):
        raise needs_fixed_shapes(backend, names[0])
    module = ModuleOp.empty()
    record_dimensions(module, recorded_dimensions(enclosing_module(function)))
    copy = module.block.append(function.clone())
    copy.sym_visibility = None
    with blaming(backend.name, f"running its passes on @{function.sym_name}"):
        steps = backend.passes
        for step in steps:
            if isinstance(step, Rule):
                apply_rules(copy.block, [step])
            else:
                step.run(module)
    if steps:
        verify(module)
    if copy.parent is None or copy.function_type != function.function_type:
        raise Error(f"the passes of back end '{backend.name}' changed the type of @{function.sym_name}")
    separate_outputs(copy.block)
    return copy.block


def separate_outputs(block: Block) -> None:
    """Each output has a buffer of its own, which some op must write."""
    end = block.terminator
    end.set_operands(
        Builder.before(end)(nn.Reshape, value, shape=value.shape)
        if value.producer is None or is_constant(value) or value in end.operands[:position]
        else value
        for position, value in enumerate(end.operands)
    )

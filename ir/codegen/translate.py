"""Translation of a lowered module to LLVM IR."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ir.codegen import rt
from ir.codegen.emitter import Emitter, Emitters
from ir.codegen.ops import buffers, control, dsp, floats, integers, transfers, vectors
from ir.codegen.unit import Unit, Weight
from ir.core.module import ModuleOp
from ir.dialects import func
from ir.support.collector import collection_paused
from ir.support.errors import UnsupportedError
from ir.target.host import Machine, host_of

EMITTERS = Emitters(
    {
        kind: emit
        for part in (buffers, control, dsp, floats, integers, transfers, vectors, rt)
        for kind, emit in part.EMITTERS.items()
    }
)

# Without the two widths, LLVM splits 512-bit vectors in half on the CPUs that it tunes for 256.
_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" }'


@dataclass(frozen=True)
class Translation:
    text: str
    weights: dict[str, Weight]
    """The data that the code expects, by symbol."""
    imports: tuple[str, ...]
    """The C symbols that the text names. LLVM may add calls to the C library, such as `memcpy` and `expf`."""


def translate(
    module: ModuleOp,
    machine: Machine | None = None,
    exports: Mapping[str, str] | None = None,
    prefix: str = "graft",
    renames: Mapping[str, str] | None = None,
) -> Translation:
    """The LLVM IR for `exports` and all that they use, for `machine` or else the module's own host.

    `exports` gives the C symbol of each function that can be called from outside; by default these are the public
    functions, under their own names. `prefix` starts every other symbol that is defined. `renames` gives other
    names to the C functions that the module calls.
    """
    functions = func.host_functions(module)
    if exports is None:
        exports = {function.sym_name: function.sym_name for function in functions if function.is_public}
    unit = Unit(module, machine or host_of(module).machine, exports, renames or {}, prefix)
    for function in functions:
        if function.sym_name in exports:
            unit.function(function)
    bodies = []
    with collection_paused():
        while unit.pending:
            bodies.append(_define(unit, unit.pending.pop()))
    parts = [f'target triple = "{unit.machine.triple}"', *unit.definitions.values(), *bodies, _ATTRIBUTES, ""]
    return Translation("\n".join(parts), unit.weights, tuple(unit.imports))


def _define(unit: Unit, function: func.Func) -> str:
    if len(function.body.blocks) > 1:
        raise function.error("cannot be compiled: it has more than one block")
    emitter = Emitter(unit, EMITTERS)
    type = function.function_type
    names = [emitter.name() for _ in type.inputs]
    try:
        parameters = ", ".join(f"{unit.type(input)} {name}" for input, name in zip(type.inputs, names, strict=True))
        result = unit.result_type(type.results)
    except UnsupportedError as failure:
        raise function.error(f"cannot be compiled: {failure}") from None
    emitter.emit_block(function.block, names)
    linkage = "" if function.sym_name in unit.exports else "internal "
    header = f"define {linkage}{result} {unit.functions[function]}({parameters}) #0 {{\nentry:"
    return "\n".join([header, *emitter.allocas, *emitter.lines, "}"])

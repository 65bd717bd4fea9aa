"""Translation of a lowered module to LLVM IR."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.module import LLVMModule, Weight
from ir.codegen.llvm.objects import UNOPTIMISED
from ir.codegen.llvm.ops import buffers, control, dsp, floats, integers, printing, transfers, vectors
from ir.codegen.llvm.rt import calls, pointers, threads
from ir.core.module import ModuleOp
from ir.dialects import func, scf
from ir.support.collector import collection_paused
from ir.support.errors import UnsupportedError
from ir.target.host import Cpu, host_of

EMITTERS = Emitters(
    {
        kind: emit
        for part in (buffers, control, dsp, floats, integers, printing, transfers, vectors, calls, pointers, threads)
        for kind, emit in part.EMITTERS.items()
    }
)

# Without the two widths, LLVM splits 512-bit vectors in half on the CPUs that it tunes for 256.
_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" }'


_PART_BYTES = 100_000
"""Of text: enough that starting LLVM once more costs little beside it."""

_MANY_CALLS = 100
"""A longer list of calls is left unoptimised: each line runs once, and LLVM would take quadratic time on it."""

_MANY_PARAMETERS = 300
"""With more, they are live across so many calls that only LLVM's simplest register allocator takes linear time."""

_NAMES_A_SYMBOL = re.compile(r'@(?!"llvm\.)')
_STATUS_CALL = re.compile(r'call i32 @(?!"llvm\.)')


class _Function(NamedTuple):
    signature: str
    body: str
    is_exported: bool
    attributes: str

    def defined(self, linkage: str = "internal") -> str:
        return (
            f"define {'' if self.is_exported else f'{linkage} '}{self.signature} {self.attributes} {{\n{self.body}\n}}"
        )


@dataclass(frozen=True)
class Translation:
    weights: dict[str, Weight]
    """The data that the code expects, by symbol."""
    imports: tuple[str, ...]
    """The C symbols that the text names. LLVM may add calls to the C library, such as `memcpy` and `expf`."""
    _triple: str
    _definitions: dict[str, str]
    _functions: list[_Function]

    def _module(self, *pieces: str) -> str:
        return "\n".join([f'target triple = "{self._triple}"', *pieces, _ATTRIBUTES, ""])

    @property
    def text(self) -> str:
        return self._module(*self._definitions.values(), *(function.defined() for function in self._functions))

    @property
    def parts(self) -> list[str]:
        """The same code as modules to compile side by side and link together. The first holds the exports."""
        if sum(len(function.body) for function in self._functions) < 2 * _PART_BYTES:
            return [self.text]
        first, groups, size = list(self._definitions.values()), list[list[str]](), _PART_BYTES
        for function in sorted(self._functions, key=lambda function: -len(function.body)):
            if function.is_exported or _NAMES_A_SYMBOL.search(function.body):
                first.append(function.defined())
                continue
            first.append(f"declare hidden {function.signature}")
            if size >= _PART_BYTES:
                groups.append([])
                size = 0
            groups[-1].append(function.defined("hidden"))
            size += len(function.body)
        intrinsics = [text for name, text in self._definitions.items() if name.startswith("llvm.")]
        if any(function.signature.count("%") > _MANY_PARAMETERS for function in self._functions):
            first.append(UNOPTIMISED)
        return [self._module(*first), *(self._module(*intrinsics, *group) for group in groups)]


def translate(
    module: ModuleOp,
    machine: Cpu | None = None,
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
    output = LLVMModule(machine or host_of(module).machine, exports, renames, prefix)
    for function in functions:
        if function.sym_name in exports:
            output.function(function)
    bodies = []
    with collection_paused():
        while output.pending:
            bodies.append(_define(output, output.pending.pop()))
    return Translation(output.weights, tuple(output.imports), output.machine.triple, output.definitions, bodies)


def _define(output: LLVMModule, function: func.Func) -> _Function:
    if len(function.body.blocks) > 1:
        raise function.error("cannot be compiled: it has more than one block")
    emitter = Emitter(output, EMITTERS)
    type = function.function_type
    names = [emitter.name() for _ in type.inputs]
    try:
        parameters = ", ".join(f"{output.type(input)} {name}" for input, name in zip(type.inputs, names, strict=True))
        result = output.result_type(type.results)
    except UnsupportedError as failure:
        raise function.error(f"cannot be compiled: {failure}") from None
    emitter.emit_block(function.block, names)
    body = emitter.body
    is_list = len(_STATUS_CALL.findall(body)) > _MANY_CALLS and not function.find_all(scf.For) + function.find_all(
        scf.While
    )
    attributes = "#0 noinline optnone" if is_list and not output.machine.is_microcontroller else "#0"
    signature = f"{result} {output.functions[function]}({parameters})"
    return _Function(signature, body, function.sym_name in output.exports, attributes)

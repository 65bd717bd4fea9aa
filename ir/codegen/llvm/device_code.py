"""What the GPUs that LLVM has a target for share: each buffer is one pointer, and each size has 32 bits."""

from __future__ import annotations

from collections.abc import Callable

from ir.codegen.gpu_kernels import INDEX_BITS, SHARED_ALIGNMENT, is_read_only, is_size, kernels_of
from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.module import LLVMModule
from ir.codegen.llvm.ops import control, floats, integers
from ir.codegen.llvm.ops.buffers import access_suffix
from ir.dialects import arith, func, gpu, memref
from ir.support.rounding import round_up
from ir.target.host import Cpu

EMITTERS = Emitters(
    (kind, emit)
    for part in (control, floats, integers)
    for kind, emit in part.EMITTERS.items()
    if kind not in (func.Call, *floats.NEED_C_LIBRARY)
)

_GLOBAL, _SHARED = "ptr addrspace(1)", "ptr addrspace(3)"

_MOST_PARAMETER_BYTES = 4096
_MOST_THREADS = 1024


def _element(e: Emitter, op: memref.Load | memref.Store) -> str:
    """The end of a load or a store: the address, and its alignment."""
    pointer, terms = e.values[op.memref], op.indices
    space = _SHARED if pointer.startswith("@") else _GLOBAL
    # A constant term is a step of its own, where it folds into the instruction and shows which accesses are neighbours.
    if isinstance(total := terms[0].producer, arith.AddI) and arith.known_integer(total.rhs) is not None:
        terms = total.operands
    for term in terms:
        pointer = e.compute(f"getelementptr {e.type(op.memref.element)}, {space} {pointer}, {e.typed(term)}")
    return f"{space} {pointer}, {access_suffix(e, op, op.memref.element)}"


@EMITTERS.add(memref.Load)
def _load(e: Emitter, op: memref.Load) -> str:
    return e.compute(f"load {e.type(op.result.type)}, {_element(e, op)}")


@EMITTERS.add(memref.Store)
def _store(e: Emitter, op: memref.Store) -> None:
    e.emit(f"store {e.typed(op.operands[0])}, {_element(e, op)}")


def gpu_machine(triple: str, architecture: str, *features: str) -> Cpu:
    return Cpu(triple, architecture, features, vector_bytes=0, registers=0, l1_bytes=0, l2_bytes=0)


def check_limits(module: gpu.Module, platform: str, most_shared_bytes: int) -> None:
    """They are the same on every architecture. Beyond them, a driver would only say that the code is invalid."""
    for kernel in kernels_of(module):
        shared = sum(round_up(array.shaped.byte_size, SHARED_ALIGNMENT) for array in kernel.shared)
        for what, needed, most in (
            ("bytes of shared memory", shared, most_shared_bytes),
            ("bytes of parameters", 8 * len(kernel.parameters), _MOST_PARAMETER_BYTES),
            ("threads in a work-group", kernel.threads or 1, _MOST_THREADS),
        ):
            if needed > most:
                raise kernel.error(f"cannot be compiled: it needs {needed} {what}, and {platform} allows {most}")


def device_text(
    module: gpu.Module, machine: Cpu, emitters: Emitters, convention: str, attributes: Callable[[gpu.Func], str]
) -> str:
    """LLVM IR with a function of that calling convention for each kernel."""
    output = LLVMModule(machine, index_bits=INDEX_BITS)
    for kernel in module.kernels:
        e, name = Emitter(output, emitters), kernel.sym_name
        names = [e.name() for _ in kernel.parameters]
        types = (
            e.index if is_size(value) else f"{_GLOBAL} noalias{' readonly' * is_read_only(value)}"
            for value in kernel.parameters
        )
        parameters = ", ".join(f"{type} {name}" for type, name in zip(types, names, strict=True))
        for number, array in enumerate(kernel.shared):
            names.append(symbol := f"@{name}_shared{number}")
            stored = f"[{array.shaped.count} x {e.type(array.element)}] undef, align {SHARED_ALIGNMENT}"
            output.definitions[symbol] = f"{symbol} = internal addrspace(3) global {stored}"
        e.emit_block(kernel.block, names)
        e.emit("ret void")
        head = f"define {convention} void @{name}({parameters}) {attributes(kernel)}"
        output.definitions[name] = f"{head} {{\n{e.body}\n}}"
    return f'target triple = "{machine.triple}"\n{output.text}'

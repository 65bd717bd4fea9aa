"""A `gpu.module` as PTX, through LLVM's NVPTX target. Each buffer is one pointer, and each size has 32 bits."""

from __future__ import annotations

from ir.codegen.gpu_kernels import INDEX_BITS, SHARED_ALIGNMENT, is_read_only, is_size, kernels_of
from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.module import LLVMModule
from ir.codegen.llvm.objects import assembly
from ir.codegen.llvm.ops import control, floats, integers
from ir.codegen.llvm.ops.buffers import access_suffix
from ir.dialects import arith, func, gpu, memref
from ir.support.errors import Error
from ir.support.rounding import round_up
from ir.target.host import Cpu

ARCHITECTURES = tuple(f"sm_{number}" for number in (60, 61, 70, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121))

EMITTERS = Emitters(
    (kind, emit)
    for part in (control, floats, integers)
    for kind, emit in part.EMITTERS.items()
    if kind not in (func.Call, *floats.NEED_C_LIBRARY)
)

_TRIPLE = "nvptx64-nvidia-cuda"
_GLOBAL, _SHARED = "ptr addrspace(1)", "ptr addrspace(3)"
_REGISTERS = {gpu.ThreadId: "tid", gpu.BlockId: "ctaid", gpu.BlockDim: "ntid", gpu.GridDim: "nctaid"}

_MOST_SHARED_BYTES = 48 * 1024
_MOST_PARAMETER_BYTES = 4096
_MOST_THREADS = 1024


@EMITTERS.add(*_REGISTERS)
def _coordinate(e: Emitter, op: gpu.Coordinate) -> str:
    return e.call(f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[type(op)]}.{op.dimension}", e.index)


@EMITTERS.add(gpu.Barrier)
def _barrier(e: Emitter, op: gpu.Barrier) -> None:
    e.call("llvm.nvvm.barrier.cta.sync.aligned.all", "void", ("i32", "0"))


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


def to_ptx(module: gpu.Module, architecture: str) -> str:
    """One PTX module, which the driver compiles for `architecture` or any later one."""
    if architecture not in ARCHITECTURES:  # LLVM ends the process on some names.
        raise Error(f"there is no architecture '{architecture}'; there are {', '.join(ARCHITECTURES)}")
    machine = Cpu(_TRIPLE, architecture, features=(), vector_bytes=0, registers=0, l1_bytes=0, l2_bytes=0)
    output = LLVMModule(machine, index_bits=INDEX_BITS)
    for kernel in kernels_of(module):
        _check_limits(kernel)
        _define(output, kernel)
    return assembly(f'target triple = "{_TRIPLE}"\n{output.text}', machine)


def _check_limits(kernel: gpu.Func) -> None:
    """They are the same on every architecture. Beyond them, the driver would only say that the PTX is invalid."""
    shared = sum(round_up(array.shaped.byte_size, SHARED_ALIGNMENT) for array in kernel.shared)
    for what, needed, most in (
        ("bytes of shared memory", shared, _MOST_SHARED_BYTES),
        ("bytes of parameters", 8 * len(kernel.parameters), _MOST_PARAMETER_BYTES),
        ("threads in a work-group", kernel.threads or 1, _MOST_THREADS),
    ):
        if needed > most:
            raise kernel.error(f"cannot be compiled: it needs {needed} {what}, and CUDA allows {most}")


def _define(output: LLVMModule, kernel: gpu.Func) -> None:
    e, name = Emitter(output, EMITTERS), kernel.sym_name
    names = [e.name() for _ in kernel.parameters]
    types = (
        e.index if is_size(value) else f"{_GLOBAL} noalias{' readonly' * is_read_only(value)}"
        for value in kernel.parameters
    )
    parameters = ", ".join(f"{type} {name}" for type, name in zip(types, names, strict=True))
    for number, array in enumerate(kernel.shared):
        names.append(symbol := f"@{name}_shared{number}")
        type = f"[{array.shaped.count} x {e.type(array.element)}]"
        output.definitions[symbol] = f"{symbol} = internal addrspace(3) global {type} undef, align {SHARED_ALIGNMENT}"
    e.emit_block(kernel.block, names)
    e.emit("ret void")
    # With these bounds, ptxas may take as many registers as the resident work-groups can each have before it spills.
    sizes, resident = kernel.known_block_size, kernel.resident_groups
    bounds = f'"nvvm.maxntid"="{",".join(map(str, sizes))}" "nvvm.minctasm"="{resident}"' if sizes else ""
    output.definitions[name] = f"define ptx_kernel void @{name}({parameters}) {bounds} {{\n{e.body}\n}}"

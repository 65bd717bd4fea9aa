"""A `gpu.module` as OpenCL C 1.2. Each buffer is two arguments: a `cl_mem`, and a `ulong` offset in bytes.

A size is an `int`.
"""

from __future__ import annotations

from ir.codegen.c import arithmetic, statements
from ir.codegen.c.expression import Expression, call
from ir.codegen.c.writer import CWriter
from ir.codegen.emitters import Emitters
from ir.codegen.gpu_kernels import INDEX_BITS, SHARED_ALIGNMENT, is_read_only, is_size, kernels_of
from ir.core.operation import Value
from ir.core.types import BF16, F16, F32, INDEX, IntegerType, Type
from ir.dialects import arith, gpu, rt

EMITTERS = Emitters[CWriter, Expression](statements.EMITTERS)
del EMITTERS[rt.Check]  # A kernel returns no status.

# Halves are held as their bits, and converted through memory: the one use of `half` that needs no extension.
_PRELUDE = """\
#pragma OPENCL FP_CONTRACT OFF
float from_f16(ushort bits) { return vload_half(0, (const half *)&bits); }
ushort to_f16(float x) { ushort bits; vstore_half_rte(x, 0, (half *)&bits); return bits; }
float from_bf16(ushort bits) { return as_float((uint)bits << 16); }
ushort to_bf16(float x) { return x != x ? 0x7FC0 : (as_uint(x) + 0x7FFF + (as_uint(x) >> 16 & 1)) >> 16; }
"""

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_COORDINATES = {
    gpu.ThreadId: "local_id",
    gpu.BlockId: "group_id",
    gpu.BlockDim: "local_size",
    gpu.GridDim: "num_groups",
}


class _OpenCLWriter(CWriter):
    long_suffix = "l"

    def c_type(self, type: Type, unsigned: bool = False) -> str:
        if type in (F16, BF16):
            return "ushort"
        if type == INDEX or (isinstance(type, IntegerType) and type.width in _INTEGERS):
            return "u" * unsigned + _INTEGERS[self.width(type)]
        return super().c_type(type)

    def math_function(self, name: str, type: Type) -> str:
        return name

    def bitcast(self, x: Expression, c_type: str) -> Expression:
        return call(f"as_{c_type}", c_type, x)

    def subscript(self, buffer: Value, index: Value) -> str:
        """A constant term goes with the pointer. Else PoCL keeps each sum for every thread across the barriers."""
        if isinstance(total := index.producer, arith.AddI):
            offset = arith.known_integer(total.rhs)
            if offset is not None and buffer.shaped.is_static and 0 < offset < buffer.shaped.count:
                return f"({self.values[buffer].text} + {offset})[{self.integer(total.lhs, unsigned=False).text}]"
        return super().subscript(buffer, index)


@EMITTERS.add(*_COORDINATES)
def _coordinate(w: CWriter, op: gpu.Coordinate) -> Expression:
    query = Expression(f"get_{_COORDINATES[type(op)]}({'xyz'.index(op.dimension)})", w.c_type(INDEX))
    return w.declare(query, op.name.removeprefix("gpu."))


@EMITTERS.add(gpu.Barrier)
def _barrier(w: CWriter, op: gpu.Barrier) -> None:
    w.emit("barrier(CLK_LOCAL_MEM_FENCE);")


@EMITTERS.add(arith.ExtF, arith.TruncF)
def _convert(w: CWriter, op: arith.Cast) -> Expression:
    source, target = op.input.type, op.output.type
    if {source, target} not in ({F32, F16}, {F32, BF16}):
        return arithmetic.convert_float(w, op)
    return call(f"to_{target}" if source == F32 else f"from_{source}", w.c_type(target), w.values[op.input])


def to_opencl(module: gpu.Module) -> str:
    """One program, with a kernel for each of the module's."""
    return "\n".join([_PRELUDE, *map(_kernel, kernels_of(module))])


def _kernel(kernel: gpu.Func) -> str:
    w = _OpenCLWriter(EMITTERS, INDEX_BITS)
    names = {value: f"{'size' if is_size(value) else 'buffer'}{value.index}" for value in kernel.parameters}
    sizes = kernel.known_block_size
    w.emit("__kernel" + (f" __attribute__((reqd_work_group_size{tuple(sizes)}))" if sizes else ""))
    arguments = ", ".join(
        f"int {name}" if is_size(value) else f"__global uchar *{name}_base, ulong {name}_offset"
        for value, name in names.items()
    )
    with w.scope(f"void {kernel.sym_name}({arguments})"):
        for value, name in names.items():
            if is_size(value):
                w.values[value] = Expression(name, w.c_type(INDEX))
                continue
            w.values[value] = Expression(name, w.c_type(value.element))
            pointer = f"__global {'const ' * is_read_only(value)}{w.c_type(value.element)} *"
            w.emit(f"{pointer}restrict {name} = ({pointer})({name}_base + {name}_offset);")
        for number, value in enumerate(kernel.shared):
            w.values[value] = array = Expression(f"shared{number}", w.c_type(value.element))
            aligned = f"__attribute__((aligned({SHARED_ALIGNMENT})))"
            w.emit(f"__local {array.c_type} {array.text}[{value.shaped.count}] {aligned};")
        w.emit_block(kernel.block)
    return "\n".join([*w.lines, ""])

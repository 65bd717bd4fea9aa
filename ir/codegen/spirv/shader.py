"""A kernel as a compute shader: its bindings, its work-group's number, its loops and its branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ir.codegen.emitters import Emitters
from ir.codegen.gpu_kernels import is_read_only, is_size, kernels_of
from ir.codegen.spirv import arithmetic, words
from ir.codegen.spirv.words import BuiltIn, Code, Decoration, StorageClass
from ir.codegen.spirv.writer import SpirvWriter
from ir.core.operation import Value
from ir.core.types import I1, INDEX, Type
from ir.dialects import gpu, memref, scf
from ir.dialects.memref.base import memref_type
from ir.support.errors import UnsupportedError

EMITTERS = Emitters[SpirvWriter, int](arithmetic.EMITTERS)


class Shader(NamedTuple):
    """A SPIR-V module whose entry point has the kernel's name. Buffer `n` is binding `n` of set 0.

    Its push constants have 32 bits each: the number of work-groups, and then the kernel's sizes. The work-groups may be
    dispatched in rows, along x and then y, and those beyond that number do nothing.
    """

    code: bytes
    integer_widths: frozenset[int]
    """Any but 32 is an optional feature of a device."""


def to_spirv(module: gpu.Module) -> dict[str, Shader]:
    """By name. Each kernel is a module, since a driver reads all of one for each pipeline."""
    return {kernel.sym_name: _shader(kernel) for kernel in kernels_of(module)}


def _shader(kernel: gpu.Func) -> Shader:
    if kernel.threads is None or tuple(kernel.known_block_size or ())[1:] != (1, 1):
        raise kernel.error("cannot be compiled: a shader needs a 'known_block_size', along x only")
    w = SpirvWriter(EMITTERS)
    for binding, buffer in enumerate(value for value in kernel.parameters if not is_size(value)):
        w.values[buffer] = _storage_buffer(w, buffer, binding)
    for array in kernel.shared:
        type = w.declare(Code.TypeArray, w.type(array.element), w.constant(array.shaped.count))
        w.values[array] = w.variable(type, StorageClass.Workgroup)
    sizes = list(filter(is_size, kernel.parameters))
    groups, *given = _push_constants(w, 1 + len(sizes))
    w.values.update(zip(sizes, given, strict=True))
    (columns,), (column, row) = _built_in(w, BuiltIn.NumWorkgroups, 0), _built_in(w, BuiltIn.WorkgroupId, 0, 1)
    group = w.compute(Code.IAdd, INDEX, w.compute(Code.IMul, INDEX, row, columns), column)
    (thread,) = _built_in(w, BuiltIn.LocalInvocationId, 0)
    along_x = {gpu.ThreadId: thread, gpu.BlockId: group, gpu.BlockDim: w.constant(kernel.threads), gpu.GridDim: groups}
    for kind, x in along_x.items():
        rest = w.constant(kind in (gpu.BlockDim, gpu.GridDim))
        w.coordinates |= {(kind, "x"): x, (kind, "y"): rest, (kind, "z"): rest}
    _choose(w, w.compute(Code.ULessThan, I1, group, groups), [partial(w.emit_block, kernel.block), list])
    return Shader(w.finish(kernel.sym_name, (kernel.threads, 1, 1)), frozenset(w.integer_widths))


def _storage_buffer(w: SpirvWriter, buffer: Value, binding: int) -> int:
    array = w.declare_distinct(Code.TypeRuntimeArray, w.type(buffer.element))
    w.decorate(array, Decoration.ArrayStride, buffer.element.byte_size)
    variable = w.variable(w.block_of([array]), StorageClass.StorageBuffer)
    w.decorate(variable, Decoration.DescriptorSet, 0)
    w.decorate(variable, Decoration.Binding, binding)
    if is_read_only(buffer):
        w.decorate(variable, Decoration.NonWritable)
    return variable


def _push_constants(w: SpirvWriter, count: int) -> list[int]:
    variable = w.variable(w.block_of([w.type(INDEX)] * count), StorageClass.PushConstant)
    pointer = w.declare(Code.TypePointer, StorageClass.PushConstant, w.type(INDEX))
    return [
        w.compute(Code.Load, INDEX, w.compute(Code.AccessChain, pointer, variable, w.constant(n))) for n in range(count)
    ]


def _built_in(w: SpirvWriter, which: BuiltIn, *axes: int) -> list[int]:
    triple = w.declare(Code.TypeVector, w.type(INDEX), 3)
    w.decorate(variable := w.variable(triple, StorageClass.Input), Decoration.BuiltIn, which)
    loaded = w.compute(Code.Load, triple, variable)
    return [w.compute(Code.CompositeExtract, INDEX, loaded, axis) for axis in axes]


@EMITTERS.add(gpu.ThreadId, gpu.BlockId, gpu.BlockDim, gpu.GridDim)
def _coordinate(w: SpirvWriter, op: gpu.Coordinate) -> int:
    return w.coordinates[type(op), op.dimension]


@EMITTERS.add(gpu.Barrier)
def _barrier(w: SpirvWriter, op: gpu.Barrier) -> None:
    scope = w.constant(words.WORKGROUP_SCOPE)
    w.emit(Code.ControlBarrier, scope, scope, w.constant(words.ACQUIRE_RELEASE | words.WORKGROUP_MEMORY))


def _element(w: SpirvWriter, op: memref.Load | memref.Store) -> int:
    is_shared = memref_type(op.memref).memory_space == gpu.WORKGROUP
    storage, member = (StorageClass.Workgroup, []) if is_shared else (StorageClass.StorageBuffer, [w.constant(0)])
    pointer = w.declare(Code.TypePointer, storage, w.type(op.memref.element))
    return w.compute(Code.AccessChain, pointer, w.values[op.memref], *member, w.values[op.indices[0]])


@EMITTERS.add(memref.Load)
def _load(w: SpirvWriter, op: memref.Load) -> int:
    return w.compute(Code.Load, op.result.type, _element(w, op))


@EMITTERS.add(memref.Store)
def _store(w: SpirvWriter, op: memref.Store) -> None:
    w.emit(Code.Store, _element(w, op), w.values[op.operands[0]])


def _choose(
    w: SpirvWriter, condition: int, sides: Sequence[Callable[[], list[int]]], types: Sequence[Type] = ()
) -> list[int]:
    """What the side that ran has given."""
    labels, merge = (w.number(), w.number()), w.number()
    w.emit(Code.SelectionMerge, merge, words.NO_CONTROL)
    w.emit(Code.BranchConditional, condition, *labels)
    sources: list[list[int]] = [[] for _ in types]
    for label, side in zip(labels, sides, strict=True):
        w.start(label)
        for source, value in zip(sources, side(), strict=True):
            source += [value, w.label]
        w.emit(Code.Branch, merge)
    w.start(merge)
    return [w.compute(Code.Phi, type, *source) for type, source in zip(types, sources, strict=True)]


@EMITTERS.add(scf.If)
def _if(w: SpirvWriter, op: scf.If) -> None:
    sides: list[Callable[[], list[int]]]
    sides = [partial(w.emit_block, region.block) if region.blocks else list for region in op.regions]
    chosen = _choose(w, w.values[op.operands[0]], sides, [result.type for result in op.results])
    w.values.update(zip(op.results, chosen, strict=True))


@EMITTERS.add(scf.For)
def _for(w: SpirvWriter, op: scf.For) -> None:
    counter, *carried = op.block.arguments
    if counter.type != INDEX or op.unsigned:
        raise UnsupportedError("in SPIR-V, a loop counts with a signed index")
    lower, upper, step, *initial = (w.values[operand] for operand in op.operands)
    before, (header, body, latch, merge) = w.label, (w.number() for _ in range(4))
    w.emit(Code.Branch, header)
    w.start(header)
    phis = []
    for argument, start in zip(op.block.arguments, (lower, *initial), strict=True):
        w.values[argument] = w.number()
        phis.append(w.emit(Code.Phi, w.type(argument.type), w.values[argument], start, before))
    goes_on = w.compute(Code.SLessThan, I1, w.values[counter], upper)
    w.emit(Code.LoopMerge, merge, latch, words.NO_CONTROL)
    w.emit(Code.BranchConditional, goes_on, body, merge)
    w.start(body)
    yielded = w.emit_block(op.block)
    w.emit(Code.Branch, latch)
    w.start(latch)
    for phi, value in zip(phis, (w.compute(Code.IAdd, INDEX, w.values[counter], step), *yielded), strict=True):
        phi += [value, latch]
    w.emit(Code.Branch, header)
    w.start(merge)
    w.values.update((result, w.values[argument]) for result, argument in zip(op.results, carried, strict=True))

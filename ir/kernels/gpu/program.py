"""From a block of `nn` ops to kernels, and the launches that run them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.index import Index, unflatten
from ir.core.kernel import TensorOp
from ir.core.operation import Block, Op, Value
from ir.core.types import TensorType
from ir.dialects import func, nn
from ir.kernels.gpu import rows
from ir.kernels.gpu.access import Access, Failure, Temporary, map_kernel
from ir.kernels.gpu.arithmetic import register_type
from ir.kernels.gpu.builder import INDEX_LIMIT, GpuBuilder
from ir.kernels.gpu.depthwise import depthwise, patch_of
from ir.kernels.gpu.gemm import gemm
from ir.kernels.gpu.grouping import MOST_BUFFERS, Group, group_ops
from ir.kernels.gpu.kernel import Kernel
from ir.kernels.gpu.products import ConvProduct, MatMulProduct
from ir.support.errors import UnsupportedError

LONG_WINDOW = 32
"""From this size, a team of threads shares each window of a pool."""

MOST_ELEMENTS = INDEX_LIMIT // 2
"""Of a tensor. A last tile may reach beyond its end, and must still be counted."""


class Launch(NamedTuple):
    kernel: Kernel
    buffers: tuple[Value | Temporary, ...]
    """One for each of the kernel's parameters."""


@dataclass
class Program:
    launches: list[Launch] = field(default_factory=list)
    kernels: dict[Kernel, str] = field(default_factory=dict)
    """Each distinct kernel, with its name."""

    def lifetimes(self) -> dict[Value | Temporary, tuple[int, int]]:
        """The first and the last launch that use each buffer."""
        spans: dict[Value | Temporary, tuple[int, int]] = {}
        for time, launch in enumerate(self.launches):
            for buffer in launch.buffers:
                spans[buffer] = (spans[buffer][0] if buffer in spans else time, time)
        return spans


def generate(block: Block, failure: Failure, processors: int) -> Program:
    """The kernels that compute what `block` returns, for a device with that many multiprocessors.

    It rewrites `block`: composite ops are taken apart, constant filters are repacked, and each returned value is made
    by an op of its own.
    """
    _take_apart(block)
    _repack_filters(block)
    _separate_outputs(block)
    program = Program()
    for group in group_ops(_ops_of(block), set(block.terminator.operands)):
        for builder in _schedule(Access(group, failure), processors):
            kernel = builder.finish()
            program.kernels.setdefault(kernel, f"{kernel.schedule}_{len(program.kernels)}")
            program.launches.append(Launch(kernel, tuple(builder.parameters)))
    return program


def refusal(op: Op) -> str | None:
    """Why `generate` can't take `op`, found by building an element of it; None where it can."""
    if not isinstance(op, TensorOp) or op.regions:
        return f"there is no GPU kernel for {op.name}"
    block, copies = Block(), dict[Value, Value]()
    for operand in dict.fromkeys(op.operands):
        if operand.producer and Trait.CONSTANT in operand.producer.traits:
            block.append(operand.producer.clone(copies))
        else:
            copies[operand] = block.add_argument(operand.type)
    Builder(block).op(func.Return, block.append(op.clone(copies)).results)
    try:
        _check_types(op)
        _take_apart(block)
        for part in _ops_of(block):
            _check_types(part)
            if not _has_schedule(part):
                return f"{part.name} does not compute each element by itself, as a GPU kernel must"
            if not isinstance(part, nn.Softmax | nn.LayerNorm):
                _each_element(Access(Group(part), lambda *_: 1))
    except UnsupportedError as error:
        return str(error)
    return None


def _check_types(op: Op) -> None:
    if len(set(op.operands)) > MOST_BUFFERS:
        raise UnsupportedError(f"a GPU kernel reads at most {MOST_BUFFERS} tensors")
    for value in (*op.operands, *op.results):
        if not isinstance(value.type, TensorType) or not value.type.is_static:
            raise UnsupportedError(f"the GPU kernels need tensors of known shape, not {value.type}")
        if not 0 < value.type.count <= MOST_ELEMENTS:
            raise UnsupportedError(f"the GPU kernels take from 1 to {MOST_ELEMENTS} elements, not {value.type.count}")
        register_type(value.element)


def _ops_of(block: Block) -> list[Op]:
    return [op for op in block if op is not block.last and Trait.CONSTANT not in op.traits]


def _has_schedule(op: Op) -> bool:
    return isinstance(op, nn.Softmax | nn.LayerNorm) or (isinstance(op, TensorOp) and op.defines("compute"))


def _take_apart(block: Block) -> None:
    changed = True
    while changed:
        changed = False
        for op in _ops_of(block):
            if not _has_schedule(op) and (parts := op.legalize(Builder.before(op))) is not None:
                op.replace_with(parts)
                changed = True


def _repack_filters(block: Block) -> None:
    """Store constant filters as `[window..., channels, outputs]`, in which a tile's lines are contiguous."""
    repacked: dict[Value, Value] = {}
    for op in _ops_of(block):
        if isinstance(op, nn.Conv) and patch_of(op) is None and (filters := op.weights.constant) is not None:
            if op.weights not in repacked:
                build, order = Builder.before(op), [*range(2, filters.ndim), 1, 0]
                back = [order.index(axis) for axis in range(filters.ndim)]
                packed = nn.constant(build, filters.transpose(order))
                repacked[op.weights] = build(nn.Transpose, packed, permutation=back)
            op.set_operands([op.x, repacked[op.weights], *op.operands[2:]])


def _separate_outputs(block: Block) -> None:
    outputs: list[Value] = []
    for value in block.terminator.operands:
        if value in outputs or value.producer is None or value.constant is not None:
            value = Builder.before(block.terminator)(nn.Reshape, value, shape=value.shape)
        outputs.append(value)
    block.terminator.set_operands(outputs)


def _schedule(access: Access, processors: int) -> list[GpuBuilder]:
    match op := access.group.root:
        case nn.MatMul():
            return gemm(MatMulProduct(op, access), processors)
        case nn.Conv():
            patch = patch_of(op)
            return [depthwise(op, patch, access)] if patch else gemm(ConvProduct(op, access), processors)
        case nn.Softmax():
            return [rows.softmax(op, access)]
        case nn.LayerNorm():
            return [rows.layer_norm(op, access)]
        case nn.Reduce():
            return rows.reduction(op, access, processors)
        case nn.MaxPool() | nn.AveragePool() if math.prod(op.window) >= LONG_WINDOW:
            return rows.reduction(op, access, processors)
    return [_each_element(access)]


def _each_element(access: Access) -> GpuBuilder:
    root = access.group.root

    def make(k: GpuBuilder, index: Index) -> None:
        at = unflatten(index, root.result.shape)
        access.store(k, at, access.compute(k, root, at))

    return map_kernel("map", root.result.shaped.count, make)

"""A GPU's kernel generators, and the ops that they can't take."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.kernel import TensorOp
from ir.core.operation import Block, Op, Region, Value
from ir.core.sizes import Dimension, certainly
from ir.core.types import BF16, F16, F32, IntegerType, TensorType, Type
from ir.dialects import nn
from ir.kernels.fusion.generator import Generators
from ir.kernels.gpu.depthwise import Depthwise
from ir.kernels.gpu.gemm import Gemm
from ir.kernels.gpu.generator import Append, GpuGenerator, Map
from ir.kernels.gpu.rows import Normalisation, RowReduce
from ir.support.errors import UnsupportedError
from ir.target.gpu import INDEX_LIMIT, Gpu

MOST_ELEMENTS = INDEX_LIMIT // 2
"""Of a tensor. A last tile may reach beyond its end, and must still be counted."""

_KINDS: tuple[type[GpuGenerator[Any]], ...] = (Depthwise, Gemm, Normalisation, RowReduce, Append, Map)
"""In order of preference."""


def gpu_generators(gpu: Gpu, dimensions: Sequence[Dimension] = ()) -> Generators[GpuGenerator[Any]]:
    # Packed weights are only copied to the device. A residual block's main branch comes first, and with the sum in it
    # the kernel is that of the next blocks too.
    tiers = [[kind(gpu, dimensions)] for kind in _KINDS]
    return Generators(tiers, gpu, alignment=1, prefers_earlier_anchor=True)


def refusal(op: Op, objection: Callable[[Type], str | None] | None = None, gpu: Gpu | None = None) -> str | None:
    """Why there is no GPU kernel for `op`, found by building an element of it; None where there is one.

    `objection` is shown the type of each tensor that the kernels would store, and of each scalar that they compute.
    """
    try:
        types = dict.fromkeys(_try_to_build(op, gpu or Gpu()))
    except UnsupportedError as error:
        return str(error)
    return next(filter(None, map(objection, types)), None) if objection else None


def _try_to_build(op: Op, gpu: Gpu) -> Iterator[Type]:
    if not isinstance(op, TensorOp) or op.regions:
        raise UnsupportedError(f"there is no GPU kernel for {op.name}")
    _check_types(op, gpu)
    yield from (value.type for value in (*op.operands, *op.results))
    body, copies = Block(), dict[Value, Value]()
    for operand in dict.fromkeys(op.operands):
        # A hook may ask for an operand's contents. A kernel reads them from a buffer.
        if not op.defines("compute") and operand.producer and Trait.CONSTANT in operand.producer.traits:
            body.append(operand.producer.clone(copies))
        else:
            copies[operand] = body.add_argument(operand.type)
    copy = body.append(op.clone(copies))
    if op.defines("compute"):
        body.append(nn.Yield(copy.results))
        (launch,) = Map(gpu).generate(nn.Fused((), [op.result.type], regions=[Region([body])]))
        yield from (result.type for each in launch.function.walk() for result in each.results)
    elif not gpu_generators(gpu).for_anchor(op):
        if copy.legalize(Builder.before(copy)) is None:
            raise UnsupportedError(f"{op.name} does not compute each element by itself, as a GPU kernel must")
        for part in body:
            if part is not copy and Trait.CONSTANT not in part.traits:
                yield from _try_to_build(part, gpu)


def _check_types(op: Op, gpu: Gpu) -> None:
    if len(set(op.operands)) > gpu.most_inputs:
        raise UnsupportedError(f"a GPU kernel reads at most {gpu.most_inputs} tensors")
    for value in (*op.operands, *op.results):
        if not isinstance(value.type, TensorType) or not value.type.is_sized:
            raise UnsupportedError(f"the GPU kernels need tensors of known shape, not {value.type}")
        if value.type.count == 0 or certainly(value.type.count > MOST_ELEMENTS):
            raise UnsupportedError(f"the GPU kernels take from 1 to {MOST_ELEMENTS} elements, not {value.type.count}")
        element = value.element
        if element not in (F16, BF16, F32) and not (
            isinstance(element, IntegerType) and element.width in (1, 8, 16, 32, 64)
        ):
            raise UnsupportedError(f"the GPU kernels have no {element} arithmetic")

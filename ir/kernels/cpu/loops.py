"""The generator for any op that defines `compute`: one loop nest over the result, vectorised where it can be."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ir.core.index import Index, flatten, symbolic_position, unflatten
from ir.core.kernel import TensorOp
from ir.core.operation import Op
from ir.core.sizes import certainly, names_in, possibly
from ir.dialects import nn
from ir.kernels.builder.arithmetic import NotVectorizable
from ir.kernels.builder.memory import Dense
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.body import is_cheap, moved, moves_after
from ir.kernels.fusion.generator import Schedule
from ir.kernels.fusion.kernel import Launch
from ir.support.rounding import divide_up

_INTERLEAVED = 4
"""Vectors that a reduction works on at once, to hide the latency of its additions."""


@dataclass(frozen=True)
class _Attempt:
    merged_axes: int
    """How many innermost axes the vectors run across; 0 for a scalar loop."""
    may_scatter: bool = False
    vectorise_reductions: bool = False


class Loops(HostGenerator[Schedule]):
    name = "loops"
    anchors = (TensorOp,)
    takes_named_sizes = True

    def accepts(self, op: Op) -> bool:
        return op.defines("compute")

    def lane_axis(self, op: Op) -> None:
        return None

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return isinstance(op, nn.Reduce | nn.Append)

    def generate(self, group: nn.Fused) -> list[Launch]:
        for attempt in _attempts(group):
            k = HostKernel(group, self.machine, self.threads, self.dimensions)
            k.vectorise_reductions = attempt.vectorise_reductions
            k.may_scatter = attempt.may_scatter
            try:
                _emit_nest(k, attempt.merged_axes)
            except NotVectorizable:
                continue
            return [k.close()]
        raise AssertionError("a scalar loop is always possible")


def _reduces(group: nn.Fused) -> bool:
    return any(op.operands and op.results and not is_cheap(op) for op in group.body.block)


def _attempts(group: nn.Fused) -> Iterator[_Attempt]:
    shape = group.result.shape
    merges = [axes for axes in range(len(shape), 0, -1) if shape[-axes] not in (0, 1)]
    yield from (_Attempt(axes) for axes in merges)
    if _reduces(group):
        yield _Attempt(0, vectorise_reductions=True)
    if (
        merges
        and possibly(shape[-merges[-1]] >= 4)
        and not any(isinstance(op, nn.Pad | nn.Windowed) for op in group.body.block)
    ):
        yield _Attempt(merges[-1], may_scatter=True)
    yield _Attempt(0)


def _spans(k: HostKernel, merged_axes: int) -> list[tuple[int, int]]:
    """The innermost loop's range, cut wherever a concatenation switches to its next part."""
    shape = k.result.shape
    inner = math.prod(shape[len(shape) - merged_axes :])
    cuts = {0, inner}
    for op in k.body:
        if isinstance(op, nn.Concat) and Counter(op.y.shape) == Counter(shape) and merged_axes:
            moves = moves_after(op.y)
            if all(isinstance(move, nn.Transpose) for move in moves):
                _, position = symbolic_position(op.y.shape)
                if moved(position, moves)[-merged_axes] == position[op.axis]:
                    step = inner // shape[-merged_axes]
                    cuts.update(itertools.accumulate(part.shape[op.axis] * step for part in op.parts))
    ordered = sorted((cut for cut in cuts if certainly(cut <= inner)), key=k.typical)
    spans = list(itertools.pairwise([0, *(cut for cut in ordered if cut not in (0, inner)), inner]))
    return spans if all(certainly(first <= end) for first, end in spans) else [(0, inner)]


def _emit_nest(k: HostKernel, merged_axes: int) -> None:
    shape = k.result.shape
    values = [*k.body.arguments, *(result for op in k.body for result in op.results)]
    native = max(4, min(k.native_width(value.element) for value in values)) if k.machine.vector_bytes else 1
    width = native * _INTERLEAVED if _reduces(k.group) and k.machine.registers >= 16 and native > 1 else native
    if not merged_axes and names_in(*shape[1:]):
        # One loop over all the elements would divide by a named size for each.
        merged_axes, width = 1, 1
    outer_shape, inner_shape = shape[: len(shape) - merged_axes], shape[len(shape) - merged_axes :]

    def element(outer: Index, first: int, start: Index, count: int) -> None:
        head = 1 << count.bit_length() - 1
        if count > max(head, native):
            # LLVM carries several registers' worth through a loop as scalars, unless it is a power of two.
            element(outer, first, start, head)
            element(outer, first + head, start, count - head)
            return
        with k.lanes(count) as lane:
            position = (*unflatten(outer, outer_shape), *unflatten(start + first + lane, inner_shape))
            address = flatten(position, shape)
            with k.in_step_with(address):
                k.outputs[0].store(address, k.read(k.result, position))

    spans, rows = _spans(k, merged_axes), math.prod(outer_shape)
    if len(spans) > 1 or k.threads == 1 or k.typical(rows) >= 4 * k.threads:
        with k.tasks(rows) as (row, _):
            for first, end in spans:
                k.in_pieces(end - first, width, partial(element, row, first))
            row_depth = k.depth
    else:
        count = spans[0][1]
        with k.tasks(rows, divide_up(count, width)) as (row, pieces):
            with pieces() as piece:
                k.piece(piece, count, width, partial(element, row, 0))
            row_depth = k.depth
    # With fewer axes merged, one division serves several vectors.
    if k.division_depth > row_depth and k.typical(math.prod(inner_shape[1:])) > width:
        raise NotVectorizable


class Sequential(HostGenerator[Schedule]):
    """Runs an op's own `generate` hook, on one thread."""

    name = "sequential"
    anchors = (TensorOp,)
    takes_named_sizes = True
    takes_epilogue = False

    def accepts(self, op: Op) -> bool:
        return op.defines("generate")

    def lane_axis(self, op: Op) -> None:
        return None

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return isinstance(op, nn.Update) and operand == 1

    def anchors_of(self, group: nn.Fused) -> list[Op]:
        return [op for op in group.body.block if isinstance(op, TensorOp) and op.defines("generate")]

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: Schedule) -> None:
        (op,) = anchors
        assert isinstance(op, TensorOp)
        k.node, k.repeats_work = op.location, True
        results = [Dense(memory, result.shape) for memory, result in zip(k.outputs, op.results, strict=True)]
        readers = [partial(k.read, operand) for operand in op.operands]
        source = op.operands[0] if op.defines("generate_in_place") else None
        while source and source.has_one_use and isinstance(source.producer, nn.Reshape | nn.EnsureShape):
            source = source.producer.x
        if source and source in k.inputs and source.has_one_use:
            k.updated = source
            op.generate_in_place(k, readers, results)
        else:
            op.generate(k, readers, results)

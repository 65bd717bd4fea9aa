"""What a generator for a GPU adds to those of any device, and the one for any op that defines `compute`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from ir.core.facts import Trait
from ir.core.index import Index, flatten, symbolic_position, unflatten
from ir.core.kernel import Movement, TensorOp
from ir.core.operation import Op, Value
from ir.core.sizes import Dimension, Size, typical_value
from ir.dialects import nn
from ir.kernels.builder.memory import Dense
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Generator, S, Schedule
from ir.kernels.fusion.kernel import Launch
from ir.kernels.gpu.kernel import GpuKernel
from ir.support.rounding import divide_up
from ir.target.gpu import Gpu

WARP = 32


def power_of_two(count: int) -> int:
    """The least that is not below `count`."""
    return 1 << (count - 1).bit_length()


class GpuGenerator(Generator[S]):
    computes_epilogue_operands = True  # A launch costs more than a longer epilogue.
    has_plain_buffers = True
    takes_named_sizes = True

    def __init__(self, gpu: Gpu, dimensions: Sequence[Dimension] = ()) -> None:
        self.gpu, self._dimensions = gpu, dimensions
        self.most_inputs = gpu.most_inputs

    def typical(self, size: int, least: int = 1) -> int:
        """The number to schedule for. A guess that is too low costs the most, so one is at least `least`."""
        return max(least, typical_value(size, self._dimensions)) if isinstance(size, Size) else size

    def lane_axis(self, op: Op) -> None:
        return None

    def takes_movement(self, op: Op, axis: int | None) -> bool:
        """Where each element has one place to go, and neighbours stay neighbours or a kernel is saved."""
        variables, position = symbolic_position(op.operands[0].shape)
        place = op.destination(position) if isinstance(op, Movement) else None
        if place is None:
            return False
        moving = [variable for variable in variables if variable.high != 0]
        is_returned = any(Trait.TERMINATOR in user.traits for user in op.result.users)
        return is_returned or not moving or flatten(place, op.result.shape).stride(moving[-1]) == 1

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> S:
        return cast(S, self.schedule())

    @abstractmethod
    def emit(self, group: nn.Fused, anchor: Op, schedule: S, /) -> list[GpuKernel]:
        """The group's kernel; or one that leaves partial results, and one that combines them."""

    def generate(self, group: nn.Fused) -> list[Launch]:
        schedule = cast(S, self.schedule.from_record(group.schedule))
        return [k.close(self.gpu.most_sizes) for k in self.emit(group, self.anchors_of(group)[0], schedule)]

    def map_kernel(
        self, group: nn.Fused, name: str, body: Callable[[GpuKernel, Index], None], over: Value | None = None
    ) -> GpuKernel:
        """A kernel with a thread for each element of the group's result, or of the value `over`."""
        count = (over or group.result).shaped.count
        most = self.gpu.work_group_size
        threads = min(most, max(WARP, power_of_two(self.typical(count, least=most))))
        k = GpuKernel(group, name, divide_up(count, threads), threads)
        index = k.work_group * threads + k.thread
        k.when_inside((index,), (count,), lambda: body(k, k.named(index, count)))
        return k


class Map(GpuGenerator[Schedule]):
    """A thread computes each element, by the ops' own definitions."""

    name = "map"
    anchors = (TensorOp,)

    def accepts(self, op: Op) -> bool:
        return op.defines("compute")

    def emit(self, group: nn.Fused, anchor: Op, schedule: Schedule) -> list[GpuKernel]:
        def make(k: GpuKernel, index: Index) -> None:
            k.outputs[0].store(index, k.read(k.result, unflatten(index, k.result.shape)))

        return [self.map_kernel(group, self.name, make)]


class Append(GpuGenerator[Schedule]):
    """Writes only the new part. The result is an output of the region, which the caller passes with the rest in it."""

    name = "append"
    anchors = (nn.Update,)
    takes_epilogue = False

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return operand == 1

    def emit(self, group: nn.Fused, anchor: Op, schedule: Schedule) -> list[GpuKernel]:
        assert isinstance(anchor, nn.Update)

        def put(k: GpuKernel, index: Index) -> None:
            readers = [partial(k.read, operand) for operand in anchor.operands]
            anchor.put(k, k.split(index, anchor.part.shape), readers, Dense(k.outputs[0], anchor.y.shape).__setitem__)

        return [self.map_kernel(group, self.name, put, over=anchor.part)]

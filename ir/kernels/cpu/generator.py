"""What a generator for the host adds to those of any device."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar, NoReturn, cast

from ir.core.operation import Op
from ir.core.sizes import Dimension, typical_value
from ir.core.types import F32
from ir.dialects import nn
from ir.kernels.builder.arithmetic import register_type
from ir.kernels.cpu.kernel import HostKernel, useful_threads
from ir.kernels.cpu.stripes import StripeRules, Stripes
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Generator, S
from ir.kernels.fusion.kernel import Launch
from ir.target.host import Host

_CHEAP_TABLE = 128


def is_single_precision(op: Op) -> bool:
    """Whether the op computes in `f32`, on tensors that aren't empty."""
    return register_type(op.result.element) == F32 and all(
        value.shaped.count != 0 for value in (*op.operands, op.result)
    )


class _LoopsBegin(Exception):
    pass


class _Survey(HostKernel):
    """Ends where the loops begin, by when a kernel has taken nearly all its scratch space."""

    def tasks(self, outer: int, inner: int = 1) -> NoReturn:
        raise _LoopsBegin


class HostGenerator(Generator[S]):
    rivalry: ClassVar[str | None] = None
    """Generators with the same one are rivals, and share a tier."""

    def __init__(self, host: Host, threads: int, dimensions: Sequence[Dimension]) -> None:
        self.host = host
        self.machine = host.machine
        self.threads = threads
        self.dimensions = dimensions

    @property
    def takes_tables(self) -> bool:
        """One that takes many shuffles is faster alone, where each has a whole vector of bytes to work on."""
        return not 0 < self.machine.table_bytes < _CHEAP_TABLE

    def typical(self, size: int) -> int:
        return typical_value(size, self.dimensions)

    def threads_for(self, group: nn.Fused | None) -> int:
        return self.threads if group is None else useful_threads(group, self.threads)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> S:
        return cast(S, self.schedule())

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: S) -> None:
        """Build the kernel's loops, and pass each element of the last anchor to `k.finish`."""
        raise NotImplementedError

    def generate(self, group: nn.Fused) -> list[Launch]:
        k = HostKernel(group, self.machine, self.threads, self.dimensions)
        self.emit(k, self.anchors_of(group), self.schedule_of(group))
        return [k.close()]

    def schedule_of(self, group: nn.Fused) -> S:
        return cast(S, self.schedule.from_record(group.schedule))

    def stripe_rules(self, anchors: Sequence[Op], schedule: S) -> StripeRules | None:
        """None, unless `emit` keeps to `k.stripe` and gives the same bits there as in the whole."""
        return None

    def for_stripes(self, anchors: Sequence[Op], schedule: S, stripes: Stripes) -> S:
        """The schedule, with blocks that lie within a stripe. The weights stay as they are packed."""
        return schedule

    def generate_stripe(self, group: nn.Fused, stripes: Stripes) -> Launch:
        k = HostKernel(group, self.machine, 1)
        self._emit_stripe(k, stripes)
        return k.close()

    def stripe_scratch(self, group: nn.Fused, stripes: Stripes) -> int:
        """About the bytes that `generate_stripe` takes, in a fraction of its time."""
        k = _Survey(group, self.machine, 1)
        with suppress(_LoopsBegin):
            self._emit_stripe(k, stripes)
        return k.scratch_bytes

    def _emit_stripe(self, k: HostKernel, stripes: Stripes) -> None:
        anchors = self.anchors_of(k.group)
        k.confine(stripes)
        self.emit(k, anchors, self.for_stripes(anchors, self.schedule_of(k.group), stripes))

"""What a generator for the host adds to those of any device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from ir.core.operation import Op
from ir.dialects import nn
from ir.kernels.cpu.kernel import HostKernel, Launch, useful_threads
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.generator import Generator, S, Schedule
from ir.target.host import Host


class HostGenerator(Generator[S]):
    def __init__(self, host: Host, threads: int) -> None:
        self.host = host
        self.machine = host.machine
        self.threads = threads

    def threads_for(self, group: nn.Fused | None) -> int:
        return self.threads if group is None else useful_threads(group, self.threads)

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> S:
        return cast(S, self.schedule())

    def emit(self, k: HostKernel, anchors: Sequence[Op], schedule: S) -> None:
        """Build the kernel's loops, and pass each element of the last anchor to `k.finish`."""
        raise NotImplementedError

    def generate(self, group: nn.Fused) -> Launch:
        k = HostKernel(group, self.machine, self.threads)
        self.emit(k, self.anchors_of(group), cast(S, self.schedule.from_record(group.schedule)))
        return k.close()


class Choices(dict, Schedule):
    """An untyped schedule."""

    __init__ = dict.__init__

    def to_record(self):
        return dict(self)

"""The choice among the ways to compute one float matmul or convolution."""

from __future__ import annotations

from ir.core.operation import Op
from ir.kernels.cpu import costs
from ir.kernels.cpu.direct import Direct, plan_direct
from ir.kernels.cpu.geometry import geometry_of
from ir.kernels.cpu.sparse import Sparse, plan_sparse
from ir.kernels.cpu.winograd import Winograd, plan_winograd
from ir.kernels.fusion.generator import Generator
from ir.target.host import Host

DIRECT, WINOGRAD, SPARSE = Direct(), Winograd(), Sparse()


def fastest_method(host: Host, op: Op, threads: int, may_skip_zeros: bool) -> tuple[float, Generator]:
    """The cycles of the fastest generator for `op`, and that generator."""
    machine, geometry = host.machine, geometry_of(op)
    choices: list[tuple[float, Generator]] = [(plan_direct(machine, geometry, threads, True, None)[0], DIRECT)]
    if host.winograd:
        choices.append((plan_winograd(machine, geometry, threads)[0], WINOGRAD))
    if host.skip_zeros and may_skip_zeros:
        choices.append((plan_sparse(machine, geometry, threads)[0], SPARSE))
    return costs.cheapest(choices)

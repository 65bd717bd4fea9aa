"""The host's kernel generators."""

from __future__ import annotations

from typing import Any

from ir.core.metadata import thread_count
from ir.core.module import ModuleOp
from ir.kernels.cpu.attention import Attention
from ir.kernels.cpu.chain import Chain
from ir.kernels.cpu.direct import Direct
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.int8 import IntegerDepthwise, IntegerMatrices, IntegerProduct, IntegerWinograd
from ir.kernels.cpu.loops import Loops, Sequential
from ir.kernels.cpu.rows import Rows
from ir.kernels.cpu.sparse import Sparse
from ir.kernels.cpu.winograd import Winograd
from ir.kernels.fusion.generator import Generators
from ir.target.host import host_of

_TIERS: tuple[tuple[type[HostGenerator[Any]], ...], ...] = (
    (Chain,),
    (Direct, Winograd, Sparse),
    (Attention,),
    (Rows,),
    (IntegerDepthwise,),
    (IntegerProduct, IntegerWinograd),
    (IntegerMatrices,),
    (Loops,),
    (Sequential,),
)


def host_generators(module: ModuleOp) -> Generators[HostGenerator[Any]]:
    host, threads = host_of(module), thread_count(module)
    tiers = [[kind(host, threads) for kind in tier] for tier in _TIERS]
    return Generators(tiers, host.machine, host.machine.alignment)

"""The host's kernel generators."""

from __future__ import annotations

from ir.core.operation import Op
from ir.kernels.cpu.attention import Attention
from ir.kernels.cpu.chain import Chain
from ir.kernels.cpu.direct import Direct, plan_direct
from ir.kernels.cpu.generator import Draft, Generator
from ir.kernels.cpu.geometry import geometry_of
from ir.kernels.cpu.int8 import IntegerDepthwise, IntegerProduct
from ir.kernels.cpu.loops import Loops, Sequential
from ir.kernels.cpu.rows import Rows
from ir.kernels.cpu.winograd import Winograd, plan_winograd
from ir.target.host import Machine

LOOPS, SEQUENTIAL, CHAIN, DIRECT, WINOGRAD = Loops(), Sequential(), Chain(), Direct(), Winograd()

_TUNED: tuple[Generator, ...] = (CHAIN, DIRECT, Attention(), Rows(), IntegerDepthwise(), IntegerProduct())
"""In order of preference."""

GENERATORS = {generator.name: generator for generator in (*_TUNED, WINOGRAD, LOOPS, SEQUENTIAL)}


def tuned_generator(op: Op, machine: Machine) -> Generator | None:
    return next((g for g in _TUNED if isinstance(op, g.anchors) and g.accepts(op, machine)), None)


def plan_group(generator: Generator, draft: Draft) -> None:
    """Give a group its schedule. A direct convolution goes to Winograd's method where that is faster."""
    anchors = generator.anchors_of(draft.group)
    if generator is DIRECT:
        direct = plan_direct(draft.machine, geometry_of(anchors[0]), draft.threads)[0]
        if plan_winograd(draft.host, anchors[0], draft.threads)[0] < direct:
            generator = WINOGRAD
    draft.group.kernel = generator.name
    draft.group.schedule = generator.plan(draft, anchors)

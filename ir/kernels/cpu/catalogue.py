"""The host's kernel generators."""

from __future__ import annotations

from ir.core.operation import Op
from ir.kernels.cpu.attention import Attention
from ir.kernels.cpu.chain import Chain
from ir.kernels.cpu.int8 import (
    IntegerDepthwise,
    IntegerMatrices,
    IntegerProduct,
    IntegerWinograd,
    plan_integer_winograd,
)
from ir.kernels.cpu.loops import Loops, Sequential
from ir.kernels.cpu.methods import DIRECT, SPARSE, WINOGRAD, fastest_method
from ir.kernels.cpu.rows import Rows
from ir.kernels.fusion.generator import Draft, Generator
from ir.target.host import Cpu

LOOPS, SEQUENTIAL, CHAIN = Loops(), Sequential(), Chain()
INTEGER_WINOGRAD = IntegerWinograd()

_TUNED: tuple[Generator, ...] = (
    CHAIN,
    DIRECT,
    Attention(),
    Rows(),
    IntegerDepthwise(),
    IntegerProduct(),
    IntegerMatrices(),
)
"""In order of preference."""

GENERATORS = {
    generator.name: generator for generator in (*_TUNED, WINOGRAD, INTEGER_WINOGRAD, SPARSE, LOOPS, SEQUENTIAL)
}


def tuned_generator(op: Op, machine: Cpu) -> Generator | None:
    return next((g for g in _TUNED if isinstance(op, g.anchors) and g.accepts(op, machine)), None)


def plan_group(generator: Generator, draft: Draft, may_skip_zeros: bool) -> None:
    """Give a group its schedule. A direct product goes to another method where that is faster."""
    anchors = generator.anchors_of(draft.group)
    if generator is DIRECT:
        _, generator = fastest_method(draft.host, anchors[0], draft.threads, may_skip_zeros)
    elif isinstance(generator, IntegerProduct) and plan_integer_winograd(draft, anchors[0]):
        generator = INTEGER_WINOGRAD
    draft.group.kernel = generator.name
    draft.group.schedule = generator.plan(draft, anchors)

"""Gives the weak channels of a normalised tensor more of the bytes' steps, and has the weights make up for it.

In a transformer a few channels are far stronger than the rest, and the same ones on every input. After a ReLU that
doesn't hold: a channel that was quiet on the samples may be strong on the next image, and would then be clipped.
"""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.operation import Op, is_constant
from ir.core.types import F32
from ir.dialects import nn
from ir.passes.quantize.calibration import Calibration
from ir.support.lazy import np

_GREATEST_GAIN = 4


def equalize(ops: Sequence[Op], calibration: Calibration) -> None:
    """`ops` are the float ops that will become integer ones. Each tensor keeps its range."""
    layers = [op for op in ops if isinstance(op, nn.MatMul) and is_constant(op.b)]
    for x in dict.fromkeys(op.a for op in layers if isinstance(op.a.producer, nn.LayerNorm | nn.RmsNorm)):
        reach = calibration.reach_of(x)
        if reach is None or reach.shape != x.shape[-1:]:
            continue
        # The root leaves a channel room to grow, and shares the loss of precision with the weights.
        gains = (1 / np.sqrt(reach.clip(_GREATEST_GAIN**-2, 1))).astype(np.float32)
        readers = [op for op in layers if op.a is x]
        build = Builder.before(readers[0])
        raised = build(nn.Mul, x, nn.constant(build, gains))
        calibration.follow(x, raised, gains)
        for op in readers:
            op.set_operands([raised, nn.constant(build, np.asarray(op.b.constant) / gains[:, None], F32)])

"""Winograd's algorithms for a few outputs of a 3-tap filter along one axis, on floats and on integers alike."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ir.core.kernel import Lanes

Transform = Callable[[Sequence[Lanes]], list[Lanes]]


@dataclass(frozen=True)
class Algorithm:
    weights: tuple[tuple[int, ...], ...]
    """Transforms the filter, times `scale` so that it is whole."""
    taps: tuple[tuple[int, ...], ...]
    """Gives the filter back from its transform."""
    scale: int
    input: Transform
    output: Transform
    operations: int
    """In the input's transform, with a multiply-add as one; the output's has about as many."""
    input_growth: int
    """How many times the largest input a transformed one may be."""


def _input_2(d: Sequence[Lanes]) -> list[Lanes]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]]


def _output_2(m: Sequence[Lanes]) -> list[Lanes]:
    return [m[0] + m[1] + m[2], m[1] - m[2] + m[3]]


def _input_4(d: Sequence[Lanes]) -> list[Lanes]:
    fma = d[0].builder.multiply_add
    even, odd = fma(d[2], -4, d[4]), fma(d[1], -4, d[3])
    outer, inner = d[4] - d[2], d[3] - d[1]
    first, last = fma(d[0] - d[2], 4, outer), fma(inner, -4, d[5] - d[3])
    return [first, even + odd, even - odd, fma(inner, 2, outer), fma(inner, -2, outer), last]


def _output_4(m: Sequence[Lanes]) -> list[Lanes]:
    fma = m[0].builder.multiply_add
    near_sum, near_gap, far_sum, far_gap = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    last = fma(fma(far_gap, 2, m[5]), 4, near_gap)
    return [m[0] + near_sum + far_sum, fma(far_gap, 2, near_gap), fma(far_sum, 4, near_sum), last]


ALGORITHMS = {
    2: Algorithm(
        weights=((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)),
        taps=((1, 0, 0, 0), (0, 1, -1, 0), (0, 0, 0, 1)),
        scale=2,
        input=_input_2,
        output=_output_2,
        operations=4,
        input_growth=2,
    ),
    4: Algorithm(
        # The last is a quarter of its due, so that integer weights fit 16 bits.
        weights=((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 6)),
        taps=((4, 0, 0, 0, 0, 0), (0, 0, 0, 6, -6, 0), (0, 0, 0, 0, 0, 4)),
        scale=24,
        input=_input_4,
        output=_output_4,
        operations=12,
        input_growth=10,
    ),
}
"""By the number of outputs. The interpolation points are 0, 1, -1, then 2 and -2, and infinity."""


def on_both_axes(
    down: Transform, across: Transform, load: Callable[[int, int], Lanes], size: tuple[int, int]
) -> Iterator[Lanes]:
    """Row by row. Each column is loaded only when it is needed, which spares registers."""
    columns = [down([load(row, column) for row in range(size[0])]) for column in range(size[1])]
    return itertools.chain.from_iterable(map(across, zip(*columns, strict=True)))

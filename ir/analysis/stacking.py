"""Turns a packing at the typical sizes into one for all sizes, by keeping only which buffer lies on which."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from ir.analysis.packing import Problem
from ir.analysis.pools import Request
from ir.core.sizes.envelopes import Envelope, Weights, above

_MOST_ALTERNATIVES = 4
"""Of the maximum that is an offset. It keeps the expressions short, however many buffers there are."""


def stack(requests: Sequence[Request], rooms: Sequence[Envelope], weights: Weights) -> int:
    """Make each offset the greatest aligned end among the requests under it. Gives the height of them all."""
    problem = Problem([request.item for request in requests])
    ends, ceiling = [above(0)], cache(Envelope.ceiling)
    skyline = np.zeros(len(problem.moments), np.int64)
    """For each section, the last of `ends` that lies there."""

    def resting_on(sections: slice, alignment: int) -> int:
        under = above(0)
        for end in np.unique(skyline[sections]).tolist():
            under = (under | ends[end]).simplified(_MOST_ALTERNATIVES, weights)
        return ceiling(under, alignment)

    for at in sorted(range(len(requests)), key=lambda at: requests[at].offset):
        request, sections = requests[at], slice(problem.start[at], problem.stop[at])
        if request.item.size:
            request.offset = resting_on(sections, request.item.alignment)
            skyline[sections] = len(ends)
            ends.append(above(request.offset) + rooms[at].rounded())
        else:
            request.offset = 0
    return resting_on(slice(None), 1)

"""The packing problem: lifetimes and sizes in, offsets out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


class Item(NamedTuple):
    """A buffer that is live from `first` to `last`, both included."""

    first: int
    last: int
    size: int
    alignment: int = 1


class Problem:
    """Items as arrays. Time is cut into sections: the longest spans in which no item ends before another starts."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        first, last, self.size, self.alignment = np.array(items, np.int64).reshape(-1, 4).T.copy()
        starts, ends = np.unique(first), np.unique(last)
        # Only the last start before each end matters: every other moment's live set is part of one of theirs.
        self.moments = np.unique(starts[np.searchsorted(starts, ends, "right") - 1])
        self.start: Ints = np.searchsorted(self.moments, first, "left")
        self.stop: Ints = np.searchsorted(self.moments, last, "right")
        """One past the item's last section."""

    def __len__(self) -> int:
        return len(self.items)

    def load(self, sizes: Ints) -> Ints:
        """For each section, the sum of `sizes` over its live items."""
        change = np.zeros(len(self.moments) + 1, np.int64)
        np.add.at(change, self.start, sizes)
        np.subtract.at(change, self.stop, sizes)
        return np.cumsum(change[:-1])

    def lower_bound(self) -> int:
        """No packing is smaller. All but the top item of a section take up their size rounded to the alignment."""
        if not len(self):
            return 0
        padding = -self.size % self.alignment.min()
        padded = self.load(self.size + padding)
        spared = np.zeros_like(padded)
        for item in np.flatnonzero(padding):
            span = spared[self.start[item] : self.stop[item]]
            np.maximum(span, padding[item], out=span)
        return int((padded - spared).max())

    def height(self, offsets: Ints) -> int:
        return int((offsets + self.size).max(initial=0))

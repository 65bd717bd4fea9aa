"""Notices when weights change. Dynamo passes them with each call, but they are fast only as constants."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ir.driver.dynamo import storages
from ir.support.lazy import Array

_WORD_BYTES = 8
_WHOLE_WORDS = 512
_SAMPLED_WORDS = 64


def _watched_words(weight: Any) -> Array:
    """By address, in words. Those at the ends may reach beyond the tensor, but never into another page."""
    elements = 1 + sum((size - 1) * stride for size, stride in zip(weight.shape, weight.stride(), strict=True))
    first, last = (
        (weight.const_data_ptr() + offset) // _WORD_BYTES for offset in (0, elements * weight.element_size() - 1)
    )
    count = last - first + 1
    taken = count if count <= _WHOLE_WORDS + 1 else _SAMPLED_WORDS
    words: Array = first + np.linspace(0, count - 1, taken).round().astype(np.intp)
    return words


class Watch:
    """Stands for the values that some tensors have now, without keeping them alive.

    PyTorch sees no write through a NumPy array that was taken earlier. For those, a small tensor's bytes are compared
    at each call, and a sample of a large one's.
    """

    def __init__(self, weights: Sequence[Any], on_freed: Callable[[Any], None]) -> None:
        self._storages = [weakref.ref(weight.untyped_storage(), on_freed) for weight in weights]
        self._digests = list(map(storages.digest_of, weights))
        self._renewals = storages.renewals
        words = [_watched_words(weight) for weight in weights]
        self._owners = np.repeat(np.arange(len(words)), [len(each) for each in words])
        self._places = np.concatenate([np.empty(0, np.intp), *words])
        # One array over all of them, so that one call reads the whole sample.
        start, end = (int(self._places.min()), int(self._places.max()) + 1) if words else (1, 1)
        self._memory = np.asarray((ctypes.c_uint64 * (end - start)).from_address(start * _WORD_BYTES))
        self._places -= start
        self._sample = self._memory.take(self._places)

    def changed(self, weights: Sequence[Any]) -> set[int]:
        """The positions of those that differ. They must lie where they did."""
        sample, renewals = self._memory.take(self._places), storages.renewals
        changed = (
            set() if sample.tobytes() == self._sample.tobytes() else {*self._owners[sample != self._sample].tolist()}
        )
        if renewals != self._renewals or not all(map(storages.is_marked, weights)):
            changed.update(at for at, weight in enumerate(weights) if storages.digest_of(weight) != self._digests[at])
        if not changed:
            self._renewals = renewals
        return changed

    def freed(self) -> set[int]:
        return {at for at, storage in enumerate(self._storages) if storage() is None}

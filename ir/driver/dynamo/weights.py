"""Notices when weights change. Dynamo passes them with each call, but they are fast only as constants."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ir.support.lazy import Array

_WORD_BYTES = 8
_WHOLE_WORDS = 512
_SAMPLED_WORDS = 64


def _watched_words(weight: Any) -> Array:
    """By address, in words. Those at the ends may reach beyond the tensor, but never into another page."""
    elements = 1 + sum((size - 1) * stride for size, stride in zip(weight.shape, weight.stride(), strict=True))
    first, last = ((weight.data_ptr() + offset) // _WORD_BYTES for offset in (0, elements * weight.element_size() - 1))
    count = last - first + 1
    taken = count if count <= _WHOLE_WORDS + 1 else _SAMPLED_WORDS
    words: Array = first + np.linspace(0, count - 1, taken).round().astype(np.intp)
    return words


class Watch:
    """Stands for the values that some tensors have now, without keeping them alive.

    PyTorch counts most writes to a tensor, but not those through `.data` or NumPy, nor a batch norm's to its
    statistics. So a small tensor's bytes are compared too, and a sample of a large one's.
    """

    def __init__(self, weights: Sequence[Any], on_freed: Callable[[Any], None]) -> None:
        self._storages = [weakref.ref(weight.untyped_storage(), on_freed) for weight in weights]
        self._counted = [at for at, weight in enumerate(weights) if not weight.is_inference()]
        self._versions = [weights[at]._version for at in self._counted]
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
        versions, sample = [weights[at]._version for at in self._counted], self._memory.take(self._places)
        if versions == self._versions and sample.tobytes() == self._sample.tobytes():
            return set()
        counted = (at for at, old, new in zip(self._counted, self._versions, versions, strict=True) if old != new)
        return {*counted, *self._owners[sample != self._sample].tolist()}

    def freed(self) -> set[int]:
        return {at for at, storage in enumerate(self._storages) if storage() is None}

"""The inputs that a model is calibrated on."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ir.runtime.dlpack import borrow
from ir.runtime.inputs import shape_of
from ir.support import cache
from ir.support.errors import Error
from ir.support.lazy import Array

Sample = Mapping[str, Any]


@contextmanager
def naming_sample(number: int) -> Iterator[None]:
    try:
        yield
    except Error as failure:
        raise Error(f"calibration sample {number}: {failure}") from None


def _as_array(name: str, value: Any) -> Array:
    shape_of(name, value)  # It explains what is no array.
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    try:
        array = np.asarray(borrow(value).as_array() if is_foreign and value.__dlpack_device__()[0] == 1 else value)
    except (BufferError, RuntimeError, TypeError, ValueError) as failure:
        raise Error(f"input '{name}' is not an array on the host: {failure}") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise Error(f"input '{name}' must hold numbers, but has dtype {array.dtype}")
    if not np.isfinite(array).all():
        raise Error(f"input '{name}' holds {'NaN' if np.isnan(array).any() else 'an infinity'}")
    return array


class Samples:
    """They are read one at a time. Only a list or a tuple is read more than once, for the cache's sake."""

    def __init__(self, given: Iterable[Sample]) -> None:
        if isinstance(given, Mapping | str | bytes | os.PathLike | np.ndarray) or not _is_iterable(given):
            wanted = "an iterable of dictionaries of inputs, such as [{'x': first}, {'x': second}]"
            raise Error(f"calibration samples must be {wanted}, not a {type(given).__name__}")
        self._unread = iter(given)
        first = list(itertools.islice(self._unread, 1))
        if not first:
            raise Error("there are no calibration samples; give at least one dictionary of the model's inputs")
        self._unread = itertools.chain(first, self._unread)
        self.digest: str | None = None
        """Of their content, once all have been read."""
        self.shapes = [{name: array.shape for name, array in self._arrays(0, first[0]).items()}]
        """Of each, as far as is known before calibration."""
        self.is_repeatable = isinstance(given, Sequence)
        if self.is_repeatable:
            self.shapes = [{name: array.shape for name, array in arrays.items()} for _, arrays in self._read(given)]

    def _arrays(self, number: int, sample: Sample) -> dict[str, Array]:
        with naming_sample(number):
            if not isinstance(sample, Mapping):
                raise Error(f"expected a dictionary of inputs by name, but got a {type(sample).__name__}")
            return {name: _as_array(name, value) for name, value in sample.items()}

    def _read(self, samples: Iterable[Sample]) -> Iterator[tuple[Sample, dict[str, Array]]]:
        digest = ""
        for number, sample in enumerate(samples):
            arrays = self._arrays(number, sample)
            for name, array in arrays.items():
                digest = cache.digest(
                    repr((digest, number, name, array.dtype, array.shape, cache.digest(array.tobytes())))
                )
            yield sample, arrays
        if self.digest not in (None, digest):
            raise Error("the calibration samples have changed since they were given")
        self.digest = digest

    def consume(self) -> Iterator[Sample]:
        return (sample for sample, _ in self._read(self._unread))


def _is_iterable(given: object) -> bool:
    """PyTorch's data sets have only the second."""
    return hasattr(given, "__iter__") or hasattr(given, "__getitem__")

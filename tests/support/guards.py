"""Runs a model on guarded buffers: each ends at a page that faults, and has marked bytes on both sides."""

import ctypes
import mmap
from contextlib import contextmanager
from unittest import mock

import numpy as np

_MARK = 0xFF
"""As a float it is NaN, so reading what was never written shows too."""


class Guards:
    def __init__(self):
        self._margins = []

    def allocate(self, size, alignment=64):
        end = (size // mmap.PAGESIZE + 2) * mmap.PAGESIZE
        room = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
        room[:end] = _MARK
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(room.ctypes.data + end), mmap.PAGESIZE, 0) == 0
        start = (end - size) // alignment * alignment
        self._margins += [room[:start], room[start + size : end]]
        return room[start : start + size]

    def copy(self, array):
        guarded = self.allocate(array.nbytes, array.itemsize).view(array.dtype).reshape(array.shape)
        guarded[...] = array
        return guarded

    def check(self):
        assert all((margin == _MARK).all() for margin in self._margins), "a guard byte was overwritten"


@contextmanager
def guarded():
    """Guards the pools and the outputs of models that are compiled and run in the block."""
    guards = Guards()
    replacements = {"lasting": guards.allocate, "aligned": guards.allocate, "_is_small": lambda port: False}
    with (
        mock.patch.multiple("ir.runtime.executable", **replacements),
        mock.patch.multiple("ir.runtime.sized_executable", lasting=guards.allocate, SMALL_BYTES=0),
    ):
        yield guards
    guards.check()

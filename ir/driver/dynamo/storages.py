"""A digest of a tensor's memory, which is worked out again only after PyTorch has let something write there.

A tensor's version misses writes through `.data`, and a batch norm's to its statistics. But a storage that is marked as
copy-on-write loses the mark at any such access; and while nothing shares it, it is never copied.
"""

from __future__ import annotations

import ctypes
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from ir.support import cache
from ir.support.forking import process_lock

is_marked = torch._C._is_cow_tensor

_digests: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
_mappings: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""Where a storage lay before it was moved, if it was. A NumPy array may still point there."""
_marking = process_lock()

renewals = 0
"""How often a mark has been put on new contents. It tells one graph that another has noticed a write first."""


def digest_of(tensor: Any) -> str:
    """Memory that NumPy owns, or that processes share, takes no mark, so it is read each time."""
    global renewals
    storage = tensor.untyped_storage()
    with _marking():
        if not (is_marked(tensor) and storage in _digests):
            _mark(tensor, storage)
            start = tensor.const_data_ptr() - tensor.storage_offset() * tensor.element_size()
            digest = cache.digest(memoryview((ctypes.c_char * storage.nbytes()).from_address(start)))
            renewals += _digests.get(storage, digest) != digest
            _digests[storage] = digest
        return _digests[storage]


def _mark(tensor: Any, storage: Any) -> None:
    """Only PyTorch's own memory takes a mark, so weights that are mapped from a checkpoint are moved there."""
    if storage not in _mappings:
        _mappings[storage] = None
        if not storage.resizable() and _is_private_mapping(tensor.const_data_ptr()):
            _mappings[storage] = other = storage.clone()
            storage._swap_data_ptr_(other)
    with suppress(RuntimeError):
        tensor.detach()._lazy_clone()


def _is_private_mapping(address: int) -> bool:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, access, _, _, inode, *_ = line.split()
        start, end = (int(each, 16) for each in span.split(b"-"))
        if start <= address < end:
            return access.endswith(b"p") and inode != b"0"
    return False

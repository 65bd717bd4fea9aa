"""Keeps the cycle collector out of work that only builds IR."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """IR is many small linked objects; scanning them again and again makes building it quadratic."""
    # Only who will enable it may disable it: another thread's pause may end at any moment.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()

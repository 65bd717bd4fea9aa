"""Large contents in a pickle."""

from __future__ import annotations

from typing import Any, SupportsIndex


class OutOfBand:
    """Unpickles as `content`. With protocol 5, the caller may send it beside the pickle, as it may an array."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        from pickle import PickleBuffer

        return bytes, (PickleBuffer(self._content) if int(protocol) >= 5 else self._content,)

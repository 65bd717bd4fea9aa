"""`--split-input-file`: a file as parts that have nothing to do with each other."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

SPLIT_MARKER = "// -----"

_LIKE_THE_MARKER = re.compile(r"// ?-{4,6}")


def split(text: str, marker: str, on_near_miss: Callable[[int], None] | None = None) -> Iterator[tuple[str, int]]:
    """Each part, with the number of its first line."""
    lines = text.split("\n") if marker else [text]
    first = 0
    for index, line in enumerate(lines if marker else ()):
        if line.strip() == marker:
            yield "\n".join([*lines[first:index], ""]), first + 1
            first = index + 1
        elif on_near_miss and _LIKE_THE_MARKER.fullmatch(marker) and _LIKE_THE_MARKER.fullmatch(line.strip()):
            on_near_miss(index + 1)
    yield "\n".join(lines[first:]), first + 1

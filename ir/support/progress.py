"""A status line for long work, on a terminal."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.1


class _Line:
    def __init__(self) -> None:
        self.doing = ""
        self.finished = threading.Event()

    def draw(self) -> None:
        start = time.monotonic()
        if self.finished.wait(_QUIET_SECONDS):
            return
        try:
            width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        except OSError:
            return  # On Windows, NUL passes for a terminal.
        while True:
            # The cursor goes back to the start, so that a warning overwrites the line instead of following it.
            text = f"[{time.monotonic() - start:.1f} s] {self.doing}"[:width]
            print(f"\r{text:{width}}", end="\r", file=sys.stderr, flush=True)
            if self.finished.wait(_REFRESH_SECONDS):
                break
        # Not by an escape sequence, which Windows' console would show as text.
        print(" " * width, end="\r", file=sys.stderr, flush=True)


_line: ContextVar[_Line | None] = ContextVar("progress", default=None)


def doing(what: str) -> None:
    """Say what is being done now. Nothing shows outside `showing_progress`."""
    if line := _line.get():
        line.doing = what


@contextmanager
def showing_progress() -> Iterator[None]:
    """If stderr is a terminal and the block takes more than a moment, show what it is doing and for how long."""
    if _line.get() or not (sys.stderr and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        yield
        return
    line = _Line()
    token, painter = _line.set(line), threading.Thread(target=line.draw, daemon=True)
    painter.start()
    try:
        yield
    finally:
        line.finished.set()
        painter.join()
        _line.reset(token)

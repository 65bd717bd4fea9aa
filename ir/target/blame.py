"""Errors for a crash in a back end's own code."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ir.support.errors import Error


@contextmanager
def blaming(name: str, doing: str) -> Iterator[None]:
    """Turn a crash in a back end's own code into an error that names the back end and the line."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except (Exception, SystemExit) as cause:
        what = f"{type(cause).__name__}: {cause}" if str(cause) else type(cause).__name__
        raise Error(f"back end '{name}' failed while {doing}: {what}{_place_of(cause)}") from cause


def _place_of(cause: BaseException) -> str:
    """The innermost line of the back end's own file, rather than of whatever that called."""
    package = Path(__file__).parent.parent
    frames = [
        frame
        for frame in traceback.extract_tb(cause.__traceback__)
        if not frame.filename.startswith("<")
        and (package not in (folders := Path(frame.filename).parents) or package / "backends" in folders)
    ]
    own = [frame for frame in frames if Path(frame.filename).parent == Path(frames[0].filename).parent]
    return f" ({own[-1].filename}:{own[-1].lineno})" if own else ""

"""An open document. Each version is read in a thread, so the server keeps answering however long that takes."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec

from ir.text.reading import weights_folders

from .navigation import Mention, mention_at
from .parts import Part, read_parts
from .positions import Lines

_LARGE_LINES = 5000
"""A shorter text is read again so soon that a question can wait for it."""

_ALIAS_DEFINITION = re.compile(r"^[#!].*", re.MULTILINE)


class _Outdated(BaseException):
    """No handler of faults may take it for one."""


class Version:
    def __init__(self, lines: Lines, number: int) -> None:
        self.lines, self.number = lines, number
        self.is_outdated = False
        self.parts: asyncio.Future[list[Part]] = asyncio.get_running_loop().create_future()
        self._waiting = 0

    def checkpoint(self) -> None:
        """End the work on it, if nobody wants the result any more."""
        if self.is_outdated and not self._waiting:
            raise _Outdated

    async def wait_for_parts(self) -> list[Part]:
        self._waiting += 1
        try:
            return await asyncio.shield(self.parts)
        finally:
            self._waiting -= 1


class Document:
    def __init__(
        self, uri: str, allow_unregistered: bool, publish: Callable[[types.PublishDiagnosticsParams], None]
    ) -> None:
        self.uri = uri
        self.newest = Version(Lines("", PositionCodec()), 0)
        self._allow_unregistered, self._publish = allow_unregistered, publish
        self._last_read: Version | None = None
        self._turn = asyncio.Lock()

    def _folders(self) -> list[Path]:
        """Where its weights may be, even if it has yet to be saved."""
        path = to_fs_path(self.uri)
        if path is None:
            return []
        return weights_folders(path) if os.path.isfile(path) else [Path(path).parent]

    async def update(self, lines: Lines, number: int) -> None:
        """Read a new version, and publish its faults if it is still the newest by then."""
        self.newest.is_outdated = True
        version = self.newest = Version(lines, number)
        try:
            async with self._turn:
                version.checkpoint()
                how = self._folders(), self._allow_unregistered, version.checkpoint
                parts = await asyncio.to_thread(read_parts, version.lines, *how)
                version.parts.set_result(parts)
                self._last_read = version
                faults = await asyncio.to_thread(lambda: [fault for part in parts for fault in part.verify(self.uri)])
            if not version.is_outdated:
                self._publish(types.PublishDiagnosticsParams(self.uri, faults, version.number))
        except _Outdated:
            pass
        finally:
            version.is_outdated = True  # If the server is ending, this stops the thread.
            if not version.parts.done():
                version.parts.set_result([])

    async def look_up(self, position: types.Position) -> tuple[Mention, types.Range] | None:
        """The name at a position, and the range of its definition."""
        if found := self._look_up_in_last_read(position):
            return found
        mention = mention_at(await self.newest.wait_for_parts(), position)
        return (mention, mention.range_of(mention.definition.word)) if mention else None

    def _look_up_in_last_read(self, position: types.Position) -> tuple[Mention, types.Range] | None:
        """While a large text is read again, if the edits have left the name, its definition and the aliases alone."""
        older, new = self._last_read, self.newest.lines
        if older is None or older is self.newest or len(new.lines) < _LARGE_LINES:
            return None
        then = new.same_position_in(older.lines, position)
        mention = mention_at(older.parts.result(), then) if then else None
        if mention is None or _ALIAS_DEFINITION.findall(new.text) != _ALIAS_DEFINITION.findall(older.lines.text):
            return None
        span = mention.range_of(mention.definition.word)
        start = older.lines.same_position_in(new, span.start)
        return (mention, types.Range(start, types.Position(start.line, span.end.character))) if start else None

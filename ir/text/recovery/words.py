"""Cuts any stretch of text into words, by the grammar's terminals, without asking whether it parses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ir.core.dialect import find_op
from ir.core.operation import Op
from ir.support.errors import Error
from ir.text import literals, op_names, parser
from ir.text.read_operations import OperationReader

_KINDS = ("VALUE", "SYMBOL", "BLOCK", "HASH_NAME", "BANG_NAME", "STRING", "WORD")


class Word(NamedTuple):
    kind: str
    """One of the terminals above, or else OTHER."""
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str:
        """What it defines or refers to: `%x` for `%x#1`, and `@f` for `@"f"` and for the string of a `sym_name`."""
        if self.kind == "VALUE":
            return self.text.partition("#")[0]
        return "@" + _unquoted(self.text.removeprefix("@")) if self.kind in ("SYMBOL", "STRING") else self.text

    @property
    def number(self) -> str:
        """Which of a name's values it is."""
        return self.text.partition("#")[2] or "0"

    @property
    def op(self) -> type[Op] | None:
        """The op that it would start."""
        with suppress(Error):
            return find_op(_unquoted(self.text)) if self.kind == "STRING" else op_names.custom_op(self.text)
        return None


def _unquoted(text: str) -> str:
    with suppress(literals.LiteralError, UnicodeError):
        return literals.unquote(text) if text.startswith('"') else text
    return text


@cache
def terminal(name: str) -> str:
    """The regular expression of one of the grammar's terminals."""
    with parser.borrowed(OperationReader) as borrowed:
        return borrowed.lark.get_terminal(name).pattern.to_regexp()


@cache
def _word() -> re.Pattern[str]:
    kinds = "|".join(f"(?P<{kind}>{terminal(kind)})" for kind in _KINDS)
    return re.compile(rf"//.*|{kinds}|(?P<OTHER>[0-9][\w.]*|->|::|\S)")


def words(text: str, start: int = 0, end: int | None = None) -> Iterator[Word]:
    """Comments are left out."""
    for match in _word().finditer(text, start, len(text) if end is None else end):
        if match.lastgroup:
            yield Word(match.lastgroup, match[0], match.start())


def line_starts(text: str) -> list[int]:
    return [0, *(newline.end() for newline in re.finditer("\n", text))]


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def line_end(text: str, offset: int) -> int:
    end = text.find("\n", offset)
    return len(text) if end < 0 else end


def words_of_line(text: str, offset: int) -> Iterator[Word]:
    return words(text, line_start(text, offset), line_end(text, offset))

"""Sets Lark up: its grammar, its cache, and the callbacks through which a reader builds the IR."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import lark
from lark import Lark, Token, Transformer, UnexpectedInput
from lark.lexer import PatternRE, TerminalDef

import ir
from ir.support import cache
from ir.support.errors import Error
from ir.support.files import write_atomically
from ir.text import forms, op_names
from ir.text.forms.reader import FormReader
from ir.text.read_operations import OperationReader
from ir.text.syntax_errors import syntax_error

STARTS = ["file", "type", "attribute", "value_group"]

_ITEM_STARTS = ("RESULTS", "STRING", "ATTRIBUTE_ALIAS", "TYPE_ALIAS", "_METADATA_START")
"""With an op's name, the terminals that can follow the definition of an alias."""

_COMMON_MARKS = {
    ",": ", ?",
    ":": " ?:(?!:) ?",
    "=": " ?= ?",
    "->": " ?-> ?",
    "(": r"\(",
    ")": r"\) ?",
    "{": r"\{(?!-#)",
    "}": r"\} ?",
    ">": "> ?",
}
"""The lexer tries these first. They take the spaces that usually stand beside them, which saves it a step for each."""


class Parser(Transformer[Token, Any]):
    """Lark's parser and its callbacks, which pass each rule on to a reader. It parses one text at a time."""

    def __init__(self, kind: type[OperationReader] = OperationReader) -> None:
        super().__init__()
        self._reader: Any = None
        for name in dir(kind):
            if name.startswith("on_"):
                setattr(self, name[3:], self._bound(getattr(kind, name), is_terminal=name[3:].isupper()))
        for name, read in forms.READERS.items():
            setattr(self, name, partial(self._read_form, read))
        on_tokens: dict[str, Any] = dict.fromkeys(_ITEM_STARTS, self._note_item_start)
        on_tokens |= {"FUNCTIONAL_OP": self._choose_form, "LINE_BREAK": self._note_line_break}
        self.lark = _load_lark(transformer=self, lexer_callbacks=on_tokens)

    @contextmanager
    def calling(self, reader: OperationReader) -> Iterator[Lark]:
        self._reader = reader
        try:
            yield self.lark
        finally:
            self._reader = None

    def run(self, reader: OperationReader, start: str) -> Any:
        with self.calling(reader) as parser:
            return parser.parse(reader.source.text, start, on_error=self._refuse)

    def _refuse(self, failure: UnexpectedInput) -> NoReturn:
        raise syntax_error(self.lark, self._reader, failure) from None

    def _bound(self, method: Callable[..., Any], is_terminal: bool) -> Callable[[Any], Any]:
        if is_terminal:
            return lambda token: method(self._reader, token)
        return lambda parts: method(self._reader, *parts)

    def _read_form(self, read: Callable[..., Any], parts: list[Any]) -> Any:
        """A rule starts with the op's name, or with the head that was read before the op's region."""
        if isinstance(parts[0], Token):
            parts[0] = FormReader(self._reader, parts[0])
        return read(*parts)

    def __getattr__(self, name: str) -> Any:
        """Any other rule stands for the tuple of its parts, and any other terminal for its token."""
        if name.isupper() or name.startswith("_"):
            raise AttributeError(name)
        return tuple

    # The grammar's lists.

    empty = first = list

    def append(self, parts: list[Any]) -> Any:
        parts[0].append(parts[-1])
        return parts[0]

    def nothing(self, parts: list[Any]) -> None:
        return None

    # For the lexer.

    def _choose_form(self, name: Token) -> Token:
        """The grammar has no rule for an UNKNOWN_OP, so the parser stops at one."""
        kind = op_names.custom_op(name.value)
        name.type = f"{kind.syntax.upper()}_OP" if kind and kind.syntax else "UNKNOWN_OP"
        return self._note_item_start(name)

    def _note_item_start(self, token: Token) -> Token:
        self._reader.item_start = token.start_pos or 0
        return token

    def _note_line_break(self, blanks: Token) -> Token:
        self._reader.line_break = range(blanks.start_pos or 0, blanks.end_pos or 0)
        return blanks


def grammar_text() -> str:
    files = (Path(folder, "grammar", "mlir.lark") for folder in ir.__path__)
    return next(file for file in files if file.is_file()).read_text("utf-8")


def _refine_literal(terminal: TerminalDef) -> None:
    """Keep a literal from matching the start of a longer token, as `to` would in `total`, or `:` in `::`."""
    text = terminal.pattern.value
    if terminal.pattern.type != "str":
        return
    if text in _COMMON_MARKS:
        pattern, terminal.priority = _COMMON_MARKS[text], 9
    elif text.isidentifier():
        pattern = f"{text}(?![A-Za-z0-9_$.])"
    else:
        pattern = "-(?!>)" if text == "-" else re.escape(text)
    terminal.pattern = PatternRE(pattern, raw=f'"{text}"')


def _load_lark(**callbacks: Any) -> Lark:
    """From Lark's cache, if that is whole. Without one, the parser is only slower to start.

    Lark neither checks its file nor writes it atomically. So each writer picks a file of its own, and then names that
    file and its checksum in an index.
    """
    grammar = grammar_text()
    build = partial(Lark, grammar, parser="lalr", start=STARTS, edit_terminals=_refine_literal, **callbacks)
    # The cache holds what this file does to the terminals, and Lark takes a cache at another path for a stale one.
    versions = f"{lark.__version__} {sys.version_info[:2]} {cache.directory()}"
    index = cache.path_for("grammar", cache.digest(f"{versions} {grammar} {Path(__file__).read_text('utf-8')}"))
    with suppress(OSError, ValueError):
        name, checksum = index.read_text("ascii").split()
        if cache.digest(index.with_name(name).read_bytes()) == checksum:
            return build(cache=str(index.with_name(name)))
    pickle = index.with_name(f"{os.urandom(16).hex()}.pickle")
    parser = build(cache=str(pickle))
    with suppress(OSError, Error):
        write_atomically(index, f"{pickle.name} {cache.digest(pickle.read_bytes())}")
    return parser


_idle: dict[type[OperationReader], list[Parser]] = {}


@contextmanager
def borrowed(kind: type[OperationReader]) -> Iterator[Parser]:
    """A parser for that kind of reader. Threads that parse at the same time get one each."""
    idle = _idle.setdefault(kind, [])
    try:
        parser = idle.pop()
    except IndexError:
        parser = Parser(kind)
    try:
        yield parser
    finally:
        idle.append(parser)


def run(reader: OperationReader, start: str) -> Any:
    """The value of the reader's text, as the rule `start`."""
    with borrowed(type(reader)) as parser:
        return parser.run(reader, start)

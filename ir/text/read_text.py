"""What every reader needs: places in the text, the depth of its brackets, and its aliases."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lark import Token

from ir.core.dialect import DIALECTS
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import did_you_mean
from ir.support.location import FileLocation
from ir.text.limits import MAX_ALIAS_EXPANSION, MAX_INTEGER_DIGITS, MAX_NESTING

ALLOW_FLAG = "--allow-unregistered-dialect"

_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class TextInput(NamedTuple):
    """A text, and how to read it."""

    text: str
    filename: str = "<string>"
    first_line: int = 1
    allow_unregistered: bool = False
    folders: Sequence[Path] = ()
    """Where its weights may be."""


class Alias(NamedTuple):
    value: Any
    depth: int
    length: int
    """Of its text, with the aliases in it written out."""


def part_of(token: Token, match: re.Match[str], group: int) -> Token:
    """A group of a match in the token's text. It knows its offset, but not its line."""
    return Token(token.type, match[group], (token.start_pos or 0) + match.start(group))


class TextReader:
    """The state of one parse. Lark calls the method `on_NAME` for the rule or the terminal NAME."""

    def __init__(self, source: TextInput) -> None:
        self.source = source
        self.aliases: dict[str, Alias] = {}
        self.depth = self._deepest = 0
        """Open brackets, within the innermost region."""
        self.open_in_body: list[Token] = []
        self.line_break = range(0)
        """The last run of blanks and comments that the lexer skipped at the end of a line."""
        self.item_start = 0
        """Where the last token starts that could begin an op, an alias or the trailer."""
        self._expansion = 0
        self._checked_names: set[str] = set()

    def place(self, token: Any) -> FileLocation:
        return FileLocation(self.source.filename, token.line + self.source.first_line - 1, token.column)

    def place_at(self, offset: int) -> FileLocation:
        text, filename, first_line, *_ = self.source
        return FileLocation(filename, text.count("\n", 0, offset) + first_line, offset - text.rfind("\n", 0, offset))

    def error(self, message: str, at: Token) -> DiagnosticError:
        return DiagnosticError(message, self.place_at(at.start_pos or 0))

    def integer(self, token: Token, digits: str | None = None) -> int:
        digits = token if digits is None else digits
        if len(digits) > MAX_INTEGER_DIGITS:
            raise self.error(f"an integer may have at most {MAX_INTEGER_DIGITS} digits", token)
        return int(digits, 16 if digits.startswith("0x") else 10)

    # Brackets.

    def _open_bracket(self, bracket: Token) -> Token:
        self.depth += 1
        if self.depth > self._deepest:
            self._reach(self.depth, bracket)
        return bracket

    def _close_bracket(self, bracket: Token) -> None:
        self.depth -= 1

    on_LPAR = on_LSQB = on_LBRACE = on_LESSTHAN = _open_bracket
    on_RPAR = on_RSQB = on_RBRACE = on_MORETHAN = _close_bracket

    def _reach(self, depth: int, at: Token) -> None:
        if depth > MAX_NESTING:
            raise self.error(f"brackets are nested more than {MAX_NESTING} deep", at)
        self._deepest = max(self._deepest, depth)

    # Aliases.

    def on_alias_name(self, token: Token) -> tuple[str, Token, int]:
        name = token[:-1].rstrip()
        if name in self.aliases:
            raise self.error(f"redefinition of alias '{name}'", token)
        if "." in name:
            fault = "an alias cannot have a '.' in its name, which is how dialects' names look"
            raise self.error(f"{fault}: '{name}'", token)
        self._deepest = 0
        return name, token, self._expansion

    def on_alias(self, head: tuple[str, Any, int], value: object) -> None:
        name, token, expansion_before = head
        # The parser has read one token past the alias, to see that it has ended.
        end = self.line_break.start if self.line_break.stop == self.item_start else self.item_start
        self.aliases[name] = Alias(value, self._deepest, end - token.start_pos + self._expansion - expansion_before)

    def aliased(self, token: Token) -> Any:
        alias = self.aliases.get(token.value)
        if alias is None:
            raise self.error(f"undefined alias '{token}'{did_you_mean(token.value, self.aliases)}", token)
        self._reach(self.depth + alias.depth, token)
        self._expansion += alias.length
        if self._expansion > MAX_ALIAS_EXPANSION + len(self.source.text):
            raise self.error(f"the aliases in this file stand for more than {MAX_ALIAS_EXPANSION >> 20} MiB", token)
        return alias.value

    # Other dialects' types and attributes.

    def on_BODY_OPEN(self, bracket: Token) -> Token:
        self.open_in_body.append(bracket)
        return bracket

    on_BODY_START = on_BODY_OPEN

    def on_BODY_CLOSE(self, bracket: Token) -> Token:
        """The token is some text, and then the bracket or a quote that starts no whole string."""
        wanted, found = _CLOSERS[self.open_in_body.pop()[-1]], bracket[-1]
        if found != wanted:
            fault = "this string has no closing quote" if found == '"' else f"expected '{wanted}', but found '{found}'"
            raise DiagnosticError(fault, self.place_at((bracket.end_pos or 0) - 1))
        return bracket

    def on_body(self, opening: Token, nested: None, closing: Token) -> str:
        return self.source.text[opening.start_pos : closing.end_pos]

    def dialect_text(self, name: Token, body: str | None, noun: str) -> str:
        if name.value not in self._checked_names:
            dialect = name[1:].partition(".")[0]
            if not re.fullmatch(r"[A-Za-z_][\w$]*", dialect):
                raise self.error(f"'{dialect}' is not a valid name for a dialect", name)
            if not self.source.allow_unregistered and DIALECTS.find(dialect) is None:
                hint = did_you_mean(dialect, DIALECTS.names()) or f"; pass {ALLOW_FLAG} to keep it as it is"
                raise self.error(f"{noun} '{name}' belongs to the unregistered dialect '{dialect}'{hint}", name)
            self._checked_names.add(name.value)
        return name + (body or "")

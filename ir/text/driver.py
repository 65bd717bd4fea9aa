"""Runs the LALR tables over a text, building values as it goes, with no tree between."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from operator import itemgetter
from typing import Any

from ir.support.diagnostics import DiagnosticError
from ir.support.location import FileLocation
from ir.text import tables
from ir.text.limits import MAX_NESTING
from ir.text.syntax_errors import describe_unexpected

_BRACKETS = {"(": 1, "[": 1, "{": 1, "<": 1, ")": -1, "]": -1, "}": -1, ">": -1}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_IN_BODY = re.compile(r'"(?:[^"\\\n]++|\\.)*"|->|[][(){}<>"]')
_BARE_EXPONENT = re.compile(r"[0-9][eE][+-]?[0-9]")

_ANGLES = r"\w++<(?:[^<>\n]{1,400}+|<[^<>\n]{0,400}+>){1,9}>"
_SHAPED = ("shaped_type", _ANGLES)
_REMEMBERED = {
    "tensor": _SHAPED,
    "memref": _SHAPED,
    "vector": _SHAPED,
    "{": ("dictionary", r"\{[^{}\n]{1,400}+\}"),
    "(": ("function_type", rf"\([^()\n]{{0,400}}+\) -> (?:\([^()\n]{{0,400}}+\)|{_ANGLES}|\w++(?![$.]))"),
}
"""By first token: a symbol whose text tends to repeat, and a quick guess at where that text ends.

A guess that equals a text parsed before is that symbol, whole, so its value is reused. Types and
dictionaries are most of a file.
"""
_REMEMBERED_SYMBOLS = {symbol for symbol, _ in _REMEMBERED.values()}


class Token:
    __slots__ = ("start", "text")

    def __init__(self, text: str, start: int) -> None:
        self.text = text
        self.start = start


Reduction = tuple[str, int, Callable[..., Any] | None, Callable[[list[Any]], Any], bool]


def _picker(parts: tuple[int, ...], as_sequence: bool) -> Callable[[list[Any]], Any]:
    """Takes a rule's parts from its values, which end with a None for the absent ones."""
    if not as_sequence or len(parts) > 1:
        return itemgetter(*parts or (-1,))
    return itemgetter(slice(parts[0], parts[0] + 1 or None) if parts else slice(0))


@cache
def _reductions(reader: type) -> list[Reduction]:
    reductions = []
    for symbol, length, name, parts in tables.load().rules:
        action = getattr(reader, f"on_{name}", None)
        reductions.append((symbol, length, action, _picker(parts, bool(action)), symbol in _REMEMBERED_SYMBOLS))
    return reductions


@cache
def _compiled(priority: int) -> dict[str, re.Pattern[str]]:
    return {name: re.compile(pattern) for name, pattern in tables.load().patterns[priority].items()}


@cache
def _contextual_terminals() -> list[list[tuple[str, re.Pattern[str]]]]:
    patterns = _compiled(tables.CONTEXTUAL).items()
    return [[entry for entry in patterns if entry[0] in row] for row in tables.load().rows]


@cache
def _guesses() -> dict[str, tuple[str, re.Pattern[str]]]:
    return {first: (symbol, re.compile(guess)) for first, (symbol, guess) in _REMEMBERED.items()}


class Driver:
    """A subclass has an `on_NAME` method for each of the grammar's rules that builds something."""

    def __init__(self, text: str, filename: str, first_line: int) -> None:
        self.text = text
        self.filename = filename
        self.start = self.end = 0
        """Where the text of the rule being reduced starts and ends."""
        self.depth = self.deepest = 0
        """Open brackets, within the innermost region."""
        self.remembered: dict[str, Any] = {}
        self.forgettable = -1
        """The value of a text that includes this offset is not remembered."""
        self._first_line = first_line
        self._line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self._words: dict[str, str] = {}

    def place(self, offset: int) -> FileLocation:
        index = bisect_right(self._line_starts, offset) - 1
        return FileLocation(self.filename, index + self._first_line, offset - self._line_starts[index] + 1)

    def error(self, message: str, at: Token | None = None) -> DiagnosticError:
        """An error at a token, or else at the start of the rule being reduced."""
        return DiagnosticError(message, self.place(self.start if at is None else at.start))

    def nest(self, depth: int, offset: int) -> None:
        if depth > MAX_NESTING:
            raise DiagnosticError(f"brackets are nested more than {MAX_NESTING} deep", self.place(offset))
        self.deepest = max(self.deepest, depth)

    def op_terminal(self, name: str) -> str | None:
        """The terminal of the op `name`, if it has a custom form."""
        raise NotImplementedError

    def unknown_op(self, name: str) -> str:
        """Why an op can't start with the word `name`."""
        raise NotImplementedError

    def read_familiar_statements(self, start: int) -> int:
        """Read any statements from `start` on that need no parsing, and give the offset where they end."""
        raise NotImplementedError

    def on_empty(self) -> list[Any]:
        return []

    def on_first(self, item: Any) -> list[Any]:
        return [item]

    def on_append(self, items: list[Any], item: Any) -> list[Any]:
        items.append(item)
        return items

    def parse(self, goal: str) -> Any:
        """The value of the whole text, as the start symbol `goal`. This loop is the parser's hot path."""
        rows, _, ends, literals, _, kept = tables.load()
        reader: type = type(self)
        reductions, contextual, guesses = _reductions(reader), _contextual_terminals(), _guesses()
        scan, text, remembered = tables.token_pattern().match, self.text, self.remembered
        state, last_state = ends[goal]
        states, starts, end = [state], [0], 0
        values: list[Any] = []
        while True:
            match: Any = scan(text, end)
            terminal = match.lastgroup
            start, stop = match.span(terminal)
            for candidate, pattern in contextual[state]:
                if match := pattern.match(text, start):
                    terminal, stop = candidate, match.end()
                    break
            word = text[start:stop]
            row = rows[state]
            if terminal == "mark":
                if word == "<" and "BODY" in row:
                    terminal, stop = "BODY", self._body_end(start)
                    word = text[start:stop]
                else:
                    terminal = literals[word]
            elif terminal == "WORD":
                terminal = literals.get(word) or self._words.get(word) or self._classify(word)
                if terminal not in row:
                    terminal = "WORD" if "WORD" in row else self.op_terminal(word)
            elif terminal == "end":
                terminal = tables.END

            while True:
                move = row.get(terminal)
                if move is None:
                    raise self._unexpected(states, Token(word, start), end)
                if move >= 0:
                    break
                symbol, length, action, pick, is_remembered = reductions[~move]
                if length:
                    parts = values[-length:]
                    parts.append(None)
                    first = starts[-length]
                    del values[-length:], states[-length:], starts[-length:]
                else:
                    parts, first = [None], start
                if action is None:
                    value = pick(parts)
                else:
                    self.start, self.end = first, end
                    value = action(self, *pick(parts))
                    if is_remembered and self.forgettable < first and end - first < 1000:
                        remembered[text[first:end]] = value
                state = rows[states[-1]][symbol]
                if state == last_state and terminal == tables.END:
                    return value
                states.append(state)
                values.append(value)
                starts.append(first)
                row = rows[state]

            if terminal == "RESULTS" and (end := self.read_familiar_statements(start)) > start:
                continue
            starts.append(start)
            if word in guesses:
                symbol, pattern = guesses[word]
                if symbol in row and (match := pattern.match(text, start)):
                    value = remembered.get(match[0])
                    if value is not None:
                        state, end = row[symbol], match.end()
                        states.append(state)
                        values.append(value)
                        continue
            state, end = move, stop
            states.append(state)
            if terminal in kept:
                values.append(Token(word, start))
            else:
                values.append(None)
                if word in _BRACKETS:
                    self.depth += _BRACKETS[word]
                    if self.depth > self.deepest:
                        self.nest(self.depth, start)

    def _classify(self, word: str) -> str:
        kinds = (name for name, pattern in _compiled(tables.WORD_LIKE).items() if pattern.fullmatch(word))
        self._words[word] = next(kinds, "WORD")
        return self._words[word]

    def _body_end(self, start: int) -> int:
        expected: list[str] = []
        for match in _IN_BODY.finditer(self.text, start):
            mark = match[0]
            if mark in _CLOSERS:
                expected.append(_CLOSERS[mark])
            elif mark == '"':
                raise DiagnosticError("this string has no closing quote", self.place(match.start()))
            elif len(mark) == 1:
                if (wanted := expected.pop()) != mark:
                    raise DiagnosticError(f"expected '{wanted}', but found '{mark}'", self.place(match.start()))
                if not expected:
                    return match.end()
        raise DiagnosticError("this '<' is never closed", self.place(start))

    def _unexpected(self, states: list[int], found: Token, previous_end: int) -> DiagnosticError:
        if _BARE_EXPONENT.match(self.text[max(found.start - 1, 0) : found.start + 3]):
            return DiagnosticError("a float needs a '.' before its exponent, as in 1.0e3", self.place(found.start))
        message, is_missing_part = describe_unexpected(states, found.text, self.unknown_op)
        # Like MLIR, blame the line that stops short rather than the one that follows it.
        stops_short = is_missing_part and "\n" in self.text[previous_end : found.start]
        return DiagnosticError(message, self.place(previous_end if stops_short else found.start))

"""Where a text's braces don't add up, its indentation tells which one lacks a partner.

The parser would notice only at the end of the file, having put all that follows in the wrong region.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ir.text.recovery.words import terminal


class BraceFault(NamedTuple):
    message: str
    line: int
    column: int
    """Both count from 0."""


class _Brace(NamedTuple):
    line: int
    column: int
    indent: int
    """Of its line."""


def balance(text: str) -> tuple[str, list[BraceFault]]:
    """The text with braces added at the ends of lines, or blanked, so that every word keeps its line and column."""

    def blank(match: re.Match[str]) -> str:
        return "" if match[0].startswith("/") else "_" * len(match[0])

    code = re.sub(f"//.*|{terminal('STRING')}", blank, text)
    unclosed = code.count("{") - code.count("}")
    if not unclosed:
        return text, []
    repair = _Repair(text, code)
    repair.match_braces(unclosed)
    return "\n".join(repair.lines), repair.faults


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class _Repair:
    def __init__(self, text: str, code: str) -> None:
        """`code` is the text without its comments, and with no brace in a string."""
        self.lines = text.split("\n")
        self.faults: list[BraceFault] = []
        self._code = [line.rstrip() for line in code.split("\n")]

    def match_braces(self, unclosed: int) -> None:
        """`unclosed` is how many more braces open than close."""
        opened: list[_Brace] = []
        for number, line in enumerate(list(self._code)):
            for match in re.finditer("[{}]", line):
                brace = _Brace(number, match.start(), _indent(line))
                if match[0] == "{":
                    opened.append(self._at_head(brace))
                    continue
                if unclosed < 0 and not (opened and self._may_close(opened[-1], brace)):
                    self._open(brace)
                    unclosed += 1
                    continue
                if unclosed > 0 and brace.column == brace.indent and any(b.indent == brace.indent for b in opened):
                    while unclosed and opened[-1].indent != brace.indent:
                        self._close(opened.pop())
                        unclosed -= 1
                del opened[-1:]
        for brace in reversed(opened):
            self._close(brace)

    def _at_head(self, opening: _Brace) -> _Brace:
        """A head of several lines may end further in than its body stands. Its first line's indent counts."""
        below = (self._code[number] for number in range(opening.line + 1, len(self._code)))
        body = next((line for line in below if line), "}")
        if not self._ends_line(opening) or body.lstrip()[0] in "}^" or _indent(body) >= opening.indent:
            return opening
        above = (self._code[number] for number in range(opening.line, -1, -1))
        indents = (_indent(line) for line in above if line and _indent(line) < _indent(body))
        return opening._replace(indent=next(indents, opening.indent))

    def _ends_line(self, brace: _Brace) -> bool:
        return brace.column == len(self._code[brace.line]) - 1

    def _may_close(self, opening: _Brace, closing: _Brace) -> bool:
        if closing.column == closing.indent:
            return closing.indent <= opening.indent
        return closing.line == opening.line or not self._ends_line(opening)

    def _is_inside(self, number: int, brace: _Brace) -> bool:
        """Whether a line belongs between the brace and its partner. Labels stand as far out as the braces do."""
        line = self._code[number]
        return not line or _indent(line) > brace.indent or line.startswith("^", brace.indent)

    def _close(self, opening: _Brace) -> None:
        self.faults.append(BraceFault("this '{' is never closed", opening.line, opening.column))
        if not self._ends_line(opening):
            self._blank(opening)
            return
        last = opening.line
        while last + 1 < len(self._code) and self._is_inside(last + 1, opening):
            last += 1
        self._append(last, " }")

    def _open(self, closing: _Brace) -> None:
        head = closing.line - 1
        while head >= 0 and self._is_inside(head, closing):
            head -= 1
        if closing.column == closing.indent and head >= 0 and any(self._code[head + 1 : closing.line]):
            self.faults.append(BraceFault("expected '{' before the lines that follow", head, len(self._code[head])))
            self._append(head, " {")
        else:
            self.faults.append(BraceFault("this '}' closes nothing", closing.line, closing.column))
            self._blank(closing)

    def _append(self, number: int, mark: str) -> None:
        self.lines[number] = self.lines[number][: len(self._code[number])] + mark
        self._code[number] += mark

    def _blank(self, brace: _Brace) -> None:
        line = self.lines[brace.line]
        self.lines[brace.line] = f"{line[: brace.column]} {line[brace.column + 1 :]}"

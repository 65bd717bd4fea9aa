"""The LALR tables that Lark builds from the grammar.

Importing Lark takes as long as a whole run on a small file, so the tables are cached as plain data.
"""

from __future__ import annotations

import contextlib
import marshal
import re
import sys
import zlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import ir
from ir.support.cache import path_for
from ir.support.errors import Error
from ir.support.files import write_atomically

if TYPE_CHECKING:
    import lark

STARTS = ("file", "type", "attribute")
END = "$END"

ORDINARY, WORD_LIKE, CONTEXTUAL = range(3)
"""What a terminal's priority in the grammar means."""

_LAYOUT = 1
"""Changes with the fields of `Tables`."""


class Tables(NamedTuple):
    rows: list[dict[str, int]]
    """For each state, by symbol: the next state, or the complement of the rule to reduce."""
    rules: list[tuple[str, int, str, tuple[int, ...]]]
    """Each rule's symbol, length and name, and the positions of its parts; -1 is an absent one."""
    starts: dict[str, tuple[int, int]]
    """The first and the last state, for each start symbol."""
    literals: dict[str, str]
    """The terminal of each keyword and punctuation mark."""
    patterns: list[dict[str, str]]
    """The regular expressions of the other terminals, by priority."""
    kept: set[str]
    """The terminals whose text a rule receives."""


def grammar_text() -> str:
    files = (Path(folder, "grammar", "mlir.lark") for folder in ir.__path__)
    return next(file for file in files if file.is_file()).read_text("utf-8")


def _parts(rule: lark.grammar.Rule) -> tuple[int, ...]:
    symbols = enumerate(rule.expansion)
    parts = []
    for is_absent in rule.options.empty_indices or [False] * len(rule.expansion):
        position, symbol = (-1, None) if is_absent else next(symbols)
        if not getattr(symbol, "filter_out", False):
            parts.append(position)
    return tuple(parts)


def build(grammar: str) -> Tables:
    import lark
    from lark.parsers.lalr_analysis import Shift

    parser = lark.Lark(grammar, parser="lalr", lexer="basic", start=list(STARTS))
    table = parser.parse_interactive("", STARTS[0]).parser_state.parse_conf.parse_table
    numbers = {rule: number for number, rule in enumerate(parser.rules)}

    def name(symbol: Any) -> str:
        return sys.intern(str(symbol))

    rows = [
        {name(symbol): to if action is Shift else ~numbers[to] for symbol, (action, to) in row.items()}
        for _, row in sorted(table.states.items())
    ]
    rules = [
        (name(rule.origin.name), len(rule.expansion), name(rule.alias or rule.origin.name), _parts(rule))
        for rule in parser.rules
    ]
    literals: dict[str, str] = {}
    patterns: list[dict[str, str]] = [{}, {}, {}]
    for terminal in parser.terminals:
        if terminal.pattern.type == "str":
            literals[terminal.pattern.value] = name(terminal.name)
        else:
            patterns[terminal.priority][name(terminal.name)] = terminal.pattern.to_regexp()
    kept = {name(rule.expansion[at].name) for rule in parser.rules for at in _parts(rule) if at >= 0}
    starts = {start: (table.start_states[start], table.end_states[start]) for start in STARTS}
    return Tables(rows, rules, starts, literals, patterns, kept)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


@cache
def load() -> Tables:
    grammar = grammar_text()
    key = _checksum(f"{_LAYOUT} {sys.implementation.cache_tag} {grammar}".encode()).hex()
    path = path_for("grammar", f"{key}.tables")
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if len(stored) > 4 and stored[:4] == _checksum(stored[4:]):
            return Tables(*marshal.loads(stored[4:]))
    tables = build(grammar)
    data = marshal.dumps(tuple(tables))
    # Without a cache the parser is only slower to start.
    with contextlib.suppress(OSError, Error):
        write_atomically(path, _checksum(data) + data)
    return tables


@cache
def token_pattern() -> re.Pattern[str]:
    """Skips blanks and matches one token, in a group named for its terminal or else `mark`."""
    tables = load()
    patterns = dict(tables.patterns[ORDINARY])
    blank = patterns.pop("BLANK")
    marks = sorted((text for text in tables.literals if not text.isidentifier()), key=len, reverse=True)
    groups = {"mark": "|".join(map(re.escape, marks)), **patterns, "end": r"\Z", "stray": r"(?s:.)"}
    return re.compile(f"(?>(?:{blank})?)(?:{'|'.join(f'(?P<{name}>{body})' for name, body in groups.items())})")

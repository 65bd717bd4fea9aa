"""Says what the parser expected in the user's terms, never in the grammar's."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable

from ir.core.types import FLOAT_WIDTHS
from ir.support.errors import did_you_mean
from ir.text import tables

_DESCRIPTIONS = {
    "VALUE": "a value such as %0",
    "WORD": "a name",
    "STRING": "a string",
    "SYMBOL": "a symbol such as @main",
    "BLOCK": "a block such as ^bb0",
    "HASH_NAME": "an alias such as #name",
    "BANG_NAME": "an alias such as !name",
    "INTEGER": "an integer",
    "FLOAT": "a float",
    "BOOLEAN": "true or false",
    "AFFINE_OPERATOR": "'floordiv', 'ceildiv', 'mod'",
    "SCALAR_TYPE": "a type",
    "DIMENSIONS": "dimensions such as 4x8x",
    "ELEMENTS": "elements such as [1, 2]",
    "BODY": "'<'",
    tables.END: "the end of the input",
}
_SCALAR_TYPES = (*FLOAT_WIDTHS, "i1", "i8", "i16", "i32", "i64", "index")
_OTHER_SPELLINGS = {"float": "f32", "double": "f64", "half": "f16", "int": "i32", "bool": "i1"}
_BESIDE_AN_OP = {"RESULTS", "STRING", "ATTRIBUTE_ALIAS", "TYPE_ALIAS", "BLOCK", tables.END}


def _can_take(states: list[int], terminal: str) -> bool:
    """A row also lists terminals that fail after some reductions, since LALR merges states."""
    grammar = tables.load()
    stack = list(states)
    while (move := grammar.rows[stack[-1]].get(terminal)) is not None and move < 0:
        symbol, length, _, _ = grammar.rules[~move]
        del stack[len(stack) - length :]
        stack.append(grammar.rows[stack[-1]][symbol])
        if terminal == tables.END and any(stack[-1] == last for _, last in grammar.starts.values()):
            return True
    return move is not None


def _terminals(state: int) -> set[str]:
    return {symbol for symbol in tables.load().rows[state] if symbol.isupper()}


def _phrases(expected: set[str]) -> list[str]:
    grammar = tables.load()
    spellings = {terminal: f"'{text}'" for text, terminal in grammar.literals.items()} | _DESCRIPTIONS
    phrases = []
    if "FUNCTIONAL_OP" in expected:
        phrases.append("an operation")
        rest = expected - _BESIDE_AN_OP - {grammar.literals["{-#"], grammar.literals["loc"]}
        expected = {terminal for terminal in rest if not terminal.endswith("_OP")}
    for start, phrase in (("attribute", "an attribute"), ("type", "a type")):
        first = _terminals(grammar.starts[start][0])
        if first <= expected or (start == "type" and "SCALAR_TYPE" in expected):
            phrases.append(phrase)
            expected = expected - first
    return phrases + sorted({spellings[terminal] for terminal in expected})


def _describe_found(found: str) -> str:
    if not found:
        return _DESCRIPTIONS[tables.END]
    if found == '"':
        return "a string with no closing quote"
    if len(found) == 1 and not " " <= found <= "~":
        return f"the character U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
    shown = found.partition("\n")[0][:40]
    return f"'{shown}'" if shown == found else f"'{shown}...'"


def _suggestion(word: str, expected: set[str]) -> str:
    keywords = [text for text, terminal in tables.load().literals.items() if terminal in expected]
    if "SCALAR_TYPE" in expected:
        if word in _OTHER_SPELLINGS:
            return f"; did you mean '{_OTHER_SPELLINGS[word]}'?"
        keywords += _SCALAR_TYPES
    return did_you_mean(word[:100], keywords + ["true", "false"] * ("BOOLEAN" in expected))


def describe_unexpected(states: list[int], found: str, unknown_op: Callable[[str], str]) -> tuple[str, bool]:
    """The message, and whether the fault is that something is missing before `found`."""
    expected = {terminal for terminal in _terminals(states[-1]) if _can_take(states, terminal)}
    is_word = re.fullmatch(tables.load().patterns[tables.ORDINARY]["WORD"], found) is not None
    wants_op = "FUNCTIONAL_OP" in expected
    suggestion = _suggestion(found, expected) if is_word else ""
    if is_word and wants_op and ("." in found or not suggestion):
        return unknown_op(found), False
    *others, last = _phrases(expected)
    listing = f"{', '.join(others)} or {last}" if others else last
    message = f"expected {listing}, but found {_describe_found(found)}{suggestion}"
    return message, not found or not (wants_op or suggestion or found == '"' or not found.isascii())

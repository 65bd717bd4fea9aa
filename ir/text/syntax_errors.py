"""Says what the parser expected in the user's terms, never in the grammar's."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

from lark import Lark, TextSlice, UnexpectedInput, UnexpectedToken

from ir.core.types import FLOAT_WIDTHS
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import did_you_mean
from ir.text import op_names
from ir.text.read_text import TextReader

_END = "$END"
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
    "FLAT_TYPE": "a type",
    "DIMENSIONS": "dimensions such as 4x8x",
    "ELEMENTS": "elements such as [1, 2]",
    "RELATION": "'<', '=', '>'",
    "OPERANDS": "'('",
    "FLAT_BODY": "'<'",
    "BODY_START": "'<'",
    _END: "the end of the input",
}
_SCALAR_TYPES = (*FLOAT_WIDTHS, "i1", "i8", "i16", "i32", "i64", "index")
_OTHER_SPELLINGS = {"float": "f32", "double": "f64", "half": "f16", "int": "i32", "bool": "i1"}
_BESIDE_AN_OP = {"RESULTS", "STRING", "ATTRIBUTE_ALIAS", "TYPE_ALIAS", "BLOCK", "_METADATA_START", "LOC", _END}
_BARE_EXPONENT = re.compile(r"[0-9][eE][+-]?[0-9]")


def _accepted(state: Any) -> set[str]:
    """The terminals that Lark's interactive parser could take next."""
    return set(state.accepts())


def _spellings(parser: Lark) -> dict[str, str]:
    """Of each keyword and punctuation mark, by its terminal."""
    written = {terminal.name: terminal.pattern.raw or "" for terminal in parser.terminals}
    return {name: raw[1:-1] for name, raw in written.items() if raw.startswith('"')}


def phrases(parser: Lark, expected: set[str]) -> list[str]:
    words = {name: f"'{text}'" for name, text in _spellings(parser).items()} | _DESCRIPTIONS
    found = []
    if "FUNCTIONAL_OP" in expected:
        found.append("an operation")
        expected = {name for name in expected - _BESIDE_AN_OP if not name.endswith("_OP")}
    for start, phrase in (("attribute", "an attribute"), ("type", "a type")):
        first = _accepted(parser.parse_interactive("", start))
        if first <= expected or (start == "type" and "FLAT_TYPE" in expected):
            found.append(phrase)
            expected = expected - first
    return found + sorted({words[name] for name in expected})


def _word_at(parser: Lark, text: str, offset: int) -> str:
    """The token that a person sees there. Lark may have taken it for the start of something longer."""
    patterns = [terminal.pattern.to_regexp() for terminal in parser.terminals if terminal.priority <= 0]
    patterns.append("->")
    matches = [re.compile(pattern).match(text, offset) for pattern in patterns]
    return max((match[0] for match in matches if match), key=len, default=text[offset : offset + 1])


def _describe_found(found: str) -> str:
    if not found:
        return _DESCRIPTIONS[_END]
    if found == '"':
        return "a string with no closing quote"
    if found == "\x1b":
        return "the character U+001B, which starts a terminal's colour code"
    if len(found) == 1 and not " " <= found <= "~":
        return f"the character U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
    shown = found.partition("\n")[0][:40]
    return f"'{shown}'" if shown == found else f"'{shown}...'"


def _suggestion(parser: Lark, word: str, expected: set[str]) -> str:
    keywords = [text for terminal, text in _spellings(parser).items() if terminal in expected]
    if "FLAT_TYPE" in expected:
        if word in _OTHER_SPELLINGS:
            return f"; did you mean '{_OTHER_SPELLINGS[word]}'?"
        keywords += _SCALAR_TYPES
    return did_you_mean(word[:100], keywords + ["true", "false"] * ("BOOLEAN" in expected))


def syntax_error(parser: Lark, reader: TextReader, failure: UnexpectedInput) -> DiagnosticError:
    text = reader.source.text
    at_end = isinstance(failure, UnexpectedToken) and failure.token.type == _END
    offset = len(text) if at_end else failure.pos_in_stream or 0
    offset += text.startswith(" ", offset)
    place, found = reader.place_at(offset), _word_at(parser, text, offset)
    if reader.open_in_body:
        return reader.error("this '<' is never closed", reader.open_in_body[0])
    if _BARE_EXPONENT.match(text[max(offset - 1, 0) : offset + 3]):
        return DiagnosticError("a float needs a '.' before its exponent, as in 1.0e3", place)

    expected = _accepted(failure.interactive_parser)
    if found == "(" and "OPERANDS" in expected:
        # The lexer takes a list of operands whole or not at all. The parser can say where it goes wrong.
        try:
            parser.parse(TextSlice(text, offset, len(text)), "value_group")
        except UnexpectedInput as inner:
            return syntax_error(parser, reader, inner)
    is_word = re.fullmatch(parser.get_terminal("WORD").pattern.to_regexp(), found) is not None
    wants_op = "FUNCTIONAL_OP" in expected
    suggestion = _suggestion(parser, found, expected) if is_word else ""
    if is_word and wants_op and ("." in found or not suggestion):
        return DiagnosticError(op_names.custom_fault(found), place)
    # Like MLIR, blame the line that stops short rather than the one that follows it.
    is_missing_part = at_end or not (wants_op or suggestion or found == '"' or not found.isascii())
    if is_missing_part and reader.line_break and reader.line_break.stop == offset:
        place = reader.place_at(len(text[: reader.line_break.start].rstrip(" ")))
    *others, last = phrases(parser, expected)
    listing = f"{', '.join(others)} or {last}" if others else last
    return DiagnosticError(f"expected {listing}, but found {_describe_found(found)}{suggestion}", place)

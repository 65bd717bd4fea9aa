"""The names of ops: completing them, and their documentation. Both need only the line that the cursor is on."""

from __future__ import annotations

import re

from lsprotocol import types

from ir.core.dialect import DIALECTS
from ir.core.operation import Op
from ir.text.op_names import SHORT_NAMES
from ir.text.recovery.words import Word, line_end, line_start, terminal
from ir.text.reference import describe_op, doc

from .positions import Lines

_NAME = re.compile(r"[\w$.]*")
_LONGEST_LEAD = 2000


def markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)


def documentation(lines: Lines, word: Word) -> str | None:
    """If the word names an op, and is no attribute's key or value."""
    following = lines.text[word.end : line_end(lines.text, word.end)].lstrip()
    is_op = following.startswith("(") if word.kind == "STRING" else not following.startswith("=")
    kind = word.op if is_op else None
    return "\n".join([f"### `{kind.name}`", "", *describe_op(kind)]) if kind else None


def _typed_name(line: str) -> re.Match[str] | None:
    """The quote and the name that `line` ends in, if an op may start there."""
    lead = rf"(?:^\s*|\{{\s+|^\s*{terminal('BLOCK')}(?:\(.*\))?\s*:\s*)"
    code = re.sub(terminal("STRING"), '""', line[-_LONGEST_LEAD:])
    if "//" in code:
        return None
    return re.search(rf'{lead}(?:{terminal("RESULTS")}\s*)?(?P<quote>"?)(?P<name>[\w$.]*)$', code)


def completions(lines: Lines, position: types.Position) -> types.CompletionList:
    text, offset = lines.text, lines.offset(position)
    typed = _typed_name(text[line_start(text, offset) : offset])
    if typed is None:
        return types.CompletionList(is_incomplete=False, items=[])
    dialect, dot, _ = typed["name"].partition(".")
    is_narrowed = bool(dot) and dialect in DIALECTS.names()
    dialects = [dialect] if is_narrowed else DIALECTS.names()
    kinds = {name: kind for each in dialects for name, kind in DIALECTS.get(each).ops.items()}
    if not dot and not typed["quote"]:
        kinds |= {short: kinds[name] for short, name in SHORT_NAMES.items()}
    rest = _NAME.match(text, offset)
    replaced = lines.range(offset - len(typed["name"]), rest.end() if rest else offset)

    def item(name: str, kind: type[Op]) -> types.CompletionItem:
        needs_quotes = kind.syntax is None and not typed["quote"]
        edit = types.TextEdit(replaced, f'"{name}"' if needs_quotes else name)
        return types.CompletionItem(
            name, kind=types.CompletionItemKind.Function, documentation=markdown(doc(kind)), text_edit=edit
        )

    return types.CompletionList(is_incomplete=is_narrowed, items=[item(*each) for each in sorted(kinds.items())])

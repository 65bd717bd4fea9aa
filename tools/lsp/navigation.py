"""What the word at a position means: its definition, its uses, and the text to show for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lsprotocol import types

from ir.core.facts import Trait
from ir.text.recovery.names import Definition, Scope
from ir.text.recovery.words import Word, line_end, words_of_line

from .parts import Part
from .positions import Lines

_SHOWN_CHARACTERS = 1000


def word_at(lines: Lines, position: types.Position) -> Word | None:
    """Under the cursor, or else ending at it."""
    offset = lines.offset(position)
    near = [word for word in words_of_line(lines.text, offset) if word.start <= offset <= word.end]
    return next((word for word in reversed(near) if word.kind != "OTHER"), None)


class Mention(NamedTuple):
    """A name where it is used or defined."""

    part: Part
    word: Word
    definition: Definition

    def range_of(self, word: Word) -> types.Range:
        return self.part.lines.range(word.start, word.end)

    def references(self, with_definition: bool) -> list[types.Range]:
        """From a use of `%x#1`, only those of that result."""
        uses = self.part.names.uses_of(self.definition)
        is_definition = self.word == self.definition.word
        wanted = [use for use in uses if is_definition or use.kind != "VALUE" or use.number == self.word.number]
        found = sorted([self.definition.word] * with_definition + wanted, key=lambda word: word.start)
        return list(map(self.range_of, found))

    def description(self) -> str:
        """As Markdown."""
        code = "\n".join(self._declarations())
        return f"```mlir\n{code[:_SHOWN_CHARACTERS]}{'...' * (len(code) > _SHOWN_CHARACTERS)}\n```"

    def _declarations(self) -> Iterator[str]:
        word, meanings = self.word, self.definition.meanings
        if word.kind == "VALUE" and word == self.definition.word and len(meanings) > 1:
            yield from (f"{word.name}#{number} : {type}" for number, type in meanings.items())
        elif word.kind == "VALUE":
            type = meanings.get(word.number)
            yield f"{word.text} : {type}" if type else f"{word.text}  // its type is not known, because of an error"
        elif meanings:
            yield f"{word.text} = {meanings['0']}"
        else:
            yield _head(self.part, self.definition)


def _head(part: Part, definition: Definition) -> str:
    """The line that defines a symbol or a block."""
    text, start = part.lines.text, definition.item.start
    ends = [line_end(text, start), *(region.start for region in definition.item.regions)]
    return text[start : min(ends)].rstrip("( ")


def mention_at(parts: Sequence[Part], position: types.Position) -> Mention | None:
    part = next((part for part in reversed(parts) if part.lines.first <= position.line), None)
    if part and (word := word_at(part.lines, position)) and (definition := part.names.definition_of(word)):
        return Mention(part, word, definition)
    return None


def outline(part: Part, scope: Scope) -> list[types.DocumentSymbol]:
    """The symbols in a scope, each with those inside it."""
    symbols = []
    inside_symbols: set[Scope] = set()
    for name, definition in scope.definitions.items():
        if name.startswith("@"):
            word, item = definition.word, definition.item
            end = max([line_end(part.lines.text, word.start), *(region.end for region in item.regions)])
            ranges = part.lines.range(item.start, end), part.lines.range(word.start, word.end)
            children = [child for region in item.regions for child in outline(part, region)]
            symbols.append(types.DocumentSymbol(name, _symbol_kind(definition), *ranges, children=children))
            inside_symbols.update(item.regions)
    symbols += [symbol for child in scope.children if child not in inside_symbols for symbol in outline(part, child)]
    return sorted(symbols, key=lambda symbol: symbol.range.start.line)


def flattened(
    symbols: Sequence[types.DocumentSymbol], uri: str, container: str | None = None
) -> Iterator[types.SymbolInformation]:
    """An outline for an editor that takes no tree."""
    for symbol in symbols:
        yield types.SymbolInformation(
            types.Location(uri, symbol.range), symbol.name, symbol.kind, container_name=container
        )
        yield from flattened(symbol.children or (), uri, symbol.name)


def _symbol_kind(definition: Definition) -> types.SymbolKind:
    kind = definition.item.kind
    if definition.item.has(Trait.SYMBOL_TABLE):
        return types.SymbolKind.Module
    return types.SymbolKind.Variable if kind is not None and not kind.region_fields else types.SymbolKind.Function

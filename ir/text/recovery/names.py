"""Where a text defines its values, blocks, symbols and aliases, and what a name means at a given place.

Only definitions are recorded. Uses are found in the text when they are asked for, so those in a broken op count too.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from ir.core.attributes import Attribute
from ir.core.facts import Trait
from ir.core.operation import Op
from ir.core.types import Type
from ir.text.recovery.words import Word, line_end, words_of_line

_REFERRING = ("VALUE", "SYMBOL", "BLOCK", "HASH_NAME", "BANG_NAME")


@dataclass(slots=True, eq=False)
class Item:
    """An op, a label or an alias, as it is written."""

    start: int
    kind: type[Op] | None = None
    """Found only for an op that has a region or a symbol."""
    regions: tuple[Scope, ...] = ()
    is_done: bool = False
    is_broken: bool = False
    is_excused: bool = False
    """It uses something that is broken, so what seems wrong with it may not be."""

    def has(self, trait: Trait) -> bool:
        return self.kind is not None and trait in self.kind.traits


@dataclass(slots=True, eq=False)
class Definition:
    word: Word
    item: Item
    meanings: dict[str, Type | Attribute]
    """By number, the types of a name's values, or what an alias stands for. Of a broken op, what is known."""
    is_guess: bool = False
    """It is in an item that could not be read."""


@dataclass(slots=True, eq=False)
class Scope:
    """A region, or the whole text."""

    start: int
    end: int
    parent: Scope | None = None
    owner: Item | None = None
    hides_values: bool = False
    children: list[Scope] = field(default_factory=list)
    definitions: dict[str, Definition] = field(default_factory=dict)

    @property
    def is_symbol_table(self) -> bool:
        return self.owner is None or self.owner.has(Trait.SYMBOL_TABLE)

    def find(self, name: str) -> Definition | None:
        found = self.definitions.get(name)
        is_limit = {"%": self.hides_values, "@": self.is_symbol_table, "^": True}.get(name[0], False)
        return found if found or is_limit or self.parent is None else self.parent.find(name)

    def innermost(self, offset: int) -> Scope:
        after = bisect_right(self.children, offset, key=lambda child: child.start)
        return self.children[after - 1].innermost(offset) if after and offset < self.children[after - 1].end else self

    def opened_by_head_at(self, offset: int) -> Scope | None:
        """The first region of the op that has `offset` ahead of that region."""
        after = bisect_right(self.children, offset, key=lambda child: child.start)
        following = self.children[after] if after < len(self.children) else None
        return following if following and following.owner and following.owner.start <= offset else None


class Names:
    def __init__(self, text: str) -> None:
        self.text = text
        self.root = Scope(0, len(text) + 1)
        self._by_offset: dict[int, Definition] = {}

    def define(self, scope: Scope, name: str, definition: Definition) -> None:
        """Uses refer to the first definition of a name, unless that was a guess."""
        self._by_offset[definition.word.start] = definition
        if scope.definitions.setdefault(name, definition).is_guess and not definition.is_guess:
            scope.definitions[name] = definition

    def definition_of(self, word: Word) -> Definition | None:
        if found := self._by_offset.get(word.start):
            return found
        if word.kind not in _REFERRING:
            return None
        scope = self.root.innermost(word.start)
        return self._symbol(word, scope) if word.kind == "SYMBOL" else scope.find(word.name)

    def _symbol(self, word: Word, scope: Scope) -> Definition | None:
        before = list(takewhile(lambda other: other.start < word.start, words_of_line(self.text, word.start)))
        if len(before) > 1 and before[-1].text == "::":
            table = self.definition_of(before[-2])
            return table.item.regions[0].definitions.get(word.name) if table and table.item.regions else None
        # A module's own attributes name the symbols inside it.
        inner = scope.opened_by_head_at(word.start)
        return (inner if inner and inner.is_symbol_table else scope).find(word.name)

    def uses_of(self, definition: Definition) -> Iterator[Word]:
        name = definition.word.name
        mention = re.compile(re.escape(name) + r"(?!\w)" + '|@"' * name.startswith("@"))
        offset = 0
        while match := mention.search(self.text, offset):
            for word in words_of_line(self.text, match.start()):
                if word.name == name and word != definition.word and self.definition_of(word) is definition:
                    yield word
            offset = line_end(self.text, match.start())

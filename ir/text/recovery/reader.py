"""A reader that notes a fault in a name and goes on, and that records where each name is defined."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise, takewhile
from typing import Any

from lark import Token

from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Region, UnregisteredOp, Value
from ir.core.types import Type
from ir.support.diagnostics import Diagnostic, DiagnosticError
from ir.support.location import FileLocation, Location
from ir.text.limits import MAX_NESTING
from ir.text.read_operations import UNTYPED, BlockArgument, OperationReader
from ir.text.read_text import TextInput
from ir.text.recovery.names import Definition, Item, Names, Scope
from ir.text.recovery.words import Word, line_starts, words

_GUESSED: Sequence[Value] = ()
"""The values of a name whose definition is broken."""


class BrokenOp(UnregisteredOp):
    """Stands where something could not be read."""

    name = "<broken>"


class RecoveringReader(OperationReader):
    """A callback that opens or closes a region never fails half way, so the scopes stay in step with Lark's stack."""

    def __init__(self, source: TextInput) -> None:
        super().__init__(source)
        self.faults: list[Diagnostic] = []
        self.names = Names(source.text)
        self.scope = self.names.root
        self.item = Item(0, is_done=True)
        self.broken_symbols: set[str] = set()
        self._outer_references: list[dict[str, Any] | None] = []
        self._locations: list[Location] = []

    def finish_module(self) -> ModuleOp:
        self._report_undefined_blocks()
        self._report_undeclared_values()
        self.item = Item(len(self.source.text))
        for location in self._locations:
            try:
                self.resolved(location)
            except DiagnosticError as failure:
                self._report(failure)
            self.item.is_excused = False
        return self.finish(implicit_module=True)[0]

    def place_at(self, offset: int) -> FileLocation:
        """By a table, since a text may have a fault on every line."""
        line = bisect_right(self._line_starts, offset) - 1
        return FileLocation(self.source.filename, self.source.first_line + line, offset - self._line_starts[line] + 1)

    @cached_property
    def _line_starts(self) -> list[int]:
        return line_starts(self.source.text)

    def _report(self, failure: DiagnosticError) -> None:
        if not self.item.is_excused:
            self.faults.append(failure.diagnostic)

    def _mark_block_broken(self) -> None:
        super().on_statement(None, None, BrokenOp(), None)

    def _record(self, word: Word, meanings: dict[str, Any], is_guess: bool = False) -> None:
        scope = self.names.root if word.kind in ("HASH_NAME", "BANG_NAME") else self.scope
        self.names.define(scope, word.name, Definition(word, self.item, meanings, is_guess))

    # Values.

    def use(self, token: Token, type: Type | None = None) -> Value:
        """After a fault, a value of no block stands in."""
        name, _, number = token.value.partition("#")
        if self._values.get(name) is not _GUESSED:
            try:
                return super().use(token, type)
            except DiagnosticError as failure:
                self._report(self._with_definition(failure, name, "defined here"))
        elif type is not None and (definition := self.scope.find(name)):
            definition.meanings.setdefault(number or "0", type)
        self.item.is_excused |= type is None
        return Value(type or UNTYPED, Block(), 0)

    def _with_definition(self, failure: DiagnosticError, name: str, note: str) -> DiagnosticError:
        definition = self.scope.find(name)
        return failure.with_note(note, self.place_at(definition.word.start)) if definition else failure

    def _define(self, name: str, at: Token, group: Sequence[Value]) -> None:
        if self._values.get(name) is not _GUESSED:
            is_taken = name in self._values
            try:
                super()._define(name, at, group)
            except DiagnosticError as failure:
                self._report(self._with_definition(failure, name, "previously defined here") if is_taken else failure)
                self._mark_block_broken()
                self._values[name] = _GUESSED
        self._record(Word("VALUE", name, at.start_pos or 0), {str(n): value.type for n, value in enumerate(group)})

    def _report_undeclared_values(self) -> None:
        self.faults += [failure.diagnostic for failure in self._undeclared_values()]
        self._forward_references = {}

    # Ops. Each keeps its place in the text for its location, whatever its `loc(...)` says.

    def on_statement(self, earlier: None, results: Token | None, op: Op, location: Location | None) -> None:
        if location is not None:
            self._locations.append(location)
        try:
            super().on_statement(earlier, results, op, None)
        except DiagnosticError as failure:
            self._report(failure)
            self._mark_block_broken()
            self._guess_values(self._written_results(self.item))
        if "sym_name" in op.attributes or "sym_name" in str(getattr(op, "properties", None)):
            self._record_symbol(self._words_outside_regions(), is_guess=False)
        self.item.is_done = True

    def _written_results(self, item: Item) -> list[Word]:
        def binds(word: Word) -> bool:
            return word.kind == "VALUE" or word.text in ",:" or word.text.isdigit()

        return list(takewhile(binds, words(self.source.text, item.start)))

    def identify_item(self) -> None:
        names = (word for word in words(self.source.text, self.item.start) if word.kind in ("WORD", "STRING"))
        self.item.kind = next((word.op for word in names), None)

    def _words_outside_regions(self, end: int | None = None) -> Iterator[Word]:
        edges = [self.item.start, *(edge for region in self.item.regions for edge in (region.start, region.end))]
        ends: list[int | None] = [*edges[1::2], end]
        return chain.from_iterable(words(self.source.text, *span) for span in zip(edges[::2], ends, strict=True))

    def _record_symbol(self, written: Iterator[Word], is_guess: bool) -> None:
        """A custom form has the name ahead of any bracket. Otherwise it is the string of `sym_name`."""
        is_bracketed, last_two = False, ("", "")
        for word in written:
            if last_two == ("sym_name", "=") if word.kind == "STRING" else word.kind == "SYMBOL" and not is_bracketed:
                self.identify_item()
                self._record(word, {}, is_guess)
                if is_guess:
                    self.broken_symbols.add(word.name[1:])
                return
            is_bracketed, last_two = is_bracketed or word.text in "({", (last_two[1], word.text)

    # Regions and blocks.

    @property
    def can_nest(self) -> bool:
        return len(self._scopes) <= MAX_NESTING

    def on_region_start(self, brace: Token) -> None:
        if not self.can_nest:
            return super().on_region_start(brace)
        self.identify_item()
        is_isolated = self.next_is_isolated or self.item.has(Trait.ISOLATED)
        outer, start = self.scope, brace.start_pos or 0
        self.scope = Scope(start, len(self.source.text), outer, self.item, self.next_is_isolated)
        outer.children.append(self.scope)
        self.item.regions += (self.scope,)
        # A later function must not supply a name that this one lacks.
        self._outer_references.append(self._forward_references if is_isolated else None)
        if is_isolated:
            self._forward_references = {}
        super().on_region_start(brace)
        self.item = Item(start, is_done=True)

    def on_region(self, start: None, blocks: None) -> Region:
        self._report_undefined_blocks()
        assert self.scope.owner and self.scope.parent
        self.item, self.scope = self.scope.owner, self.scope.parent
        if (outer := self._outer_references.pop()) is not None:
            # A broken head may have been about to name them.
            if not self.item.is_broken:
                self._report_undeclared_values()
            self._forward_references = outer
        return super().on_region(start, blocks)

    def _report_undefined_blocks(self) -> None:
        undefined = self._scopes[-1].undefined_blocks
        if undefined:
            missing = (token for name, token in undefined.items() if name not in self.scope.definitions)
            self.faults += [self._undefined_block(token).diagnostic for token in missing]
            self._mark_block_broken()
            undefined.clear()

    def _start_block(self, block: Block, arguments: Sequence[BlockArgument]) -> None:
        self._locations += [location for _, _, location in arguments if location]
        try:
            super()._start_block(block, [BlockArgument(name, type) for name, type, _ in arguments])
        except DiagnosticError as failure:
            self._report(failure)
            self._mark_block_broken()
            self._guess_values([Word("VALUE", name.value, name.start_pos or 0) for name, _, _ in arguments])

    def on_label(self, label: Token, arguments: list[BlockArgument] | None) -> None:
        super().on_label(label, arguments)
        self._record(Word("BLOCK", label.value, label.start_pos or 0), {})
        self.item.is_done = True

    # Aliases.

    def on_alias(self, head: tuple[str, Any, int], value: object) -> None:
        super().on_alias(head, value)
        self._record(next(words(self.source.text, self.item.start)), {"0": value})
        self.item.is_done = True

    def aliased(self, token: Token) -> Any:
        self.item.is_excused |= token.value not in self.aliases and token.value in self.names.root.definitions
        return super().aliased(token)

    # What a broken item was meant to define. Its users are then not at fault.

    def forget_head(self) -> None:
        """Drop what was kept for the rest of an item."""
        self.depth, self.open_in_body, self.entry_arguments, self.next_is_isolated = 0, [], None, False

    def _guess_values(self, written: Sequence[Word]) -> None:
        """Take those values that are not yet known for definitions."""
        for word in written:
            if word.kind == "VALUE" and word.name not in self._values:
                self._forward_references.pop(word.name, None)
                super()._define(word.name, Token(word.kind, word.text, word.start), _GUESSED)
                self._record(word, {}, is_guess=True)

    def guess_arguments(self, head: Sequence[Word]) -> None:
        """For the region that has just been opened, from what stands before it."""
        results = self._written_results(self.scope.owner or self.item)
        self._guess_values([word for word in head if word not in results])

    def give_up_item(self, rest: Sequence[Word], end: int) -> None:
        """`rest` is what stands after the item's last region."""
        self._mark_block_broken()
        first = next(words(self.source.text, self.item.start, end), None)
        if first and first.kind in ("BLOCK", "HASH_NAME", "BANG_NAME"):
            self._record(first, {}, is_guess=True)
            self._guess_values(rest if first.kind == "BLOCK" else ())
        elif first and first.kind != "VALUE" and self.scope.is_symbol_table:
            self._record_symbol(self._words_outside_regions(end), is_guess=True)
        results = [word for word in self._written_results(self.item) if word.start < end]
        self._guess_values(results + [word for word, following in pairwise(rest) if following.text == "="])
        self.item.is_done = True

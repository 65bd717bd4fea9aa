"""Feeds Lark's parser a token at a time. After a fault it skips the rest of that op, but reads the op's regions."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, cast

from lark import Lark, Token, UnexpectedInput
from lark.parsers.lalr_analysis import Shift

from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.support.diagnostics import Diagnostic
from ir.support.errors import Error
from ir.support.location import FileLocation
from ir.text import op_names, parser
from ir.text.read_text import TextInput
from ir.text.recovery import braces
from ir.text.recovery.faults import MAX_FAULTS, as_diagnostic
from ir.text.recovery.names import Item, Names
from ir.text.recovery.reader import RecoveringReader
from ir.text.recovery.words import Word, line_end, line_start, terminal, words
from ir.text.syntax_errors import syntax_error

_END = "$END"


class Reading(NamedTuple):
    """All that could be made of a text."""

    module: ModuleOp
    names: Names
    faults: list[Diagnostic]
    broken_symbols: set[str]


def read_despite_faults(source: TextInput, checkpoint: Callable[[], None]) -> Reading:
    """`checkpoint` is called between ops, and may raise to end the work."""
    text, brace_faults = braces.balance(source.text)
    reader = RecoveringReader(source._replace(text=text))
    with parser.borrowed(RecoveringReader) as borrowed, borrowed.calling(reader) as lark:
        recovery = _Recovery(lark, reader, checkpoint)
        for message, line, column in brace_faults:
            place = FileLocation(source.filename, source.first_line + line, column + 1)
            recovery.report(Diagnostic("error", message, place))
        recovery.run()
    module = reader.finish_module()
    return Reading(module, reader.names, [*recovery.faults.values(), *reader.faults], reader.broken_symbols)


def _starts_item(text: str, offset: int, follows_results: bool = False) -> bool:
    """Whether the text there looks more like the start of an op, a label or an alias than like the middle of one."""
    name = rf"(?:\w+\.[\w$.]*+|(?:{'|'.join(op_names.SHORT_NAMES)})\b)(?![ \t]*[=,])"
    starts = [rf"(?>{terminal('RESULTS')})(?!\s*%)", rf"{terminal('BLOCK')}(?:\(.*\))?\s*:", r"\{-#"]
    starts += [terminal("ATTRIBUTE_ALIAS"), terminal("TYPE_ALIAS")]
    starts += [] if follows_results else [rf"(?![0-9]){name}", rf"{terminal('STRING')}\s*\("]
    return re.compile("|".join(starts)).match(text, offset) is not None


def _opens_region(text: str, brace: Word) -> bool:
    """Or else a dictionary."""
    following = list(islice(words(text, brace.end), 2))
    if len(following) == 2 and following[0].kind in ("WORD", "STRING") and following[1].text in "=,}":
        return following[0].op is not None
    return not following or following[0].start > line_end(text, brace.start) or _starts_item(text, following[0].start)


class _Recovery:
    def __init__(self, lark: Lark, reader: RecoveringReader, checkpoint: Callable[[], None]) -> None:
        self.faults: dict[int, Diagnostic] = {}
        """The first of each line. The others may well follow from it."""
        self._lark, self._reader, self._text, self._checkpoint = lark, reader, reader.source.text, checkpoint
        self._parser = cast(Any, lark.parse_interactive(self._text, "file"))
        self._state, self._lexer = self._parser.parser_state, self._parser.lexer_thread
        self._cursor = self._lexer.state.line_ctr
        states = self._state.parse_conf.states
        self._between_items = {state for state, moves in states.items() if moves.get("RESULTS", (None,))[0] is Shift}

    def report(self, fault: Diagnostic) -> None:
        place = fault.location.position
        assert place is not None
        earlier = self.faults.setdefault(place.line, fault).location.position
        if earlier and place.column < earlier.column:
            self.faults[place.line] = fault

    def run(self) -> None:
        while True:
            try:
                for token in self._lexer.lex(self._state):
                    self._feed(token)
                if self._is_after_last_item() or self._feed(Token(_END, "", len(self._text))):
                    return
            except UnexpectedInput as failure:
                at = failure.pos_in_stream or 0
                self._recover(self._describe(failure, at), at + self._text.startswith(" ", at))
            except Error as failure:
                # The lexer has looked an op up, in a dialect that doesn't load.
                *_, name = words(self._text, line_start(self._text, self._cursor.char_pos), self._cursor.char_pos)
                self._recover(as_diagnostic(failure, self._reader.place_at(name.start)), name.start)

    def _is_after_last_item(self) -> bool:
        """Lark takes the end of the text only as the token that finishes an item."""
        return bool(self._state.position == self._state.parse_conf.end_state)

    def _describe(self, failure: UnexpectedInput, at: int) -> Diagnostic | None:
        """None once there are too many, since to find what was meant takes milliseconds."""
        if len(self.faults) > MAX_FAULTS:
            return None
        failure.interactive_parser = self._parser
        try:
            return syntax_error(self._lark, self._reader, failure).diagnostic
        except Error as other:
            return as_diagnostic(other, self._reader.place_at(at))

    def _feed(self, token: Token) -> bool:
        """False if the reader has refused an item, which is then skipped."""
        reader, at = self._reader, token.start_pos or 0
        try:
            self._state.feed_token(token, token.type == _END)
        except UnexpectedInput:
            raise
        except Exception as failure:
            self._skip_faulty(as_diagnostic(failure, reader.place_at(reader.item.start)))
            return False
        if token.value and self._state.state_stack[-2] in self._between_items:
            self._checkpoint()
            if token.type == "RBRACE":
                self._end_region(at)
            else:
                reader.item = Item(at)
        return True

    def _end_region(self, at: int) -> None:
        scope = self._reader.scope
        scope.end = min(at + 1, len(self._text))
        if scope.owner and scope.owner.is_broken:
            with suppress(UnexpectedInput):
                self._finish_pending(scope.end)
            self._skip()

    def _finish_pending(self, at: int) -> bool:
        """Lark reduces a rule only when it sees the next token, so feed it the start of an op, and take that back."""
        is_accepted = self._feed(Token("RESULTS", "", at))
        self._unwind()
        return is_accepted

    def _unwind(self) -> None:
        states = self._state.state_stack
        while states[-1] not in self._between_items:
            states.pop()
        del self._state.value_stack[len(states) - 1 :]
        self._reader.forget_head()

    def _recover(self, fault: Diagnostic | None, at: int) -> None:
        """From a token that the grammar has no place for."""
        reader, text = self._reader, self._text
        before = text[line_start(text, at) : at].rstrip()
        may_start_item = reader.item.is_done or at == len(text) or not before or before[-1] in "{}"
        is_between_items = False
        if may_start_item:
            with suppress(UnexpectedInput):
                if not self._finish_pending(at):
                    return  # This fault will be met again, unless it was skipped with the item before.
                is_between_items = True
        if not is_between_items:
            self._skip_faulty(fault)
        elif at < len(text):
            reader.item = Item(at)
            self._skip_faulty(fault)
        elif reader.scope.parent is not None:
            if fault:
                self.report(fault)
            self._feed(Token("RBRACE", "}", at))

    def _skip_faulty(self, fault: Diagnostic | None) -> None:
        is_excused = self._reader.item.is_excused
        skipped_until = self._skip()
        if fault is None or is_excused:
            return
        following = next((word.start for word in words(self._text, skipped_until)), len(self._text))
        end, start = self._reader.place_at(skipped_until), self._reader.place_at(following)
        place = fault.location.position or end
        if end.line < start.line and (place.line, place.column) >= (start.line, start.column):
            # The parser took the next line for the rest of this one.
            fault = Diagnostic("error", fault.message if place == start else "this line is incomplete", end)
        self.report(fault)

    def _skip(self) -> int:
        """Go on into the current item's next region, or else to the next item. Give the end of what was skipped."""
        reader, text, item = self._reader, self._text, self._reader.item
        self._unwind()
        item.is_broken = True
        skipped: list[Word] = []
        depth, end = 0, item.regions[-1].end if item.regions else item.start
        for word in words(text, end):
            if depth == 0 and word.start > item.start and self._ends_item(end, word):
                break
            if word.text == "{" and depth == 0 and reader.can_nest and _opens_region(text, word):
                self._open_region(word, skipped)
                return word.end
            depth = max(depth + (word.text == "{") - (word.text == "}"), 0)
            skipped.append(word)
            end = word.end
        reader.give_up_item(skipped, end)
        self._seek(end)
        return end

    def _ends_item(self, end: int, following: Word) -> bool:
        """Whether the current item, skipped as far as `end`, stops there."""
        if following.text == "}":
            return self._reader.scope.parent is not None
        if "\n" not in self._text[end : following.start]:
            return False
        is_only_results = re.compile(terminal("RESULTS")).fullmatch(self._text, self._reader.item.start, end)
        return _starts_item(self._text, following.start, follows_results=bool(is_only_results))

    def _open_region(self, brace: Word, head: list[Word]) -> None:
        """As the region of a generic op, which is never finished."""
        reader = self._reader
        reader.identify_item()
        may_be_function = reader.item.kind is None and reader.scope.is_symbol_table and "@" in (w.text[0] for w in head)
        reader.next_is_isolated = may_be_function or reader.item.has(Trait.ISOLATED)
        for type in ("STRING", "OPERANDS", "LPAR", "LBRACE"):
            self._state.feed_token(Token(type, "", brace.start))
        self._finish_pending(brace.end)
        reader.guess_arguments(head)
        self._seek(brace.end)

    def _seek(self, offset: int) -> None:
        cursor, text = self._cursor, self._text
        cursor.line += text.count("\n", cursor.char_pos, offset) - text.count("\n", offset, cursor.char_pos)
        cursor.char_pos, cursor.line_start_pos = offset, line_start(text, offset)
        cursor.column = offset - cursor.line_start_pos + 1

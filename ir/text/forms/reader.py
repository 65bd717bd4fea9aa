"""What the readers of custom forms share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from lark import Token

from ir.core import attributes as builtin
from ir.core.attributes import Attribute, DenseArrayAttr, DictAttr, StringAttr
from ir.core.descriptors import SEGMENT_SIZES, has_segments
from ir.core.operation import Op, Region, Value
from ir.core.types import I32, I64, INDEX, ShapedType, Type
from ir.core.verifier import verify_operands_and_attributes
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import did_you_mean
from ir.text import flags, op_names
from ir.text.forms.parts import DYNAMIC_INDEX, field_by_key
from ir.text.read_operations import OperationReader

Attributes = DictAttr | None
Tokens = list[Token]
Operands = Value | Sequence[Value]
TypedValues = tuple[Tokens | None, list[Type] | None]
Flags = list[tuple[Any, ...]]
"""Each is a word, and then the members if it is a set such as `fastmath<nnan, ninf>`."""


class FormReader:
    """Turns the parts of one op's custom form into values and attributes, and then into the op."""

    def __init__(self, file: OperationReader, name: Token) -> None:
        kind = op_names.custom_op(name.value)
        assert kind is not None, "the lexer gives a form only to a known op"
        self.file = file
        self.name = name
        self.kind = kind
        self.use = file.use

    def error(self, message: str, at: Token | None = None) -> DiagnosticError:
        return self.file.error(message, at or self.name)

    def make(
        self,
        groups: Sequence[Operands],
        results: Sequence[Type] | None,
        attributes: Attributes,
        regions: Sequence[Region] = (),
        **implied: Any,
    ) -> Op:
        """With a group of operands for each field. With no `results`, they are inferred.

        `implied` are the attributes that the form's own syntax gives, each None if it is absent.
        """
        kind, stored = self.kind, dict(attributes.entries) if attributes else {}
        for key, value in implied.items():
            if value is not None and stored.setdefault(key, value) != value:
                raise self.error(f"attribute '{key}' is given twice: by the op's syntax and in its dictionary")
        lists = [(group,) if isinstance(group, Value) else group for group in groups]
        if has_segments(kind):
            stored.setdefault(SEGMENT_SIZES, DenseArrayAttr(I32, tuple(map(len, lists))))
        operands = [value for group in lists for value in group]
        op = kind(operands, results or (), stored, regions, self.file.place(self.name))
        if stored:
            flags.normalise_flags(op)
        if results is None and kind.result_fields:
            verify_operands_and_attributes(op)
            # An op that infers nothing is like `arith.addf`.
            inferred = op.infer() or [operand.type for operand in op.operands[-1:]] * len(kind.result_fields)
            types = (inferred,) if isinstance(inferred, Type) else inferred
            op.results = tuple([Value(type, op, index) for index, type in enumerate(types)])
        return op

    # Operands and types.

    def uses(self, tokens: Sequence[Token] | None, types: Sequence[Type] | None) -> list[Value]:
        return self.file.uses(self.name, tokens or (), types or ())

    def indices(self, tokens: Tokens | None) -> list[Value]:
        return [self.use(token, INDEX) for token in tokens or ()]

    def mixed(self, items: Tokens) -> tuple[list[Value], Attribute]:
        """The operands in a list such as `[%i, 4]`, and the static list."""
        static = [DYNAMIC_INDEX if item[0] == "%" else self.file.int64(item) for item in items]
        return self.indices([item for item in items if item[0] == "%"]), DenseArrayAttr(I64, tuple(static))

    def shaped(self, type: Type) -> ShapedType:
        if not isinstance(type, ShapedType):
            raise self.error(f"expected a memref, a tensor or a vector with a known rank, but found '{type}'")
        return type

    # Attributes.

    def string(self, token: Token | None) -> StringAttr | None:
        return StringAttr(self.file.name(token)) if token else None

    def constants(self, items: Tokens) -> DenseArrayAttr:
        for item in items:
            if item[0] == "%":
                raise self.error(f"expected an integer, but found the value '{item}'", item)
        return DenseArrayAttr(I64, tuple(map(self.file.int64, items)))

    def choice(self, token: Token, choices: Sequence[str]) -> str:
        word = self.file.name(token)
        if word not in choices:
            raise self.error(f"expected {' or '.join(choices)}, but found '{word}'{did_you_mean(word, choices)}", token)
        return word

    def enumerated(self, key: str, word: Token) -> Attribute:
        field = field_by_key(self.kind, key)
        if field is None:
            raise self.error(f"'{self.name}' does not take '{word}'", word)
        numbered = (builtin.IntegerAttr(number) for number in range(64))
        choices = [field.codec.decode(stored) for stored in numbered if field.codec.accepts(stored)]
        return field.codec.encode(self.choice(word, choices))

    def flags(self, written: Flags) -> dict[str, Any]:
        found: dict[str, Attribute] = {}
        for word, *members in written:
            key = flags.KEYS.get(word.value)
            if key is None:
                found[flags.ROUNDING] = self.enumerated(flags.ROUNDING, word)
            elif field_by_key(self.kind, key) is None:
                raise self.error(f"'{self.name}' does not take '{word}'", word)
            else:
                found[key] = flags.flag_set(key, members[0]) if members else builtin.UNIT
        return found


class Head(NamedTuple):
    """What comes before an op's region. It is read first, since it names the region's arguments."""

    reader: FormReader
    operands: Sequence[Operands]
    results: Sequence[Type]
    implied: dict[str, Any]
    attributes: Attributes = None

    def make(self, regions: Sequence[Region], attributes: Attributes = None) -> Op:
        return self.reader.make(self.operands, self.results, attributes or self.attributes, regions, **self.implied)

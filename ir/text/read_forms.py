"""Builds ops from their custom forms. Each method takes the parts of the grammar's rule of the same name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ir.core import attributes as builtin
from ir.core.attributes import Attribute, DenseArrayAttr, DictAttr, StringAttr
from ir.core.descriptors import SEGMENT_SIZES, has_segments
from ir.core.facts import Trait
from ir.core.operation import Block, Op, Region, Value
from ir.core.types import I1, I32, I64, INDEX, FunctionType, OpaqueType, ShapedType, Type
from ir.core.verifier import verify_operands_and_attributes
from ir.support.errors import did_you_mean
from ir.support.location import Location
from ir.text import form_rules
from ir.text.driver import Token
from ir.text.read_operations import Argument, OperationReader

Attributes = DictAttr | None
Tokens = list[Token]
Operands = Value | Sequence[Value]
TypedValues = tuple[Tokens | None, list[Type] | None]

_EMPTY = DictAttr(())
_VISIBILITIES = ("public", "private", "nested")


class Flag(NamedTuple):
    token: Token
    key: str | None = None
    """Of a set of flags; None for a bare word."""
    members: Sequence[Token] = ()


class Head(NamedTuple):
    """What comes before an op's region."""

    name: Token
    operands: Sequence[Operands]
    results: Sequence[Type]
    attributes: Attributes
    implied: dict[str, Attribute | None]


class FormReader(OperationReader):
    def _kind(self, name: Token) -> type[Op]:
        kind = self.kind(name.text)
        assert kind is not None
        return kind

    def make(
        self,
        name: Token,
        groups: Sequence[Operands],
        results: Sequence[Type] | None,
        attributes: Attributes,
        regions: Sequence[Region] = (),
        **implied: Attribute | None,
    ) -> Op:
        """The op `name`, with a group of operands for each field. With no `results`, they are inferred."""
        kind = self._kind(name)
        stored = dict(attributes.entries) if attributes else {}
        for key, value in implied.items():
            if value is not None and stored.setdefault(key, value) != value:
                raise self.error(f"attribute '{key}' is given twice: by the op's syntax and in its dictionary")
        lists = [(group,) if isinstance(group, Value) else group for group in groups]
        if has_segments(kind):
            stored.setdefault(SEGMENT_SIZES, DenseArrayAttr(I32, tuple(map(len, lists))))
        op = kind([value for group in lists for value in group], results or (), stored, regions, self.here())
        if stored:
            form_rules.normalise_flags(op)
        if results is None and kind.result_fields:
            verify_operands_and_attributes(op)
            # An op that infers nothing is like `arith.addf`.
            inferred = op.infer() or [operand.type for operand in op.operands[-1:]] * len(kind.result_fields)
            types = (inferred,) if isinstance(inferred, Type) else inferred
            op.results = tuple([Value(type, op, index) for index, type in enumerate(types)])
        return op

    def _indices(self, tokens: Tokens | None) -> list[Value]:
        return [self.use(token, INDEX) for token in tokens or ()]

    def _mixed(self, items: Tokens) -> tuple[list[Value], Attribute]:
        """The operands in a list such as `[%i, 4]`, and the static list."""
        static = [form_rules.DYNAMIC_INDEX if item.text[0] == "%" else self.int64(item) for item in items]
        return self._indices([item for item in items if item.text[0] == "%"]), DenseArrayAttr(I64, tuple(static))

    def _constants(self, items: Tokens) -> DenseArrayAttr:
        for item in items:
            if item.text[0] == "%":
                raise self.error(f"expected an integer, but found the value '{item.text}'", item)
        return DenseArrayAttr(I64, tuple(map(self.int64, items)))

    def _typed(self, values: TypedValues) -> list[Value]:
        return self.uses(values[0] or (), values[1] or ())

    def _choice(self, token: Token, choices: Sequence[str]) -> str:
        word = self.name(token)
        if word not in choices:
            raise self.error(f"expected {' or '.join(choices)}, but found '{word}'{did_you_mean(word, choices)}", token)
        return word

    # Flags and enumerations.

    def on_fastmath(self, words: Tokens) -> Flag:
        return Flag(Token("fastmath", self.start), "fastmath", words)

    def on_overflow(self, words: Tokens) -> Flag:
        return Flag(Token("overflow", self.start), "overflowFlags", words)

    def on_word_flag(self, word: Token) -> Flag:
        return Flag(word)

    def _enumerated(self, name: Token, key: str, word: Token) -> Attribute:
        field = form_rules.field_by_key(self._kind(name), key)
        if field is None:
            raise self.error(f"'{name.text}' does not take '{word.text}'", word)
        numbered = (builtin.IntegerAttr(number) for number in range(64))
        choices = [field.codec.decode(stored) for stored in numbered if field.codec.accepts(stored)]
        return field.codec.encode(self._choice(word, choices))

    def _flags(self, name: Token, flags: list[Flag]) -> dict[str, Any]:
        found: dict[str, Attribute] = {}
        for token, key, members in flags:
            if key is None and token.text != "exact":
                found[form_rules.ROUNDING] = self._enumerated(name, form_rules.ROUNDING, token)
            elif form_rules.field_by_key(self._kind(name), key or form_rules.EXACT) is None:
                raise self.error(f"'{name.text}' does not take '{token.text}'", token)
            elif key is None:
                found[form_rules.EXACT] = builtin.UNIT
            else:
                found[key] = form_rules.flag_set(key, [member.text for member in members])
        return found

    # Graft's own ops, modules and functions.

    def on_functional(
        self, name: Token, operands: Tokens, attributes: Attributes, type: FunctionType, regions: list[Region]
    ) -> Op:
        kind, values = self._kind(name), self.uses(operands, type.inputs)
        stored = dict(attributes.entries) if attributes else {}
        return kind(values, type.results, stored, self._with_blocks(kind, regions), self.here())

    def _with_blocks(self, kind: type[Op], regions: list[Region]) -> list[Region]:
        """`{ }` is one empty block, for an op that needs no terminator and can't do without a block."""
        if Trait.NO_TERMINATOR in kind.traits:
            for field, region in zip(kind.region_fields, regions, strict=False):
                if not region.blocks and not field.may_be_empty:
                    region.append(Block())
        return regions

    def on_module(self, name: Token, symbol: Token | None, attributes: Attributes, body: Region) -> Op:
        regions = self._with_blocks(self._kind(name), [body])
        return self.make(name, (), (), attributes, regions, sym_name=StringAttr(self.name(symbol)) if symbol else None)

    def on_one_function_result(self, type: Type) -> list[tuple[Type, Attributes]]:
        return [(type, None)]

    def on_function_head(
        self,
        name: Token,
        visibility: Token | None,
        symbol: Token,
        parameters: list[tuple[Token | None, Type, Attributes, Location | None]],
        results: list[tuple[Type, Attributes]] | None,
        attributes: Attributes,
    ) -> Head:
        def listed(dictionaries: list[Attributes]) -> Attribute | None:
            items = tuple(dictionary or _EMPTY for dictionary in dictionaries)
            return builtin.ArrayAttr(items) if any(item.entries for item in items) else None

        named = [Argument(token, type, location) for token, type, _, location in parameters if token]
        if named and len(named) != len(parameters):
            raise self.error("either all of a function's arguments have names, or none has")
        self.entry_arguments, self.next_is_isolated = named, True
        type = FunctionType(tuple(item[1] for item in parameters), tuple(item[0] for item in results or ()))
        implied = {
            "sym_name": StringAttr(self.name(symbol)),
            "sym_visibility": StringAttr(self._choice(visibility, _VISIBILITIES)) if visibility else None,
            "function_type": builtin.TypeAttr(type),
            "arg_attrs": listed([item[2] for item in parameters]),
            "res_attrs": listed([item[1] for item in results or ()]),
        }
        return Head(name, (), (), attributes, implied)

    def on_function(self, head: Head, body: Region | None) -> Op:
        self.entry_arguments, self.next_is_isolated = None, False
        if body is not None and not body.blocks:
            raise self.error("expected non-empty function body; a declaration has no braces")
        return self.make(head.name, (), (), head.attributes, [body or Region()], **head.implied)

    def on_call(self, name: Token, callee: Token, operands: Tokens, attributes: Attributes, type: FunctionType) -> Op:
        reference = builtin.SymbolRefAttr(self.name(callee))
        return self.make(name, [self.uses(operands, type.inputs)], type.results, attributes, callee=reference)

    def on_return(self, name: Token, attributes: Attributes, values: TypedValues) -> Op:
        return self.make(name, [self._typed(values)], (), attributes)

    # Arithmetic.

    def on_constant(self, name: Token, attributes: Attributes, value: Attribute) -> Op:
        type = getattr(value, "type", None)
        if type is None:
            raise self.error(f"a constant needs a value with a type, but got {value}")
        return self.make(name, (), [type], attributes, value=value)

    def on_same_type(
        self, name: Token, operands: Tokens, flags: list[Flag], attributes: Attributes, types: list[Type]
    ) -> Op:
        values = [self.use(token, types[0]) for token in operands]
        return self.make(name, values, types if len(types) > 1 else None, attributes, **self._flags(name, flags))

    def on_operands(
        self, name: Token, operands: Tokens, flags: list[Flag], attributes: Attributes, types: list[Type]
    ) -> Op:
        return self.make(name, self.uses(operands, types), None, attributes, **self._flags(name, flags))

    def on_compare(
        self, name: Token, word: Token, lhs: Token, rhs: Token, flags: list[Flag], attributes: Attributes, type: Type
    ) -> Op:
        implied: dict[str, Any] = self._flags(name, flags) | {"predicate": self._enumerated(name, "predicate", word)}
        result: Type = type.with_element(I1) if isinstance(type, ShapedType) else I1
        if isinstance(type, OpaqueType) and type.text.startswith("tensor<*"):
            result = OpaqueType("tensor<*xi1>")
        return self.make(name, self.uses([lhs, rhs], [type, type]), [result], attributes, **implied)

    def on_select(self, name: Token, operands: Tokens, attributes: Attributes, types: list[Type]) -> Op:
        if len(operands) != 3 or len(types) > 2:
            raise self.error("expected a condition and two values, and then one type or two")
        condition, type = types if len(types) == 2 else (I1, types[0])
        return self.make(name, self.uses(operands, [condition, type, type]), [type], attributes)

    def on_clamp(self, name: Token, *rest: Any) -> Op:
        *operands, flags, attributes, type = rest
        return self.on_same_type(name, operands, flags, attributes, [type])

    def on_cast(
        self, name: Token, operand: Token, flags: list[Flag], attributes: Attributes, source: Type, target: Type
    ) -> Op:
        return self.make(name, [self.use(operand, source)], [target], attributes, **self._flags(name, flags))

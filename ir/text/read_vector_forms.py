"""The custom forms that work on vectors."""

from __future__ import annotations

from typing import Any

from ir.core import attributes as builtin
from ir.core.attributes import Attribute, DictAttr, OpaqueAttr, StringAttr
from ir.core.operation import Op
from ir.core.types import TensorType, Type
from ir.text import form_rules
from ir.text.driver import Token
from ir.text.read_forms import Attributes, Flag, Operands, Tokens
from ir.text.read_memory_forms import MemoryReader


class Reader(MemoryReader):
    """The whole parser."""

    def on_vector_load(self, name: Token, base: Token, at: Tokens, attributes: Attributes, *types: Type) -> Op:
        return self.make(name, [self.use(base, types[0]), self._indices(at)], types[1:], attributes)

    def on_vector_store(
        self, name: Token, value: Token, base: Token, at: Tokens, attributes: Attributes, *types: Type
    ) -> Op:
        buffer, stored = self.uses([base, value], types)
        return self.make(name, [stored, buffer, self._indices(at)], (), attributes)

    def on_masked_load(
        self, name: Token, base: Token, at: Tokens, mask: Token, value: Token, attributes: Attributes, *types: Type
    ) -> Op:
        buffer, *others = self.uses([base, mask, value], types[:3])
        return self.make(name, [buffer, self._indices(at), *others], types[3:], attributes)

    on_masked_store = on_masked_load

    def _transfer(self, op: Op, buffer: Type, vector: Type) -> Op:
        defaults = form_rules.transfer_defaults(buffer, vector)
        permutation = op.attributes.get("permutation_map")
        if isinstance(permutation, builtin.AffineMapAttr):
            defaults["in_bounds"] = builtin.ArrayAttr((builtin.FALSE,) * len(permutation.results))
        op.attributes = defaults | op.attributes
        return op

    def on_transfer_read(self, name: Token, base: Token, at: Tokens, padding: Token, *rest: Any) -> Op:
        mask, attributes, buffer, vector = rest
        source, fill = self.uses([base, padding], [buffer, self._shaped(buffer).element])
        groups: list[Operands] = [source, self._indices(at), fill, [self.use(mask)] if mask else []]
        return self._transfer(self.make(name, groups, [vector], attributes), buffer, vector)

    def on_transfer_write(self, name: Token, value: Token, base: Token, at: Tokens, *rest: Any) -> Op:
        mask, attributes, vector, buffer = rest
        operands = self.uses([value, base], [vector, buffer])
        groups: list[Operands] = [*operands, self._indices(at), [self.use(mask)] if mask else []]
        results = [buffer] if isinstance(buffer, TensorType) else []
        return self._transfer(self.make(name, groups, results, attributes), buffer, vector)

    def on_extract(self, name: Token, source: Token, at: Tokens, attributes: Attributes, part: Type, whole: Type) -> Op:
        dynamic, static = self._mixed(at)
        return self.make(name, [self.use(source, whole), dynamic], [part], attributes, static_position=static)

    def on_insert(self, name: Token, value: Token, into: Token, at: Tokens, attributes: Attributes, *types: Type) -> Op:
        dynamic, static = self._mixed(at)
        operands = self.uses([value, into], types)
        return self.make(name, [*operands, dynamic], types[1:], attributes, static_position=static)

    def on_shuffle(
        self, name: Token, lhs: Token, rhs: Token, lanes: Tokens, attributes: Attributes, *types: Type
    ) -> Op:
        return self.make(name, self.uses([lhs, rhs], types), None, attributes, mask=self._constants(lanes))

    def on_reduction(
        self, name: Token, kind: Attribute, operands: Tokens, flags: list[Flag], attributes: Attributes, *types: Type
    ) -> Op:
        implied: dict[str, Any] = self._flags(name, flags) | {"kind": kind}
        return self.make(name, self.uses(operands, types[: len(operands)]), types[1:], attributes, **implied)

    def on_result_type(self, name: Token, operands: Tokens, attributes: Attributes, type: Type) -> Op:
        return self.make(name, [list(map(self.use, operands))], [type], attributes)

    def on_constant_mask(self, name: Token, bounds: Tokens, attributes: Attributes, type: Type) -> Op:
        return self.make(name, (), [type], attributes, mask_dim_sizes=self._constants(bounds))

    def on_transpose(self, name: Token, source: Token, axes: Tokens, attributes: Attributes, *types: Type) -> Op:
        return self.make(name, [self.use(source, types[0])], types[1:], attributes, permutation=self._constants(axes))

    def on_insert_slice(self, name: Token, value: Token, into: Token, attributes: Attributes, *types: Type) -> Op:
        return self.make(name, self.uses([value, into], types), types[1:], attributes)

    def on_interleave(self, name: Token, operands: Tokens, attributes: Attributes, source: Type, target: Type) -> Op:
        results = [target] * len(self._kind(name).result_fields)
        return self.make(name, [self.use(operand, source) for operand in operands], results, attributes)

    def on_gather(self, name: Token, base: Token, at: Tokens, *rest: Any) -> Op:
        *vectors, attributes, types, result = rest
        buffer, *others = self.uses([base, *vectors], types)
        return self.make(name, [buffer, self._indices(at), *others], [result] if result else (), attributes)

    def on_short_kind(self, word: Token) -> Attribute:
        return OpaqueAttr(f"#vector.kind<{word.text}>")

    def on_named_attribute(self, name: Token, body: Token | None) -> Any:
        return self.on_dialect_attribute(name, body, None)

    def on_multi_reduction(self, name: Token, kind: Attribute, source: Token, acc: Token, *rest: Any) -> Op:
        attributes, axes, *types = rest
        operands = self.uses([source, acc], types)
        return self.make(name, operands, types[1:], attributes, kind=kind, reduction_dims=self._constants(axes))

    def on_outer_product(self, name: Token, operands: Tokens, attributes: Attributes, *types: Type) -> Op:
        return self.make(name, [*self.uses(operands[:2], types), *map(self.use, operands[2:])], None, attributes)

    def on_contract(self, name: Token, traits: Attribute, lhs: Token, rhs: Token, acc: Token, *rest: Any) -> Op:
        attributes, *types = rest
        if not isinstance(traits, DictAttr):
            raise self.error(f"expected a dictionary with 'indexing_maps' and 'iterator_types', but got {traits}")
        merged = dict(traits.entries) | dict(attributes.entries if attributes else ())
        if isinstance(loops := merged.get("iterator_types"), builtin.ArrayAttr):
            merged["iterator_types"] = builtin.ArrayAttr(
                tuple(
                    OpaqueAttr(f"#vector.iterator_type<{loop.value}>") if isinstance(loop, StringAttr) else loop
                    for loop in loops.items
                )
            )
        return self.make(name, self.uses([lhs, rhs, acc], types), types[2:], DictAttr.of(merged))

    def on_print_text(self, text: Token) -> tuple[str, Attribute]:
        return "stringLiteral", StringAttr(self.name(text))

    def on_print_punctuation(self, word: Token) -> tuple[str, Attribute]:
        return "punctuation", OpaqueAttr(f"#vector.punctuation<{word.text}>")

    def on_print(self, name: Token, source: Token | None, type: Type | None, *rest: Any) -> Op:
        clauses, attributes = rest
        if len(dict(clauses)) != len(clauses):
            raise self.error("'str' and 'punctuation' may each be given once")
        return self.make(name, [self.use(source, type)] if source else (), (), attributes, **dict(clauses))

"""The custom forms that work on memory and vectors."""

from __future__ import annotations

from typing import Any

from ir.core import attributes as builtin
from ir.core.attributes import Attribute, DenseArrayAttr, StringAttr
from ir.core.operation import Op, Value
from ir.core.types import I32, I64, INDEX, ShapedType, TensorType, Type, element_of
from ir.text import form_rules
from ir.text.driver import Token
from ir.text.read_attributes import Elements
from ir.text.read_forms import Attributes, Flag, FormReader, Operands, Tokens


class Reader(FormReader):
    """The whole parser."""

    def _mixed(self, items: Tokens) -> tuple[list[Value], Attribute]:
        """The operands in a list such as `[%i, 4]`, and the static list."""
        static = [form_rules.DYNAMIC_INDEX if item.text[0] == "%" else self.int64(item) for item in items]
        return self._indices([item for item in items if item.text[0] == "%"]), DenseArrayAttr(I64, tuple(static))

    def _shaped(self, type: Type) -> ShapedType:
        if not isinstance(type, ShapedType):
            raise self.error(f"expected a memref, a tensor or a vector with a known rank, but found '{type}'")
        return type

    def on_alloc(self, name: Token, sizes: Tokens, symbols: Tokens | None, attributes: Attributes, type: Type) -> Op:
        return self.make(name, [self._indices(sizes), self._indices(symbols)], [type], attributes)

    def on_copy(self, name: Token, source: Token, target: Token, attributes: Attributes, *types: Type) -> Op:
        return self.make(name, self.uses([source, target], types), (), attributes)

    def on_dim(self, name: Token, attributes: Attributes, source: Token, axis: Token, type: Type) -> Op:
        return self.make(name, self.uses([source, axis], [type, INDEX]), [INDEX], attributes)

    def on_load(self, name: Token, base: Token, at: Tokens, attributes: Attributes, type: Type) -> Op:
        return self.make(name, [self.use(base, type), self._indices(at)], [self._shaped(type).element], attributes)

    def on_store(self, name: Token, value: Token, base: Token, at: Tokens, attributes: Attributes, type: Type) -> Op:
        return self.on_vector_store(name, value, base, at, attributes, type, self._shaped(type).element)

    def on_global(
        self,
        name: Token,
        visibility: Token | None,
        constant: Token | None,
        symbol: Token,
        type: Type,
        initial: Token | Elements | None,
        attributes: Attributes,
    ) -> Op:
        value: Attribute | None = None if initial is None else builtin.UNIT
        if isinstance(initial, Elements):
            value = self.on_typed_elements(initial, TensorType(self._shaped(type).shape, element_of(type)))
        implied: dict[str, Any] = {
            "sym_name": StringAttr(self.name(symbol)),
            "sym_visibility": StringAttr(self.name(visibility)) if visibility else None,
            "constant": builtin.UNIT if constant else None,
            "type": builtin.TypeAttr(type),
            "initial_value": value,
        }
        return self.make(name, (), (), attributes, **implied)

    def on_get_global(self, name: Token, symbol: Token, type: Type, attributes: Attributes) -> Op:
        op = self.make(name, (), [type], attributes)
        op.attributes["name"] = builtin.SymbolRefAttr(self.name(symbol))
        return op

    def on_view(
        self, name: Token, base: Token, shift: Token, sizes: Tokens, attributes: Attributes, source: Type, target: Type
    ) -> Op:
        operands = [self.use(base, source), self.use(shift, INDEX)]
        return self.make(name, [*operands, self._indices(sizes)], [target], attributes)

    def on_subview(self, name: Token, base: Token, *rest: Any) -> Op:
        *lists, attributes, source, target = rest
        dynamic, static = zip(*map(self._mixed, lists), strict=True)
        implied = dict(zip(form_rules.SUBVIEW_KEYS, static, strict=True))
        return self.make(name, [self.use(base, source), *dynamic], [target], attributes, **implied)

    def on_prefetch(self, name: Token, base: Token, at: Tokens, *rest: Any) -> Op:
        access, locality, cache, attributes, type = rest
        implied: dict[str, Any] = {
            "isWrite": builtin.to_attribute(self._choice(access, ("read", "write")) == "write"),
            "localityHint": self.on_typed_number(locality, I32),
            "isDataCache": builtin.to_attribute(self._choice(cache, ("data", "instr")) == "data"),
        }
        return self.make(name, [self.use(base, type), self._indices(at)], (), attributes, **implied)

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
        mask = DenseArrayAttr(I64, tuple(map(self.int64, lanes)))
        return self.make(name, self.uses([lhs, rhs], types), None, attributes, mask=mask)

    def on_reduction(
        self, name: Token, kind: Token, operands: Tokens, flags: list[Flag], attributes: Attributes, *types: Type
    ) -> Op:
        implied: dict[str, Any] = self._flags(name, flags) | {"kind": builtin.OpaqueAttr(f"#vector.kind<{kind.text}>")}
        return self.make(name, self.uses(operands, types[: len(operands)]), types[1:], attributes, **implied)

    def on_result_type(self, name: Token, operands: Tokens, attributes: Attributes, type: Type) -> Op:
        return self.make(name, [list(map(self.use, operands))], [type], attributes)

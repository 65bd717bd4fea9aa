"""The custom forms that work on buffers."""

from __future__ import annotations

from typing import Any

from ir.core import attributes as builtin
from ir.core.attributes import Attribute, StringAttr
from ir.core.operation import Op
from ir.core.types import I32, INDEX, ShapedType, TensorType, Type, element_of
from ir.text import form_rules
from ir.text.driver import Token
from ir.text.read_attributes import Elements
from ir.text.read_control_forms import ControlReader
from ir.text.read_forms import Attributes, Tokens


class MemoryReader(ControlReader):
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
        buffer, stored = self.uses([base, value], [type, self._shaped(type).element])
        return self.make(name, [stored, buffer, self._indices(at)], (), attributes)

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

    def on_regroup(self, name: Token, base: Token, groups: list[Tokens], shape: Tokens | None, *rest: Any) -> Op:
        attributes, source, target = rest
        expands = form_rules.field_by_key(self._kind(name), "static_output_shape") is not None
        if expands != (shape is not None):
            raise self.error(f"'{name.text}' {'needs' if expands else 'does not take'} 'output_shape [...]'")
        sizes, static = ([], None) if shape is None else self._mixed(shape)
        axes = builtin.to_attribute([self._constants(group).values for group in groups])
        operands = [self.use(base, source), *sizes]
        return self.make(name, operands, [target], attributes, reassociation=axes, static_output_shape=static)

    def on_permute(self, name: Token, base: Token, counts: tuple[int, int], axes: list[list[str]], *rest: Any) -> Op:
        attributes, source, target = rest
        permutation = self.on_affine_map(counts, axes)
        return self.make(name, [self.use(base, source)], [target], attributes, permutation=permutation)

    def on_assume(self, name: Token, base: Token, bytes: Token, attributes: Attributes, type: Type) -> Op:
        return self.make(name, [self.use(base, type)], [type], attributes, alignment=self.on_typed_number(bytes, I32))

    def on_prefetch(self, name: Token, base: Token, at: Tokens, *rest: Any) -> Op:
        access, locality, cache, attributes, type = rest
        implied: dict[str, Any] = {
            "isWrite": builtin.to_attribute(self._choice(access, ("read", "write")) == "write"),
            "localityHint": self.on_typed_number(locality, I32),
            "isDataCache": builtin.to_attribute(self._choice(cache, ("data", "instr")) == "data"),
        }
        return self.make(name, [self.use(base, type), self._indices(at)], (), attributes, **implied)

"""Builds ops, blocks and regions as the parser reduces them, and resolves the names of values and blocks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lark import Token

from ir.core.attributes import Attribute, DenseArrayAttr, DictAttr
from ir.core.branches import Branch
from ir.core.descriptors import SEGMENT_SIZES, has_segments
from ir.core.dialect import find_op
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Region, UnregisteredOp, Value
from ir.core.types import I32, FunctionType, OpaqueType, Type
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import counted
from ir.support.location import FusedLocation, Location, NameLocation
from ir.text import extras, literals, op_names
from ir.text.flags import normalise_flags
from ir.text.limits import MAX_NESTING
from ir.text.read_attributes import AttributeReader, DeferredLocation
from ir.text.read_text import TextInput, part_of

_RESULT = re.compile(r"(%[\w$.-]+)(?:\s*:\s*([0-9]+))?")
_OPERAND = re.compile(r"//.*|(%[\w$.#-]+)")
UNTYPED = OpaqueType("<<unknown>>")
"""The type of a value that is used before its definition, by a form that doesn't state the type."""


class BlockArgument(NamedTuple):
    name: Token
    type: Type
    location: Location | None = None


class _Scope:
    """A region that is being read."""

    def __init__(self, outer_depth: int, outer_values: dict[str, Sequence[Value]] | None) -> None:
        self.region = Region()
        self.names: list[str] = []
        self.blocks: dict[str, Block] = {}
        self.undefined_blocks: dict[str, Token] = {}
        self.has_named_arguments = False
        self.outer_depth = outer_depth
        self.outer_values = outer_values
        """The names to go back to, if this region hides them."""


def _noting_position(location: Location, written_at: Location) -> Location:
    """Let the first node name in `location` remember where its op stands in the text."""
    if isinstance(location, NameLocation):
        return NameLocation(location.name, location.child, written_at.position)
    if isinstance(location, FusedLocation) and location.parts:
        return FusedLocation((_noting_position(location.parts[0], written_at), *location.parts[1:]), location.metadata)
    return location


class OperationReader(AttributeReader):
    def __init__(self, source: TextInput) -> None:
        super().__init__(source)
        self.entry_arguments: list[BlockArgument] | None = None
        """Set by a custom form for the region that comes next."""
        self.next_is_isolated = False
        self._explicit_locations: list[tuple[Op, Location]] = []
        self._scopes = [_Scope(0, None)]
        self._block: Block | None = None
        self._values: dict[str, Sequence[Value]] = {}
        self._forward_references: dict[str, dict[int, tuple[Value, Token]]] = {}
        self._deferred_arguments: list[tuple[Block, int]] = []
        self._kinds: dict[str, type[Op] | None] = {}
        self._resources: extras.Resources = {}

    def finish(self, implicit_module: bool) -> tuple[ModuleOp, Op]:
        """The module, and the file's top-level op: the module too, unless that isn't to be implied."""
        region = self._close(self._scopes.pop())
        for failure in self._undeclared_values():
            raise failure
        for op, location in self._explicit_locations:
            op.location = _noting_position(self.resolved(location), op.location)
        for block, index in self._deferred_arguments:
            block.argument_locations[index] = self.resolved(block.argument_locations[index])
        block = region.block if region.blocks else region.append(Block())
        only = block.first if block.first is block.last else None
        if only is None and not implicit_module:
            count = len(list(block))
            raise DiagnosticError(f"source must contain a single top-level operation, found: {count}", self.place_at(0))
        module = only.detach() if isinstance(only, ModuleOp) else ModuleOp(regions=[region], location=self.place_at(0))
        aliases = {name: alias.value for name, alias in self.aliases.items()}
        top = module if implicit_module or only is None else only
        if aliases or self._resources:
            extras.attach(top, extras.Extras(aliases, self._resources))
        return module, top

    def on_section(self, section: Token, groups: list[tuple[Token, list[tuple[Token, Token]]]]) -> None:
        if self.name(section) not in (extras.BLOBS[0], extras.REPRODUCER[0]):
            raise self.error(
                f"expected '{extras.BLOBS[0]}' or '{extras.REPRODUCER[0]}', but found '{section}'", section
            )
        for group, entries in groups:
            place = self.name(section), self.name(group)
            for key, value in entries:
                if place != extras.BLOBS:
                    self.name(value)
                    self._resources.setdefault(place, {})[self.name(key)] = value.value
                elif len(blob := self.literal(value, literals.hex_bytes, value.value)) >= 4:
                    self.blobs[self.name(key)] = blob
                else:
                    raise self.error("a resource starts with four bytes that give its alignment", value)

    # Values.

    def use(self, token: Token, type: Type | None = None) -> Value:
        """The value that `token` names, which must have `type` if that is given."""
        group, index = self._values.get(token.value), 0
        if group is None:
            name, _, number = token.value.partition("#")
            group, index = self._values.get(name), self.integer(token, number or "0")
            if group is None:
                placeholder = Value(type or UNTYPED, Block(), 0), token
                group, index = [self._forward_references.setdefault(name, {}).setdefault(index, placeholder)[0]], 0
                if group[0].type is UNTYPED:
                    group[0].type = type or UNTYPED
            elif index >= len(group):
                raise self.error(f"'{name}' has {len(group)} values, so there is no '{token}'", token)
        value = group[index]
        if type is not value.type and type is not None and type != value.type:
            raise self._mismatch(token, type, value)
        return value

    def _mismatch(self, token: Token, wanted: Type, value: Value) -> DiagnosticError:
        uses = f"use of value '{token}' expects different type than prior uses"
        return self.error(f"{uses}: '{wanted}' vs '{value.type}'", token)

    def _undeclared_values(self) -> Iterator[DiagnosticError]:
        for uses in self._forward_references.values():
            token = min((token for _, token in uses.values()), key=lambda token: token.start_pos or 0)
            yield self.error(f"use of undeclared SSA value name '{token}'", token)

    def uses(self, op: Token, tokens: Sequence[Token], types: Sequence[Type]) -> list[Value]:
        if len(tokens) != len(types):
            raise self.error(f"expected {counted(len(tokens), 'operand type')}, but found {len(types)}", op)
        return list(map(self.use, tokens, types))

    def _define(self, name: str, at: Token, group: Sequence[Value]) -> None:
        if name in self._values:
            raise self.error(f"redefinition of SSA value '{name}'", at)
        self._values[name] = group
        self._scopes[-1].names.append(name)
        if name in self._forward_references:
            for index, (placeholder, token) in self._forward_references.pop(name).items():
                if index >= len(group):
                    raise self.error(f"'{name}' has {len(group)} values, so there is no '{token}'", token)
                if placeholder.type is not UNTYPED and placeholder.type != group[index].type:
                    raise self._mismatch(token, placeholder.type, group[index])
                placeholder.replace_with(group[index])

    def on_statement(self, earlier: None, results: Token | None, op: Op, location: Location | None) -> None:
        if self._block is None:
            self._block = self._scopes[-1].region.append(Block())
        self._block.insert(op, None)
        if location is not None:
            self._explicit_locations.append((op, location))
        if results is None:
            return
        name = results.partition("=")[0].rstrip()
        if len(op.results) == 1 and "," not in name and ":" not in name:
            self._define(name, results, op.results)
            return
        groups = [(match, self.integer(results, match[2] or "1")) for match in _RESULT.finditer(name)]
        total = sum(count for _, count in groups)
        if total != len(op.results) or not all(count for _, count in groups):
            raise self.error(f"operation defines {len(op.results)} results but was provided {total} to bind", results)
        first = 0
        for match, count in groups:
            self._define(match[1], part_of(results, match, 1), op.results[first : first + count])
            first += count

    # Regions and blocks.

    def on_region_start(self, brace: Token) -> None:
        if len(self._scopes) > MAX_NESTING:
            raise self.error(f"regions are nested more than {MAX_NESTING} deep", brace)
        scope = _Scope(self.depth - 1, self._values if self.next_is_isolated else None)
        self._scopes.append(scope)
        if self.next_is_isolated:
            self._values = {}
        arguments, self.entry_arguments, self.next_is_isolated = self.entry_arguments, None, False
        self.depth, self._block = 0, None
        if arguments:
            scope.has_named_arguments = True
            self._start_block(Block(), arguments)

    def on_region(self, start: None, blocks: None) -> Region:
        scope = self._scopes.pop()
        self.depth = scope.outer_depth
        outer_blocks = self._scopes[-1].region.blocks
        self._block = outer_blocks[-1] if outer_blocks else None
        return self._close(scope)

    def _close(self, scope: _Scope) -> Region:
        for token in scope.undefined_blocks.values():
            raise self._undefined_block(token)
        for block in scope.region.blocks:
            if isinstance(block.last, Branch):
                block.last.supply_segments()
        if scope.outer_values is not None:
            self._values = scope.outer_values
        else:
            for name in scope.names:
                del self._values[name]
        return scope.region

    def _undefined_block(self, token: Token) -> DiagnosticError:
        return self.error(f"reference to an undefined block '{token}'", token)

    def _start_block(self, block: Block, arguments: Sequence[BlockArgument]) -> None:
        self._block = self._scopes[-1].region.append(block)
        for index, (name, type, location) in enumerate(arguments):
            if "#" in name.value:
                raise self.error("an argument's name cannot have a result number", name)
            self._define(name.value, name, [block.add_argument(type)])
            block.argument_locations[index] = location or self.place(name)
            if isinstance(location, DeferredLocation):
                self._deferred_arguments.append((block, index))

    def on_label(self, label: Token, arguments: list[BlockArgument] | None) -> None:
        scope = self._scopes[-1]
        if scope.has_named_arguments and len(scope.region.blocks) == 1 and scope.region.block.first is None:
            raise self.error("this region's arguments are already named, so its entry block takes no label", label)
        if label.value in scope.blocks and scope.undefined_blocks.pop(label.value, None) is None:
            raise self.error(f"redefinition of block '{label}'", label)
        self._start_block(scope.blocks.setdefault(label.value, Block()), arguments or ())

    def successor(self, token: Token) -> Block:
        scope = self._scopes[-1]
        if token.value not in scope.blocks:
            scope.blocks[token.value], scope.undefined_blocks[token.value] = Block(), token
        return scope.blocks[token.value]

    # The generic form.

    def on_aliased_signature(self, alias: Token) -> FunctionType:
        type = self.on_dialect_type(alias, None)
        if not isinstance(type, FunctionType):
            raise self.error(f"expected a function type, but found '{type}'", alias)
        return type

    def on_generic(
        self,
        name: Token,
        operands: Token,
        successors: list[Token] | None,
        properties: Attribute | None,
        regions: list[Region] | None,
        dictionary: DictAttr | None,
        signature: FunctionType,
    ) -> Op:
        if name.value not in self._kinds:
            self._kinds[name.value] = find_op(self.name(name))
            if self._kinds[name.value] is None and (fault := op_names.unregistered_fault(self.name(name), self.source)):
                raise self.error(fault, name)
        kind = self._kinds[name.value]
        attributes = dict(dictionary.entries) if dictionary else {}
        names = [part_of(operands, match, 1) for match in _OPERAND.finditer(operands) if match[1]]
        values = self.uses(name, names, signature.inputs)
        op = (kind or UnregisteredOp)(values, signature.results, attributes, regions or (), self.place(name))
        if isinstance(op, UnregisteredOp):
            op.name, op.properties = self.name(name), properties
            op.successors = tuple(map(self.successor, successors or ()))
            return op
        if isinstance(op, Branch):
            op.successors = tuple(map(self.successor, successors or ()))
        elif successors:
            raise op.error("takes no successors")
        if isinstance(properties, DictAttr):
            attributes.update(properties.entries)
        elif properties is not None:
            raise self.error(f"the properties of '{op.name}' must be a dictionary, but got {properties}", name)
        if not values and has_segments(type(op)):
            attributes.setdefault(SEGMENT_SIZES, DenseArrayAttr(I32, (0,) * len(op.operand_fields)))
        if attributes:
            normalise_flags(op)
        return op

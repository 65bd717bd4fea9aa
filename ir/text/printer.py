"""Prints ops in the generic form, and names values and blocks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ir.core import attributes as builtin
from ir.core.attribute_base import quote, quote_if_needed
from ir.core.attributes import Attribute
from ir.core.descriptors import SEGMENT_SIZES
from ir.core.elements import ELIDED, HEX_ELEMENTS, DenseAttr, ElementsAttr, ResourceAttr, WeightAttr
from ir.core.facts import Trait
from ir.core.operation import Block, Op, Region, UnregisteredOp, Value
from ir.core.types import I1, FunctionType, IntegerType, Type
from ir.support.location import (
    UNKNOWN,
    CallSiteLocation,
    FusedLocation,
    Location,
    NameLocation,
    fuse_locations,
)
from ir.text import extras

_STRING_OR_ALIAS = re.compile(r'"(?:[^"\\\n]++|\\.)*"|([#!][\w$-]++)(?![.<])')


class PrintOptions(NamedTuple):
    generic: bool = False
    debuginfo: bool = False
    """Print every location whole. Otherwise only the source model's node names are printed."""
    local_scope: bool = False
    """Print the op alone, without the file's aliases and resources."""
    elide_larger_than: int | None = None
    """Leave out the data of constants with more elements than this. The result can't run."""
    hex_larger_than: int = HEX_ELEMENTS


def _names_only(location: Location) -> Location:
    kind = type(location)
    if kind is NameLocation or kind is FusedLocation or kind is CallSiteLocation:
        parts = fuse_locations(map(_names_only, location.children()))
        return NameLocation(location.name, parts) if isinstance(location, NameLocation) else parts
    return UNKNOWN


def _property_keys(op: Op) -> list[str]:
    if op.dialect is None or not op.dialect.upstream:
        return []
    declared = [SEGMENT_SIZES, *[field.key for field in op.attribute_fields.values()]]
    return sorted([key for key in declared if key in op.attributes])


def _name_hint(op: Op) -> str | None:
    """What MLIR calls the result."""
    if op.syntax == "alloc":
        return op.name.partition(".")[2]
    if op.syntax != "constant":
        return None
    value = op.attributes.get("value")
    if not isinstance(value, builtin.IntegerAttr) or value.value.bit_length() > 64:
        return "cst"
    if value.type == I1:
        return str(value)
    return f"c{value.value}_{value.type}" if isinstance(value.type, IntegerType) else f"c{value.value}"


class Printer:
    def __init__(self, options: PrintOptions, forms: Mapping[str, Callable[[Printer, Op], str | None]]) -> None:
        """`forms` give the text that follows an op's name, or None if only the generic form will do."""
        self.options = options
        self.weights: dict[str, WeightAttr] = {}
        self.indent = ""
        self._forms = {} if options.generic else forms
        self._blobs: dict[str, bytes] = {}
        self._names: dict[Value, str] = {}
        self._labels: dict[Block, str] = {}
        self._hints: dict[str, int] = {}
        self._numbered = self._arguments = 0
        # By identity, since hashing a type costs as much as printing it. Each entry keeps its key alive.
        self._texts: dict[int, tuple[object, str]] = {}

    def file(self, op: Op, resources: extras.Resources) -> str:
        """The op, with the aliases that it needs and a trailer of resources."""
        text = self.operation(op) + "\n"
        if self.options.local_scope:
            return text
        kept = extras.extras_of(op)
        text = self._aliases(kept.aliases, text) + text
        blobs = {name: f'"0x{blob.hex().upper()}"' for name, blob in self._blobs.items()}
        trailer = {extras.BLOBS: blobs} | kept.resources | resources
        return text + _format_resources({place: entries for place, entries in trailer.items() if entries})

    def _aliases(self, aliases: Mapping[str, Attribute | Type], text: str) -> str:
        """Aliases are written out as they are parsed, except inside the text of other dialects."""
        needed = set(_STRING_OR_ALIAS.findall(text)) if aliases else set()
        lines = []
        for name, value in reversed(list(aliases.items())):
            if name in needed:
                definition = str(value) if isinstance(value, Type) else self.attribute(value)
                needed.update(_STRING_OR_ALIAS.findall(definition))
                lines.append(f"{name} = {definition}\n")
        return "".join(reversed(lines))

    # Types and attributes.

    def type(self, type: Type) -> str:
        known = self._texts.get(id(type))
        if known is None:
            known = self._texts[id(type)] = type, str(type)
        return known[1]

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join([self.type(value.type) for value in values])

    def signature(self, op: Op) -> str:
        results = self.types(op.results)
        if len(op.results) != 1 or type(op.results[0].type) is FunctionType:
            results = f"({results})"
        return f"({self.types(op.operands)}) -> {results}"

    def attribute(self, attribute: Attribute) -> str:
        known = self._texts.get(id(attribute))
        if known is None:
            known = self._texts[id(attribute)] = attribute, self._attribute(attribute)
        return known[1]

    def _attribute(self, attribute: Attribute) -> str:
        if isinstance(attribute, ElementsAttr):
            return f"{self.elements(attribute)} : {self.type(attribute.type)}"
        if isinstance(attribute, builtin.DictAttr):
            return builtin.format_entries(attribute.entries, self.attribute)
        if isinstance(attribute, builtin.ArrayAttr):
            numbers = builtin.IntegerAttr, builtin.FloatAttr
            items = [item.brief() if isinstance(item, numbers) else self.attribute(item) for item in attribute.items]
            return f"[{', '.join(items)}]"
        return str(attribute)

    def elements(self, attribute: ElementsAttr) -> str:
        """Without the type."""
        limit = self.options.elide_larger_than
        is_splat = isinstance(attribute, DenseAttr) and attribute.is_splat
        if limit is not None and attribute.type.count > limit and not is_splat:
            return f"dense_resource<{ELIDED}>"
        if isinstance(attribute, DenseAttr):
            return attribute.literal(self.options.hex_larger_than)
        if isinstance(attribute, WeightAttr):
            self.weights.setdefault(attribute.name, attribute)
            return f"dense_resource<{attribute.name}>"
        assert isinstance(attribute, ResourceAttr)
        if attribute.name in attribute.blobs:
            self._blobs[attribute.name] = attribute.blobs[attribute.name]
        return f"dense_resource<{quote_if_needed(attribute.name)}>"

    def dictionary(self, op: Op, *left_out: str, prefix: str = " ") -> str:
        """The attributes that the form's own syntax doesn't show, after `prefix`; or nothing."""
        if not op.attributes:
            return ""
        entries = sorted([entry for entry in op.attributes.items() if entry[0] not in left_out])
        return prefix + builtin.format_entries(entries, self.attribute) if entries else ""

    def location(self, location: Location) -> str:
        if not self.options.debuginfo:
            location = _names_only(location)
            if location is UNKNOWN:
                return ""
        return f" loc({builtin.format_location(location)})"

    # Values, named as they first appear.

    def value(self, value: Value) -> str:
        if value not in self._names:
            owner = value.owner
            if isinstance(owner, Op):
                self._name_results(owner)
            elif owner.parent and owner.parent.blocks[0] is owner:
                self._names[value] = f"%arg{self._arguments}"
                self._arguments += 1
            else:
                self._names[value] = self._number()
        return self._names.get(value, "<<unknown value>>")

    def values(self, values: Iterable[Value]) -> str:
        names = self._names
        return ", ".join([names.get(value) or self.value(value) for value in values])

    def argument(self, value: Value, attributes: str = "") -> str:
        assert isinstance(value.owner, Block)
        location = self.location(value.owner.argument_locations.get(value.index, UNKNOWN))
        return f"{self.value(value)}: {self.type(value.type)}{attributes}{location}"

    def label(self, block: Block) -> str:
        return self._labels.get(block, "^<<unknown block>>")

    def _number(self) -> str:
        self._numbered += 1
        return f"%{self._numbered - 1}"

    def _name_results(self, op: Op) -> None:
        if len(op.results) != 1:
            name = self._number()
            self._names.update((result, f"{name}#{index}") for index, result in enumerate(op.results))
        elif self._forms and (hint := _name_hint(op)):
            repeats = self._hints[hint] = self._hints.get(hint, -1) + 1
            self._names[op.results[0]] = f"%{hint}_{repeats - 1}" if repeats else f"%{hint}"
        else:
            self._names[op.results[0]] = self._number()

    # Ops and regions.

    def operation(self, op: Op) -> str:
        head = ""
        if op.results:
            head = self.value(op.results[0])
            head = f"{head} = " if len(op.results) == 1 else f"{head[:-2]}:{len(op.results)} = "
        is_scope = bool(op.regions) and Trait.ISOLATED in op.traits
        if is_scope:
            outer = self._numbered, self._arguments, self._hints
            self._hints = dict(self._hints)
        form = self._forms.get(op.syntax or "")
        body = (form and form(self, op)) or self._generic(op)
        if is_scope:
            self._numbered, self._arguments, self._hints = outer
        return f"{head}{body}{self.location(op.location)}"

    def _generic(self, op: Op) -> str:
        text = f"{quote(op.name)}({self.values(op.operands)})"
        if op.successors:
            text += f"[{', '.join(map(self.label, op.successors))}]"
        keys: Iterable[str] = ()
        if isinstance(op, UnregisteredOp):
            text += f" <{self.attribute(op.properties)}>" if op.properties is not None else ""
        elif op.attributes and (keys := _property_keys(op)):
            text += f" <{builtin.format_entries([(key, op.attributes[key]) for key in keys], self.attribute)}>"
        if op.regions:
            text += f" ({', '.join([self.region(region) for region in op.regions])})"
        return f"{text}{self.dictionary(op, *keys)} : {self.signature(op)}"

    def region(self, region: Region, entry_label: bool = True, left_out: Op | None = None) -> str:
        """Without `entry_label`, the form has named the entry's arguments. `left_out` is an implied terminator."""
        self._labels.update((block, f"^bb{index}") for index, block in enumerate(region.blocks))
        outer = self.indent
        inner = self.indent = outer + "  "
        lines = ["{"]
        for index, block in enumerate(region.blocks):
            if index or (entry_label and (block.arguments or block.first is None)):
                lines.append(f"{outer}{self._labels[block]}{self._parameters(block.arguments)}:")
            lines += [inner + self.operation(op) for op in block if op is not left_out]
        self.indent = outer
        lines.append(outer + "}")
        return "\n".join(lines)

    def _parameters(self, arguments: Sequence[Value]) -> str:
        return f"({', '.join(map(self.argument, arguments))})" if arguments else ""


def _format_resources(resources: extras.Resources) -> str:
    sections: dict[str, list[str]] = {}
    for (section, group), entries in resources.items():
        lines = ",\n".join(f"      {quote_if_needed(key)}: {value}" for key, value in entries.items())
        sections.setdefault(section, []).append(f"    {quote_if_needed(group)}: {{\n{lines}\n    }}")
    blocks = ["  " + section + ": {\n" + ",\n".join(groups) + "\n  }" for section, groups in sections.items()]
    return "\n{-#\n" + ",\n".join(blocks) + "\n#-}\n" if blocks else ""

"""The file in the making: its names, its data, and the helpers that it needs."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from ir.codegen.c.expression import Expression, float_text, words_in
from ir.codegen.c.names import identifiers
from ir.codegen.c.portable.pointers import Constants, pointer_to, stored_type
from ir.core.types import F32, F64, Type
from ir.dialects import func, memref
from ir.support.lazy import Array, np
from ir.target.c_sizes import HELPERS

LINE_WIDTH = 120
_FLOATS: dict[Type, str] = {F32: "float", F64: "double"}
_LONGEST_LAYER_NAME = 32


class Parameter(NamedTuple):
    name: str
    c_type: str
    fields: tuple[str, ...] = ()
    """Of the struct that it points to. They are reached by name, whatever a pointer's width."""


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    has_status: bool = True
    """Whether the C function returns the status. One that cannot fail doesn't."""


@dataclass
class Data:
    """A global array."""

    op: memref.Global
    address: Expression
    is_aligned: bool = False
    """Whether something reads it as other than its own elements, and so needs the alignment that it asks for."""

    def __str__(self) -> str:
        op, type = self.op, self.op.memref_type
        declarator = f"{self.address.c_type.removesuffix('*')}{self.address.text}[{max(type.count, 1)}]"
        if op.initial_value is None:
            return f"extern {declarator};"
        if self.is_aligned and (op.alignment or 1) > type.element.byte_size:
            declarator += f" ALIGNED({op.alignment})"
        numbers = _numbers(op.contents().reshape(-1), _FLOATS.get(type.element)) or ["0"]
        count = max(1, (LINE_WIDTH - 4) // (max(map(len, numbers)) + 2))
        rows = (", ".join(numbers[at : at + count]) for at in range(0, len(numbers), count))
        return f"static {declarator} = {{\n    " + ",\n    ".join(rows) + "\n};"


def _numbers(array: Array, float_type: str | None) -> list[str]:
    if float_type:
        return [float_text(number, float_type) for number in array.tolist()]
    is_half = array.itemsize == 2 and array.dtype.kind not in "iu"
    integers = array.view(np.uint16 if is_half else f"i{array.itemsize}").tolist()
    return ["INT64_MIN" if number == -(1 << 63) else str(number) for number in integers]


@cache
def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8").strip()


def _helpers(used: set[str]) -> Iterator[str]:
    """Those paragraphs of helpers.c that are needed, last first. Each may call earlier ones."""
    for paragraph in reversed(_read("helpers.c").split("\n\n")):
        if re.findall(r"(\w+)\(", paragraph)[0] in used:
            used |= words_in(paragraph)
            yield paragraph


def comment(text: str) -> str:
    lines = textwrap.wrap(text, LINE_WIDTH - 6, break_long_words=False, break_on_hyphens=False)
    return "/* " + "\n * ".join(lines) + " */"


def listed(start: str, items: Sequence[str], end: str) -> str:
    """With commas between them, on as many lines as they need."""
    lines = [start]
    for at, item in enumerate(items):
        text = item + ("," if at + 1 < len(items) else end)
        if at and len(lines[-1]) + len(text) + 5 > LINE_WIDTH:
            lines.append("       ")
        lines[-1] += " " * bool(at) + text
    return "\n".join(lines) + end * (not items)


def layer_name(node: str) -> str:
    """The end of its path. TFLite's converter also joins the names of all the nodes that it merged."""
    path = node.partition(";")[0]
    while len(path) > _LONGEST_LAYER_NAME and "/" in path:
        path = path.partition("/")[2]
    return path


class Unit:
    """Only what is asked for gets written: a function or a global that nothing names is left out."""

    def __init__(self, declared: set[str], renames: Mapping[str, str]) -> None:
        """`declared` are the words of the header. `renames` gives other names to the C functions that are called."""
        self.declared, self.renames = declared, renames
        self.signatures: dict[func.Func, Signature] = {}
        self.constants = Constants()
        self.prototypes: list[str] = []
        self.definitions: list[str | Data] = []
        """Each after those that it names."""
        self.data: dict[str, Data] = {}
        """By their names in C."""
        self.size_names: dict[str, str] = {}
        """The constant that gives each named size's place in the table of a run."""
        self._globals: dict[memref.Global, Data] = {}
        self._taken = declared | set(renames.values())
        self._undefined: list[Data] = []

    def name(self, kind: str, wanted: str) -> str:
        """A new name at the top of the file. `kind` keeps it apart from C's own."""
        name = stem = f"{kind}_{identifiers([layer_name(wanted)])[0].rstrip('_')}"
        count = 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name

    def is_taken(self, name: str) -> bool:
        return name in self._taken

    def address(self, op: memref.Global, role: str, layer: str) -> Expression:
        if op not in self._globals:
            name = op.sym_name if op.initial_value is None else self.name(role, layer)
            data = Data(op, Expression(name, pointer_to(stored_type(op.memref_type.element), op.constant)))
            self._globals[op] = self.data[name] = data
            self._undefined.append(data)
        return self._globals[op].address

    def define(self, text: str) -> None:
        """Add a function, after the data that it is the first to name."""
        words = words_in(text)
        self.definitions += [*(data for data in self._undefined if data.address.text in words), text]
        self._undefined = [data for data in self._undefined if data.address.text not in words]

    def text(self, heading: str, header: str) -> str:
        used = words_in("\n".join(each for each in self.definitions if isinstance(each, str)))
        if any(data.is_aligned for data in self.data.values()):
            used.add("ALIGNED")
        parts = [f'{comment(heading)}\n#include "{header}"', _read("prelude.c"), *reversed([*_helpers(used)])]
        if "graft_min" not in self.declared and used & {"graft_min", "graft_max", "graft_floordiv"}:
            parts.append(HELPERS.strip())
        if self.size_names:
            parts.append("enum {\n    " + ",\n    ".join(self.size_names.values()) + "\n};")
        parts += ["\n".join(self.prototypes)] if self.prototypes else []
        return "\n\n".join([*parts, *map(str, self.definitions)]) + "\n"

"""One LLVM module in the making: its types, symbols, declarations and globals, all as text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from ir.core.attributes import UnitAttr
from ir.core.elements import INLINE_BYTES, DenseAttr
from ir.core.types import (
    DYNAMIC,
    FloatType,
    IndexType,
    IntegerType,
    MemRefType,
    OpaqueType,
    Type,
    VectorType,
    element_of,
)
from ir.dialects import func, memref
from ir.dialects.arith.base import is_unranked
from ir.dialects.memref.base import layout_of
from ir.dialects.rt import POINTER
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array
from ir.target.host import Cpu

MAX_LANES = 4096
"""Far beyond any register; LLVM takes minutes on, or aborts at, much longer vectors."""

# Half-width floats travel as their bits, so that no conversion is left to a run-time library.
_FLOATS = {"f16": "i16", "bf16": "i16", "f32": "float", "f64": "double"}
_ESCAPED = re.compile(rb'[^ -~]|["\\]')


def quote(data: str | bytes) -> str:
    """An LLVM string literal."""
    raw = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    return '"' + _ESCAPED.sub(lambda match: b"\\%02X" % match[0][0], raw).decode() + '"'


class Weight(NamedTuple):
    """Read-only data that the code refers to, and that whoever links it must supply."""

    array: Array
    alignment: int


class LLVMModule:
    """Only what is asked for gets emitted: a function or a global that nothing names is left out."""

    def __init__(
        self,
        machine: Cpu,
        exports: Mapping[str, str] | None = None,
        renames: Mapping[str, str] | None = None,
        prefix: str = "graft",
        index_bits: int | None = None,
    ) -> None:
        self.machine = machine
        self.exports = exports or {}
        self.renames = renames or {}
        self.prefix = prefix
        self.index_bits = index_bits or machine.index_bits
        self.index = f"i{self.index_bits}"
        self.definitions: dict[str, str] = {}
        """Top-level text by the symbol that it declares or defines."""
        self.imports: list[str] = []
        """The C functions and variables that the code names, apart from `weights`."""
        self.weights: dict[str, Weight] = {}
        self.functions: dict[func.Func, str] = {}
        self.jobs: dict[str, str] = {}
        """The symbols of the functions that the thread pool calls, by their code."""
        self.pending: list[func.Func] = []
        self._globals: dict[memref.Global, str] = {}
        # By identity, since hashing a type costs more than all the rest of an op's translation.
        self._types: dict[int, str] = {}
        self._seen_types: list[Type] = []

    @property
    def text(self) -> str:
        """The definitions so far."""
        return "\n".join([*self.definitions.values(), ""])

    def type(self, type: Type) -> str:
        """The LLVM type of a value."""
        text = self._types.get(id(type))
        if text is None:
            text = self._types[id(type)] = self._convert(type)
            self._seen_types.append(type)
        return text

    def _convert(self, type: Type) -> str:
        match type:
            case IndexType():
                return self.index
            case VectorType(scalable=()) if 0 < type.count <= MAX_LANES:
                return f"<{type.count} x {self.type(type.element)}>"
            case FloatType(name=name) if name in _FLOATS:
                return _FLOATS[name]
            case IntegerType(width=width) if 0 < width <= 64:
                return f"i{width}"
            case MemRefType() if type.layout is None and type.is_sized:
                return "ptr"
            case MemRefType() if layout := layout_of(type):
                # The offset is part of the pointer. Then come the sizes and strides that the type leaves open.
                unknown = type.shape.count(DYNAMIC) + (layout.strides.count(None) if type.layout else 0)
                return f"{{ptr{f', {self.index}' * unknown}}}" if unknown else "ptr"
            case OpaqueType() if type == POINTER:
                return "ptr"
        raise UnsupportedError(f"type '{type}' has no form in machine code")

    def storage(self, element: Type) -> str:
        """The LLVM type of a buffer's element: whole bytes, and the same on every target."""
        if isinstance(element, IntegerType | IndexType):
            self.type(element)
            return f"i{element.byte_size * 8}"
        if isinstance(element, FloatType) or element == POINTER:
            return self.type(element)
        if isinstance(element, VectorType):
            self.type(element)
            # An LLVM vector would be padded to a power of two.
            return f"[{element.count} x {self.storage(element.element)}]"
        raise UnsupportedError(f"a buffer of '{element}' has no form in machine code")

    def parameter_type(self, type: Type) -> str:
        """For an external function, which may also take MLIR's unranked memref: a rank and a descriptor."""
        return "{i64, ptr}" if is_unranked(type, "memref") else self.type(type)

    def result_type(self, types: tuple[Type, ...] | list[Type]) -> str:
        texts = [self.type(type) for type in types]
        return "void" if not texts else texts[0] if len(texts) == 1 else f"{{{', '.join(texts)}}}"

    def declare(self, name: str, result: str, parameters: str) -> str:
        """The symbol of an external function or an intrinsic."""
        name = self.renames.get(name, name)
        if name not in self.definitions:
            self.definitions[name] = f"declare {result} @{quote(name)}({parameters})"
            if not name.startswith("llvm."):
                self.imports.append(name)
        return f"@{quote(name)}"

    def function(self, function: func.Func) -> str:
        """The symbol of a function of the module, which will be emitted."""
        symbol = self.functions.get(function)
        if symbol is None:
            name, type = function.sym_name, function.function_type
            if not name or name.startswith("llvm.") or "\0" in name:
                raise function.error(f"cannot be compiled under the name '{name}'")
            if function.is_declaration:
                parameters = ", ".join(map(self.parameter_type, type.inputs))
                symbol = self.declare(name, self.result_type(type.results), parameters)
            else:
                # The dot keeps internal names apart from those of C.
                symbol = "@" + quote(self.exports.get(name) or f"{self.prefix}.{name}")
                self.pending.append(function)
            self.functions[function] = symbol
        return symbol

    def constant_bytes(self, data: bytes, alignment: int = 1) -> str:
        """The symbol of new read-only data."""
        return self.data(f"[{len(data)} x i8]", f"c{quote(data)}", alignment)

    def data(self, type: str, value: str, alignment: int, kind: str = "constant") -> str:
        name = f"data.{len(self.definitions)}"
        self.definitions[name] = f"@{name} = private {kind} {type} {value}, align {alignment}"
        return f"@{name}"

    def global_address(self, op: memref.Global) -> str:
        if op not in self._globals:
            self._globals[op] = self._define_global(op)
        return self._globals[op]

    def _define_global(self, op: memref.Global) -> str:
        type, initial = op.memref_type, op.initial_value
        self.storage(type.element)
        alignment = max(op.alignment or 1, element_of(type.element).byte_size)
        if type.layout is not None or alignment > 2**16:
            raise op.error("cannot be compiled with this layout or alignment")
        if initial is None:
            self.definitions[op.sym_name] = f"@{quote(op.sym_name)} = external global i8"
            self.imports.append(op.sym_name)
            return f"@{quote(op.sym_name)}"
        kind = "constant" if op.constant else "global"
        is_zero = isinstance(initial, UnitAttr) or (isinstance(initial, DenseAttr) and not any(initial.data))
        if op.constant and type.byte_size > INLINE_BYTES:
            name = f"{self.prefix}_weight_{len(self.weights)}"
            self.weights[name] = Weight(op.contents(), max(alignment, self.machine.alignment))
            self.definitions[name] = f"@{quote(name)} = external constant [{type.byte_size} x i8]"
            return f"@{quote(name)}"
        value = "zeroinitializer" if is_zero else f"c{quote(op.contents().tobytes())}"
        return self.data(f"[{type.byte_size} x i8]", value, alignment, kind)

"""Writes one LLVM function as text. An object model would cost ten times as much for each op."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ir.codegen import emitters
from ir.codegen.llvm.addresses import Addresses
from ir.codegen.llvm.module import LLVMModule
from ir.core.facts import Trait
from ir.core.operation import Block, Value
from ir.core.types import Type, VectorType
from ir.support.errors import UnsupportedError

Emitters = emitters.Emitters["Emitter", str]
"""What stands for a value is an LLVM operand."""

_MANGLED = {"float": "f32", "double": "f64", "ptr": "p0"}


def lanes_of(type: Type) -> int:
    """The length of the LLVM vector, into which all axes are flattened; 0 for a scalar."""
    return type.count if isinstance(type, VectorType) else 0


def vector_of(lanes: int, element: str) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def splat(lanes: int, element: str, literal: object) -> str:
    """A constant with `literal` in every lane."""
    return f"splat ({element} {literal})" if lanes else str(literal)


def mangle(type: str) -> str:
    """An LLVM type as it is spelled in the name of an intrinsic."""
    lanes, _, element = type.strip("<>").rpartition(" x ")
    return (f"v{lanes}" if lanes else "") + _MANGLED.get(element, element)


class Emitter:
    def __init__(self, module: LLVMModule, emitters: Emitters) -> None:
        self.module = module
        self.type = module.type
        self.index = module.index
        self.values: dict[Value, str] = {}
        """The LLVM operand for each value: a name or a literal."""
        self.pointers: dict[Value, str] = {}
        """Of the memrefs of unknown shape that were made from one."""
        self.lines: list[str] = []
        self.allocas: list[str] = []
        self.stack_bytes = 0
        self.has_dynamic_alloca = False
        self.block = "entry"
        """The label of the block being written."""
        self.state: dict[Any, Any] = {}
        """What emitters keep for the length of a function, under keys of their choice."""
        self.scopes: list[dict[Any, str]] = []
        """For each block that is being emitted, outermost first: operands that the rest of it may use again."""
        self.addresses = Addresses(self.lines, self.name) if module.machine.is_x86 else None
        """None where LLVM reduces the addresses: Arm has modes that only it can choose well."""
        self._emitters = emitters
        self._names = 0

    @property
    def body(self) -> str:
        return "\n".join(["entry:", *self.allocas, *self.lines])

    def name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def emit(self, instruction: str) -> None:
        self.lines.append(instruction)

    def compute(self, instruction: str) -> str:
        """Emit an instruction, and give the name of its result."""
        self._names += 1
        name = f"%v{self._names}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def typed(self, value: Value) -> str:
        """`TYPE OPERAND`"""
        return f"{self.type(value.type)} {self.values[value]}"

    def call(
        self, name: str, result: str, *arguments: tuple[str, str], flags: str = "", variadic_after: int = 0
    ) -> str:
        """Call an intrinsic or a C function with (type, operand) pairs. Gives "" for a void one."""
        types = [type for type, _ in arguments]
        parameters = ", ".join([*types[:variadic_after], "..."] if variadic_after else types)
        callee = f"({parameters}) " * bool(variadic_after) + self.module.declare(name, result, parameters)
        text = f"call {flags}{result} {callee}({', '.join([' '.join(argument) for argument in arguments])})"
        if result != "void":
            return self.compute(text)
        self.lines.append(text)
        return ""

    def alloca(self, type: str, alignment: int = 8) -> str:
        """A stack slot, made in the entry block."""
        name = self.name()
        self.allocas.append(f"{name} = alloca {type}, align {alignment}")
        return name

    def label(self, stem: str) -> str:
        """A new label, without the `%`."""
        self._names += 1
        return f"{stem}{self._names}"

    def start(self, label: str) -> None:
        """Begin a block. The one before must have ended."""
        self.lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.lines.append(f"br label %{label}")

    def branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.lines.append(f"br i1 {condition}, label %{if_true}, label %{if_false}")

    def reserve(self) -> int:
        """The position of an empty line, for a phi that can only be written later."""
        self.lines.append("")
        return len(self.lines) - 1

    @contextmanager
    def repeat(self, count: str) -> Iterator[str]:
        """A loop around what is emitted inside. Yields the counter, from 0 to below `count`."""
        before, head, body, done = self.block, self.label("head"), self.label("body"), self.label("done")
        counter = self.name()
        self.jump(head)
        self.start(head)
        phi = self.reserve()
        self.branch(self.compute(f"icmp slt {self.index} {counter}, {count}"), body, done)
        self.start(body)
        yield counter
        following = self.compute(f"add {self.index} {counter}, 1")
        self.lines[phi] = f"{counter} = phi {self.index} [0, %{before}], [{following}, %{self.block}]"
        self.jump(head)
        self.start(done)

    def emit_block(self, block: Block, arguments: Sequence[str] = ()) -> list[str]:
        """Emit a block's ops, and give the operands of its terminator, which is emitted only if it has an emitter."""
        values, emitters = self.values, self._emitters
        values.update(zip(block.arguments, arguments, strict=True))
        self.scopes.append({})
        op = block.first
        while op is not None:
            emit = emitters.get(type(op))
            if emit is not None:
                try:
                    outcome = emit(self, op)
                except UnsupportedError as failure:
                    raise op.error(f"cannot be compiled: {failure}") from None
                if outcome is not None:
                    values[op.results[0]] = outcome
            elif Trait.TERMINATOR not in op.traits:
                raise op.error("cannot be compiled: nothing lowers it to machine code")
            op = op.next
        self.scopes.pop()
        last = block.last
        return [values[value] for value in last.operands] if last and Trait.TERMINATOR in last.traits else []

"""Functions that call a driver, written straight in LLVM IR, so that they need no C compiler and no vendor's headers.

An operand is its type and its value, as LLVM spells them: `"i32 0"`, `"ptr %v3"`. Pointers and sizes have 64 bits.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ir.codegen.llvm.emitter import Emitter, Emitters
from ir.codegen.llvm.module import LLVMModule
from ir.target.host import MACHINES
from ir.target.marks import Mark

__all__ = ["HostFunction", "HostModule"]

_SUCCESS = "i32 0"


def _split(operand: str) -> tuple[str, str]:
    type, _, value = operand.partition(" ")
    return type, value


class HostModule(LLVMModule):
    """Its `text` suits any 64-bit host. A function that it calls and doesn't define is declared from the call."""

    def __init__(self) -> None:
        super().__init__(MACHINES["aarch64"])

    def string(self, text: str | bytes) -> str:
        """It ends with a zero. Bytes start on a word, as a driver expects of binary code."""
        data, alignment = (text.encode(), 1) if isinstance(text, str) else (text, 8)
        return f"ptr {self.constant_bytes(data + bytes(1), alignment)}"

    def pointers(self, items: Sequence[str]) -> str:
        return "ptr " + self.data(f"[{len(items)} x ptr]", f"[{', '.join(items)}]", 8)

    @contextmanager
    def define(self, name: str, *types: str) -> Iterator[HostFunction]:
        """A function that returns a status."""
        emitter = Emitter(self, Emitters())
        function = HostFunction(self, emitter, [f"{type} {emitter.name()}" for type in types])
        yield function
        function.leave(_SUCCESS)
        self.definitions[name] = f"define i32 @{name}({', '.join(function.parameters)}) {{\n{emitter.body}\n}}"


class HostFunction:
    def __init__(self, module: HostModule, emitter: Emitter, parameters: list[str]) -> None:
        self.module, self._e, self.parameters = module, emitter, parameters
        self._cleanups: list[tuple[bool, str, Sequence[str]]] = []

    def _value(self, type: str, instruction: str) -> str:
        return f"{type} {self._e.compute(instruction)}"

    # Memory and arithmetic.

    def slot(self, words: int = 1) -> str:
        """Stack space for some 8-byte words."""
        return f"ptr {self._e.alloca(f'[{words} x i64]')}"

    def holding(self, value: str) -> str:
        """A slot with `value` in it."""
        self.store(value, slot := self.slot())
        return slot

    def word(self, pointer: str, index: int | str) -> str:
        """The address of an 8-byte word after `pointer`."""
        return self._value("ptr", f"getelementptr i64, {pointer}, {'i64 ' * isinstance(index, int)}{index}")

    def advance(self, pointer: str, bytes: str) -> str:
        return self._value("ptr", f"getelementptr i8, {pointer}, {bytes}")

    def load(self, type: str, pointer: str) -> str:
        return self._value(type, f"load {type}, {pointer}")

    def store(self, value: str, pointer: str) -> None:
        self._e.emit(f"store {value}, {pointer}")

    def atomic(self, opcode: str, value: str, pointer: str) -> str:
        """Combine `value` into memory, as by "xchg" or "add", and give what was there."""
        return self._value(_split(value)[0], f"atomicrmw {opcode} {pointer}, {value} seq_cst")

    def binary(self, opcode: str, a: str, b: str) -> str:
        return self._value(_split(a)[0], f"{opcode} {a}, {_split(b)[1]}")

    def compare(self, predicate: str, a: str, b: str) -> str:
        return self._value("i1", f"icmp {predicate} {a}, {_split(b)[1]}")

    def convert(self, opcode: str, value: str, type: str) -> str:
        return self._value(type, f"{opcode} {value} to {type}")

    def select(self, condition: str, a: str, b: str) -> str:
        return self._value(_split(a)[0], f"select {condition}, {a}, {b}")

    # Calls and their statuses.

    def call(self, name: str, *arguments: str, result: str = "i32") -> str:
        returned = self._e.call(name, result, *map(_split, arguments))
        return f"{result} {returned}" if returned else _SUCCESS

    def mark(self, mark: Mark) -> None:
        """What the C statement from `Region.mark` does."""
        if mark:
            self._e.compute(f"call i32 inttoptr (i64 {mark.clock} to ptr)(i64 {mark.number})")

    def format(self, text: str, size: str, template: str, *arguments: str) -> None:
        """C's `snprintf`."""
        fixed = [text, size, self.module.string(template)]
        self._e.call("snprintf", "i32", *map(_split, [*fixed, *arguments]), variadic_after=len(fixed))

    def check(self, name: str, *arguments: str) -> None:
        """Call a function that returns a status, and fail with any but success."""
        self.check_status(self.call(name, *arguments))

    def check_status(self, status: str) -> None:
        self.fail_if(self.compare("ne", status, _SUCCESS), status)

    def fail_if(self, condition: str, status: str) -> None:
        with self.when(condition):
            self.leave(status)
            self._e.start(self._e.label("unreachable"))

    def allocate(self, words: str, out_of_memory: int) -> str:
        """Zeroed words on the heap, which are freed if the function fails."""
        memory = self.call("calloc", words, "i64 8", result="ptr")
        self.fail_if(self.compare("eq", memory, "ptr null"), f"i32 {out_of_memory}")
        self.on_failure("free", memory)
        return memory

    def on_exit(self, name: str, *arguments: str) -> None:
        """From here on, every way out makes this call, the latest first. Its status counts if all else went well."""
        self._cleanups.append((True, name, arguments))

    def on_failure(self, name: str, *arguments: str) -> None:
        self._cleanups.append((False, name, arguments))

    def leave(self, status: str) -> None:
        has_failed = status != _SUCCESS
        for always, name, arguments in reversed(self._cleanups):
            if always or has_failed:
                outcome = self.call(name, *arguments, result="void" if name == "free" else "i32")
                status = status if has_failed else self.select(self.compare("eq", status, _SUCCESS), outcome, status)
        self._e.emit(f"ret {status}")

    # Control flow.

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        e = self._e
        e.branch(_split(condition)[1], then := e.label("then"), done := e.label("done"))
        e.start(then)
        yield
        e.jump(done)
        e.start(done)

    @contextmanager
    def repeat(self, count: str) -> Iterator[str]:
        """Gives each `i64` below `count`."""
        with self._e.repeat(_split(count)[1]) as counter:
            yield f"i64 {counter}"

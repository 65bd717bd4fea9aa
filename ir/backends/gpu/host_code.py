"""Writes host functions in LLVM IR, so that the GPU back ends need neither a C compiler nor a vendor's headers.

An operand is its type and its value, as LLVM spells them: `"i32 0"`, `"ptr %v3"`. Pointers and sizes have 64 bits.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

NULL = "ptr null"
SUCCESS = "i32 0"


def i32(number: int) -> str:
    return f"i32 {number}"


def i64(number: int) -> str:
    return f"i64 {number}"


def _type(operand: str) -> str:
    return operand.partition(" ")[0]


def _bare(operand: str) -> str:
    return operand.partition(" ")[2]


class Unit:
    """One module. A function that it calls and doesn't define is declared from the call."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self._definitions: dict[str, str] = {}

    def __str__(self) -> str:
        declarations = (text for name, text in self.declarations.items() if name not in self._definitions)
        return "\n".join([*declarations, *self._definitions.values(), ""])

    def _constant(self, initializer: str) -> str:
        name = f"constant.{len(self._definitions)}"
        self._definitions[name] = f"@{name} = private constant {initializer}"
        return f"ptr @{name}"

    def string(self, text: str) -> str:
        escaped = text.replace("\\", "\\5C").replace('"', "\\22").replace("\n", "\\0A").replace("\t", "\\09")
        return self._constant(f'[{len(text.encode()) + 1} x i8] c"{escaped}\\00"')

    def pointers(self, items: Sequence[str]) -> str:
        return self._constant(f"[{len(items)} x ptr] [{', '.join(items)}]")

    @contextmanager
    def function(self, name: str, *types: str) -> Iterator[Function]:
        """Defines a function that returns a status."""
        function = Function(self, types)
        yield function
        function.leave(SUCCESS, failed=False)
        body = "\n".join([*function.slots, *function.lines])
        self._definitions[name] = f"define i32 @{name}({', '.join(function.parameters)}) {{\n{body}\n}}"


class Function:
    def __init__(self, unit: Unit, types: Sequence[str]) -> None:
        self.unit = unit
        self.parameters = [f"{type} %a{number}" for number, type in enumerate(types)]
        self.slots = ["entry:"]
        self.lines: list[str] = []
        self._serials = itertools.count()
        self._cleanups: list[tuple[bool, str, Sequence[str]]] = []

    def _value(self, type: str, instruction: str) -> str:
        name = f"%v{next(self._serials)}"
        self.lines.append(f"{name} = {instruction}")
        return f"{type} {name}"

    # Memory and arithmetic.

    def slot(self, words: int = 1) -> str:
        """Stack space for some 8-byte words."""
        name = f"%v{next(self._serials)}"
        self.slots.append(f"{name} = alloca [{words} x i64]")
        return f"ptr {name}"

    def holding(self, value: str) -> str:
        """A slot with `value` in it."""
        self.store(value, slot := self.slot())
        return slot

    def word(self, pointer: str, index: int | str) -> str:
        """The address of an 8-byte word after `pointer`."""
        return self._value("ptr", f"getelementptr i64, {pointer}, {i64(index) if isinstance(index, int) else index}")

    def advance(self, pointer: str, bytes: str) -> str:
        return self._value("ptr", f"getelementptr i8, {pointer}, {bytes}")

    def load(self, type: str, pointer: str) -> str:
        return self._value(type, f"load {type}, {pointer}")

    def store(self, value: str, pointer: str) -> None:
        self.lines.append(f"store {value}, {pointer}")

    def exchange(self, value: str, pointer: str) -> str:
        """Store atomically, and give what was there."""
        return self._value(_type(value), f"atomicrmw xchg {pointer}, {value} seq_cst")

    def binary(self, opcode: str, a: str, b: str) -> str:
        return self._value(_type(a), f"{opcode} {a}, {_bare(b)}")

    def compare(self, predicate: str, a: str, b: str) -> str:
        return self._value("i1", f"icmp {predicate} {a}, {_bare(b)}")

    def convert(self, opcode: str, value: str, type: str) -> str:
        return self._value(type, f"{opcode} {value} to {type}")

    def select(self, condition: str, a: str, b: str) -> str:
        return self._value(_type(a), f"select {condition}, {a}, {b}")

    # Calls and their statuses.

    def call(self, name: str, *arguments: str, result: str = "i32") -> str:
        self.unit.declarations[name] = f"declare {result} @{name}({', '.join(map(_type, arguments))})"
        instruction = f"call {result} @{name}({', '.join(arguments)})"
        if result != "void":
            return self._value(result, instruction)
        self.lines.append(instruction)
        return SUCCESS

    def check(self, name: str, *arguments: str) -> None:
        """Call a function that returns a status, and fail with any but success."""
        self.check_status(self.call(name, *arguments))

    def check_status(self, status: str) -> None:
        self.fail_if(self.compare("ne", status, SUCCESS), status)

    def fail_if(self, condition: str, status: str) -> None:
        with self.when(condition):
            self.leave(status, failed=True)

    def allocate(self, words: str, out_of_memory: int) -> str:
        """Zeroed words on the heap, which are freed if the function fails."""
        memory = self.call("calloc", words, i64(8), result="ptr")
        self.fail_if(self.compare("eq", memory, NULL), i32(out_of_memory))
        self.on_failure("free", memory)
        return memory

    def on_exit(self, name: str, *arguments: str) -> None:
        """From here on, every way out makes this call, the latest first. Its status counts if all else went well."""
        self._cleanups.append((True, name, arguments))

    def on_failure(self, name: str, *arguments: str) -> None:
        self._cleanups.append((False, name, arguments))

    def leave(self, status: str, failed: bool) -> None:
        for always, name, arguments in reversed(self._cleanups):
            if always or failed:
                outcome = self.call(name, *arguments, result="void" if name == "free" else "i32")
                status = status if failed else self.select(self.compare("eq", status, SUCCESS), outcome, status)
        self.lines.append(f"ret {status}")

    # Control flow.

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        name = f"if{next(self._serials)}"
        self.lines += [f"br {condition}, label %{name}, label %{name}.end", f"{name}:"]
        yield
        if not self.lines[-1].startswith("ret "):
            self.lines.append(f"br label %{name}.end")
        self.lines.append(f"{name}.end:")

    @contextmanager
    def repeat(self, count: str) -> Iterator[str]:
        """Gives each `i64` below `count`."""
        name, counter = f"loop{next(self._serials)}", self.holding(i64(0))
        self.lines += [f"br label %{name}", f"{name}:"]
        index = self.load("i64", counter)
        more = self.compare("ult", index, count)
        self.lines += [f"br {more}, label %{name}.body, label %{name}.end", f"{name}.body:"]
        yield index
        self.store(self.binary("add", index, i64(1)), counter)
        self.lines += [f"br label %{name}", f"{name}.end:"]

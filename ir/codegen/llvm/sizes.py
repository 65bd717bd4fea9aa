"""Named sizes as machine code. What depends only on the run's dims is computed once, where the function starts."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from enum import IntEnum
from functools import partial

from ir.codegen.llvm.emitter import Emitter
from ir.core.sizes import Size
from ir.core.sizes.algebra import Operation
from ir.dialects import rt
from ir.support.errors import UnsupportedError


class _Life(IntEnum):
    """How long a value that has been computed stays right."""

    RUN = 0
    BLOCK = 1
    """It depends on a size with one definition, which is in this function."""
    USE = 2


class _Table:
    def __init__(self, e: Emitter, op: rt.SizeTable) -> None:
        self.e, self.pointer = e, e.values[op.table]
        self._slots = {name: slot for slot, name in enumerate(op.names)}
        self._name_lives = dict.fromkeys(op.defined, _Life.BLOCK) | dict.fromkeys(op.volatile, _Life.USE)
        self._lives: dict[str, _Life] = {}
        self._line, self._hoisted = e.reserve(), e.scopes[-1]

    def operand(self, size: Size) -> str:
        if not (operand := self._known(size)):
            operand = size.fold(lambda number: str(_saturated(self.e, number)), self._name, self._operate)
            self._remember(size, operand)
        return operand

    def _known(self, key: Hashable) -> str | None:
        return next((scope[key] for scope in self.e.scopes if key in scope), None)

    def _remember(self, key: Hashable, operand: str) -> None:
        if (life := self._lives.get(operand, _Life.RUN)) != _Life.USE:
            (self._hoisted if life == _Life.RUN else self.e.scopes[-1])[key] = operand

    def _step(self, key: Hashable, life: _Life, compute: Callable[[], str]) -> str:
        if operand := self._known(key):
            return operand
        lines, first = self.e.lines, len(self.e.lines)
        self._lives[operand := compute()] = life
        if life == _Life.RUN:
            lines[self._line] = "\n".join([lines[self._line], *lines[first:]])
            del lines[first:]
        self._remember(key, operand)
        return operand

    def _name(self, name: str) -> str:
        if name not in self._slots:
            raise UnsupportedError(f"nothing gives the size '{name}' a value")
        return self._step(name, self._name_lives.get(name, _Life.RUN), partial(self._load, self._slots[name]))

    def _load(self, slot: int) -> str:
        e = self.e
        value = e.compute(f"load i64, ptr {e.compute(f'getelementptr i64, ptr {self.pointer}, i32 {slot}')}")
        return value if e.index == "i64" else e.compute(f"trunc i64 {value} to {e.index}")

    def _operate(self, kind: Operation, a: str, b: str) -> str:
        life = max(self._lives.get(a, _Life.RUN), self._lives.get(b, _Life.RUN))
        return self._step((kind, a, b), life, partial(_operation, self.e, kind, a, b))


def _saturated(e: Emitter, number: int) -> int:
    """A bound such as a slice's "to the end" may be too wide for an index."""
    largest = (1 << e.module.index_bits - 1) - 1
    return max(-largest, min(number, largest))


def _operation(e: Emitter, kind: Operation, a: str, b: str) -> str:
    type = e.index
    if kind in ("add", "mul"):
        return e.compute(f"{kind} {type} {a}, {b}")
    if kind != "floordiv":
        return e.call(f"llvm.s{kind}.{type}", type, (type, a), (type, b))
    if b.isdigit() and int(b).bit_count() == 1:
        return e.compute(f"ashr {type} {a}, {int(b).bit_length() - 1}")
    # This runs before the sizes are checked, so nothing may trap. For a divisor of -1, 0 or 1 the answer is a * b.
    is_tiny = e.compute(f"icmp ult {type} {e.compute(f'add {type} {b}, 1')}, 3")
    divisor = e.compute(f"select i1 {is_tiny}, {type} 1, {type} {b}")
    quotient, rest = (e.compute(f"{each} {type} {a}, {divisor}") for each in ("sdiv", "srem"))
    is_negative = e.compute(f"icmp slt {type} {e.compute(f'xor {type} {rest}, {divisor}')}, 0")
    rounded_up = e.compute(f"and i1 {is_negative}, {e.compute(f'icmp ne {type} {rest}, 0')}")
    floor = e.compute(f"sub {type} {quotient}, {e.compute(f'zext i1 {rounded_up} to {type}')}")
    return e.compute(f"select i1 {is_tiny}, {type} {e.compute(f'mul {type} {a}, {b}')}, {type} {floor}")


def use_table(e: Emitter, op: rt.SizeTable) -> None:
    e.state[_Table] = _Table(e, op)


def size_operand(e: Emitter, size: int) -> int | str:
    """The number, or else the index that holds it."""
    if not isinstance(size, Size):
        return _saturated(e, size)
    if _Table not in e.state:
        raise UnsupportedError(f"the size {size} has no value until 'unpacked-api' has run")
    table: _Table = e.state[_Table]
    return table.operand(size)

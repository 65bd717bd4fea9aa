"""Writes C99 statements for blocks of scalar ops on flat buffers. OpenCL C overrides what it spells differently."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ir.codegen.c.expression import Expression, infix, prefix
from ir.codegen.emitters import Emitters
from ir.core.facts import Trait
from ir.core.operation import Op, Value
from ir.core.types import F32, F64, I1, I8, INDEX, IntegerType, Type
from ir.dialects.arith import known_integer
from ir.support.errors import UnsupportedError

_LONGEST_INLINE = 48
"""A longer expression gets a variable."""


class CWriter:
    """The IR's integers have no sign. Each is held as signed or as unsigned, whichever its op gave."""

    def __init__(self, emitters: Emitters[CWriter, Expression], index_bits: int) -> None:
        self.lines: list[str] = []
        self.values: dict[Value, Expression] = {}
        self.index_bits = index_bits
        self._emitters = emitters
        self._depth = 0
        self._names = Counter[str]()

    # What a dialect of C may spell differently.

    long_suffix = "ll"

    def c_type(self, type: Type, unsigned: bool = False) -> str:
        if type in (F32, F64):
            return "float" if type == F32 else "double"
        if type == I1:
            return "bool"
        if type == INDEX:
            return "size_t" if unsigned else "ptrdiff_t"
        if isinstance(type, IntegerType) and type.width in (8, 16, 32, 64):
            return f"{'u' * unsigned}int{type.width}_t"
        raise UnsupportedError(f"type '{type}' has no form in C")

    def math_function(self, name: str, type: Type) -> str:
        return f"{name}f" if type == F32 else name

    def bitcast(self, x: Expression, c_type: str) -> Expression:
        return Expression(f"(union {{ {x.c_type} from; {c_type} to; }}){{{x.text}}}.to", c_type)

    def subscript(self, buffer: Value, index: Value) -> str:
        return f"{self.values[buffer].text}[{self.integer(index, unsigned=False).text}]"

    # Integers.

    def width(self, type: Type) -> int:
        return type.width if isinstance(type, IntegerType) else self.index_bits

    def literal(self, number: int, type: Type, unsigned: bool = False) -> Expression:
        width, c_type = self.width(type), self.c_type(type, unsigned)
        least = 0 if unsigned or type == I1 else -(1 << width - 1)
        number = (number - least) % (1 << width) + least
        suffix = "u" * (unsigned and width >= 32) + self.long_suffix * (width == 64 and type != INDEX)
        if number == least and number and width >= 32:
            # C has no negative literals, and the least number's magnitude doesn't fit its type.
            return Expression(f"({number + 1}{suffix} - 1)", c_type)
        return Expression(f"{number}{suffix}", c_type)

    def integer(self, value: Value, unsigned: bool) -> Expression:
        """`value`, read as signed or as unsigned."""
        if value.type == I1 and not unsigned:
            return prefix("-", self.values[value].cast(self.c_type(I8)))
        if (known := known_integer(value)) is not None:
            return self.literal(known, value.type, unsigned)
        return self.values[value].cast(self.c_type(value.type, unsigned))

    def wrapped(self, x: Expression, type: Type) -> Expression:
        """The low bits of `x`, as a value of the integer `type`."""
        if type == I1:
            return infix(x, "&", self.literal(1, I1), self.c_type(I1))
        return x if x.c_type == self.c_type(type, unsigned=True) else x.cast(self.c_type(type))

    # Statements.

    def emit(self, line: str) -> None:
        self.lines.append("    " * self._depth + line if line else "")

    def fresh(self, stem: str) -> str:
        self._names[stem] += 1
        return f"{stem}_{self._names[stem]}"

    @contextmanager
    def scope(self, head: str) -> Iterator[None]:
        self.emit(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.emit("}")

    def declare(self, x: Expression, stem: str) -> Expression:
        """A new constant that holds `x`."""
        name = self.fresh(stem)
        self.emit(f"const {x.c_type} {name} = {x.text};")
        return Expression(name, x.c_type)

    def shared(self, x: Expression) -> Expression:
        """`x`, in a form that is short enough to repeat."""
        return self.declare(x, "operand") if " " in x.text else x

    def emit_block(self, block: Iterable[Op]) -> tuple[Value, ...]:
        """Emit a block whose arguments are in `values`, and give the operands of its terminator."""
        for op in block:
            if Trait.TERMINATOR in op.traits:
                return op.operands
            if type(op) not in self._emitters:
                raise op.error("cannot be compiled: nothing translates it to C")
            try:
                outcome = self._emitters[type(op)](self, op)
            except UnsupportedError as failure:
                raise op.error(f"cannot be compiled: {failure}") from None
            if outcome is not None:
                stem = op.name.rpartition(".")[2]
                self.values[op.result] = outcome if _is_inlined(op, outcome) else self.declare(outcome, stem)
        return ()


def _is_inlined(op: Op, x: Expression) -> bool:
    """No expression reads memory, so each means the same wherever it is put."""
    if x.text.isidentifier() or Trait.CONSTANT in op.traits:
        return True
    is_used_here = op.result.has_one_use and all(user.parent is op.parent for user in op.result.users)
    return len(x.text) <= _LONGEST_INLINE and (is_used_here or op.result.type == INDEX)

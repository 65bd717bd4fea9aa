"""Writes C99 statements for blocks of scalar ops on flat buffers. OpenCL C overrides what it spells differently."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ir.codegen.c.expression import UNARY, Expression, declarator, infix, prefix
from ir.codegen.emitters import Emitters
from ir.core.facts import Trait
from ir.core.operation import Op, Value
from ir.core.types import F32, F64, I1, I8, I32, INDEX, IntegerType, Type
from ir.dialects import arith
from ir.dialects.arith import known_integer
from ir.support.errors import UnsupportedError

_LONGEST_INLINE = 48
"""A longer expression gets a variable."""

_OPS_BY_NOUN = {
    "sum": "addi addf fma", "difference": "subi subf", "product": "muli mulf multiply_high", "chosen": "select",
    "quotient": "divsi divui divf", "remainder": "remsi remui remf", "shifted": "shli shrsi shrui",
    "bits": "andi ori xori", "larger": "maxsi maxui maxnumf maximumf", "smaller": "minsi minui minnumf minimumf",
}  # fmt: skip
_NOUNS = {op: noun for noun, ops in _OPS_BY_NOUN.items() for op in ops.split()}


class CWriter:
    """The IR's integers have no sign. Each is held as signed or as unsigned, whichever its op gave."""

    def __init__(self, emitters: Emitters[CWriter, Expression], index_bits: int) -> None:
        self.lines: list[str] = []
        self.values: dict[Value, Expression] = {}
        self.variables_set: dict[int, str] = {}
        """By line, for those that do nothing else."""
        self.running: set[Value] = set()
        """The values that are in a loop's variable, which their last user may change."""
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

    def variable_type(self, value: Value) -> str:
        return self.c_type(value.type)

    def converted(self, x: Expression, c_type: str) -> Expression:
        """`x`, as it is assigned to a `c_type`. A narrow integer needs no cast to become a wider one."""
        is_widened = x.precedence == UNARY and 0 < x.bits <= 17 and c_type == x.c_type == self.c_type(I32)
        return x._replace(text=x.text.removeprefix(f"({c_type})")) if is_widened else x.cast(c_type)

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
        if type == INDEX and unsigned and number < 0:
            return self.literal(number, type).cast(c_type)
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

    def bits(self, value: Value) -> int:
        """How many it takes to hold `value` as a signed integer."""
        if (known := known_integer(value)) is not None:
            return min(max(known, ~known).bit_length() + 1, self.width(value.type))
        return self.values[value].bits or self.width(value.type)

    def wrapped(self, x: Expression, type: Type) -> Expression:
        """The low bits of `x`, as a value of the integer `type`."""
        if type == I1:
            return infix(x, "&", self.literal(1, I1), self.c_type(I1))
        return x if x.c_type == self.c_type(type, unsigned=True) else x.cast(self.c_type(type))

    # Statements.

    def emit(self, line: str, sets: str = "") -> None:
        if sets:
            self.variables_set[len(self.lines)] = sets
        self.lines.append(textwrap.indent(line, "    " * self._depth))

    def fresh(self, stem: str) -> str:
        self._names[stem] += 1
        return f"{stem}_{self._names[stem]}"

    @contextmanager
    def scope(self, head: str) -> Iterator[None]:
        self.emit(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.emit("}")

    def declare(self, x: Expression, stem: str) -> Expression:
        """A new constant that holds `x`."""
        name = self.fresh(stem)
        head = declarator(x.c_type, f"const {name}") if x.c_type.endswith("*") else f"const {x.c_type} {name}"
        self.emit(f"{head} = {self.converted(x, x.c_type).text};", sets=name)
        return Expression(name, x.c_type, bits=x.bits)

    def stem(self, value: Value) -> str:
        """What to call a variable that holds `value`."""
        op = value.producer
        if op is None or op.regions or value.type in (I1, INDEX):
            return "holds" if value.type == I1 else "index" if value.type == INDEX else "value"
        name = op.name.rpartition(".")[2]
        return self.stem(op.operands[0]) if isinstance(op, arith.Cast) else _NOUNS.get(name, name)

    def is_used_once(self, value: Value) -> bool:
        """And in its own block."""
        return value.has_one_use and all(user.parent is value.block for user in value.users)

    def may_overwrite(self, value: Value) -> bool:
        return value in self.running and self.is_used_once(value)

    def shared(self, x: Expression) -> Expression:
        """`x`, in a form that is short enough to repeat."""
        return self.declare(x, "operand") if " " in x.text else x

    def emit_block(self, block: Iterable[Op]) -> tuple[Value, ...]:
        """Emit a block whose arguments are in `values`, and give the operands of its terminator."""
        for op in block:
            if Trait.TERMINATOR in op.traits:
                return op.operands
            self.emit_op(op)
        return ()

    def emit_op(self, op: Op) -> None:
        if type(op) not in self._emitters:
            raise op.error("cannot be compiled: nothing translates it to C")
        try:
            outcome = self._emitters[type(op)](self, op)
        except UnsupportedError as failure:
            raise op.error(f"cannot be compiled: {failure}") from None
        if outcome is not None:
            is_inlined = self._is_inlined(op, outcome)
            self.values[op.result] = outcome if is_inlined else self.declare(outcome, self.stem(op.result))

    def _is_inlined(self, op: Op, x: Expression) -> bool:
        """No expression reads memory, so each means the same wherever it is put."""
        if x.text.isidentifier() or Trait.CONSTANT in op.traits:
            return True
        return len(x.text) <= _LONGEST_INLINE and (self.is_used_once(op.result) or op.result.type == INDEX)

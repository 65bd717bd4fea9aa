"""Writes one function of the file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ir.codegen.c.expression import UNARY, Expression, call, infix, words_in
from ir.codegen.c.portable.pointers import BYTE, VOID, is_constant, is_pointer, natural_type, pointee_of, pointer_to
from ir.codegen.c.portable.unit import Signature, Unit
from ir.codegen.c.writer import CWriter
from ir.codegen.emitters import Emitters
from ir.core.facts import Trait
from ir.core.operation import Op, Value
from ir.core.sizes import Size
from ir.core.types import BF16, F16, I64, INDEX, Type
from ir.dialects import func, memref, rt, size
from ir.support.errors import UnsupportedError
from ir.target.c_sizes import c_expression

_INDEX_BITS = 32
"""The least that a `ptrdiff_t` may have."""
_READS = memref.Load | rt.Load | size.Number


@dataclass
class Handler:
    """What a failure does inside an `rt.protect`."""

    variable: str
    """Holds the first failure's status, or 0."""
    label: str | None
    """Where to go on from; None inside a cleanup, which skips nothing."""
    is_reached: bool = False


class FunctionWriter(CWriter):
    """Here an expression may read memory, for as long as nothing is written before its one use."""

    def __init__(
        self,
        emitters: Emitters[FunctionWriter, Expression],
        unit: Unit,
        signature: Signature,
        signature_for: Callable[[func.Func, Op, Sequence[Expression]], Signature],
    ) -> None:
        """`signature_for` takes a function, and the op and arguments that call it."""
        super().__init__(emitters, _INDEX_BITS)  # type: ignore[arg-type]
        self.unit, self.signature, self.signature_for = unit, signature, signature_for
        self.handlers: list[Handler] = []
        self.size_table: Expression | None = None
        self._unread: dict[Value, None] = {}

    def c_type(self, type: Type, unsigned: bool = False) -> str:
        return "uint16_t" if type in (F16, BF16) else super().c_type(type, unsigned)

    def variable_type(self, value: Value) -> str:
        return natural_type(value) if is_pointer(value.type) else super().variable_type(value)

    def bitcast(self, x: Expression, c_type: str) -> Expression:
        if c_type in ("float", "double"):
            bits = x.cast("uint32_t" if c_type == "float" else "uint64_t")
            return call(f"{c_type}_from_bits", c_type, bits)
        return call(f"bits_of_{x.c_type}", f"u{c_type}", x)

    def fresh(self, stem: str) -> str:
        while True:
            name = super().fresh(stem)
            if not self.unit.is_taken(name) and all(name != each.name for each in self.signature.parameters):
                return name

    # Pointers.

    def converted(self, x: Expression, c_type: str) -> Expression:
        if not c_type.endswith("*"):
            return super().converted(x, c_type)
        wanted = Expression("", c_type)
        if pointee_of(x) != pointee_of(wanted) and x.text in self.unit.data:
            self.unit.data[x.text].is_aligned = True
        is_alike = pointee_of(x) == pointee_of(wanted) or VOID in (pointee_of(x), pointee_of(wanted))
        # The header may say `void **` where the IR has a bare pointer.
        is_alike &= pointee_of(wanted) != VOID or pointee_of(x) != BYTE
        return x if is_alike and is_constant(x) <= is_constant(wanted) else x.cast(c_type)

    def advanced(self, pointer: Expression, distances: Iterable[Expression]) -> Expression:
        """By that many bytes."""
        for distance in (each for each in distances if each.text != "0"):
            if pointer.text in self.unit.data:
                self.unit.data[pointer.text].is_aligned = True
            if pointee_of(pointer) not in (BYTE, "int8_t"):
                pointer = pointer.cast(pointer_to(BYTE, is_constant(pointer)))
            pointer = infix(pointer, "+", distance)
        return pointer

    # Named sizes.

    def wide_size(self, number: int) -> Expression:
        """As an `int64_t`."""
        if not isinstance(number, Size):
            return Expression(str(_saturated(number)), self.c_type(I64))
        table = self.size_table

        def variable(name: str) -> str:
            if table is None or name not in self.unit.size_names:
                raise UnsupportedError(f"nothing gives the size '{name}' a value")
            return f"{table.within(UNARY)}[{self.unit.size_names[name]}]"

        return Expression(c_expression(number, variable, _saturated), self.c_type(I64))

    def size(self, number: int, unsigned: bool = False) -> Expression:
        x, c_type = self.wide_size(number), self.c_type(INDEX, unsigned)
        return x.cast(c_type) if isinstance(number, Size) else x._replace(c_type=c_type)

    # Statements.

    def emit_op(self, op: Op) -> None:
        reads = isinstance(op, _READS)
        # A loop reads its bounds again after its body has run.
        for value in () if Trait.REPEATS in op.traits else op.operands:
            reads |= value in self._unread
            self._unread.pop(value, None)
        if op.regions or not (isinstance(op, _READS | memref.Prefetch) or op.is_pure):
            for value in self._unread:
                self._settle(value)
            self._unread.clear()
        super().emit_op(op)
        for value in op.results if reads and not op.regions else ():
            if self.is_used_once(value):
                self._unread[value] = None
            else:
                self._settle(value)

    def _settle(self, value: Value) -> None:
        if not self.values[value].text.isidentifier():
            self.values[value] = self.declare(self.values[value], self.stem(value))

    def emit_block(self, block: Iterable[Op]) -> tuple[Value, ...]:
        yielded = super().emit_block(block)
        self._unread.clear()
        return yielded

    def stem(self, value: Value) -> str:
        op = value.producer
        if isinstance(op, memref.Load):
            name = self.values[op.operands[0]].text
            return name.replace("_", "") if name.isidentifier() and name not in self.unit.data else "element"
        return "size" if isinstance(op, size.Number) else "address" if is_pointer(value.type) else super().stem(value)

    def body(self) -> list[str]:
        """The lines, without those that set a variable which nothing needs: compilers warn of such."""
        setters: dict[str | None, list[str]] = {}
        for at, line in enumerate(self.lines):
            setters.setdefault(self.variables_set.get(at), []).append(line)
        needed, pending = set[str | None](), {None}
        while pending:
            needed |= pending
            found = words_in("\n".join(line for name in pending for line in setters.get(name, ())))
            pending = found - needed  # type: ignore[assignment]
        unused = [f"(void){each.name};" for each in self.signature.parameters if each.name not in needed]
        start = unused + ["int32_t status;"] * ("status" in needed)
        return start + [line for at, line in enumerate(self.lines) if self.variables_set.get(at) in needed]


def _saturated(number: int) -> int:
    """A bound such as a slice's "to the end" may be too wide for an index."""
    largest = (1 << _INDEX_BITS - 1) - 1
    return max(-largest, min(number, largest))

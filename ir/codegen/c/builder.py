"""Loops for a back end that writes C: the one kernel builder, and then the translation."""

from __future__ import annotations

from collections.abc import Callable

from ir.codegen.c.expression import Expression
from ir.codegen.c.statements import EMITTERS
from ir.codegen.c.writer import CWriter
from ir.core.kernel import Function, KernelBuilder, Lanes
from ir.core.operation import Block, Value
from ir.core.sizes import Size
from ir.core.types import DYNAMIC, INDEX, MemRefType, Type
from ir.dialects import rt
from ir.kernels.builder.arithmetic import Arithmetic, InstructionSet
from ir.kernels.builder.code import attributes_of
from ir.kernels.builder.memory import Memory, storage_type
from ir.target.c_sizes import c_size
from ir.target.host import Cpu
from ir.target.region import c_type

__all__ = ["CKernelBuilder"]


class CKernelBuilder(Arithmetic):
    """Builds scalar code, which the C compiler may vectorise. The statements need `<math.h>` and `<stdbool.h>`."""

    def __init__(self, machine: Cpu, failure: Callable[[str], int]) -> None:
        """`failure` gives the status to return when a check with some message fails."""
        self._entry = Block()
        super().__init__(self._entry, InstructionSet(vector_bytes=0, has_fma=False, has_extremes=False))
        self._failure = failure
        self._writer = CWriter(EMITTERS, machine.index_bits)
        self._translated = 0

    def array(self, name: str, element: Type) -> Memory:
        """The elements at the C pointer `name`, with `load(index)` and `store(index, lanes)`."""
        value = self._entry.add_argument(MemRefType((DYNAMIC,), storage_type(element)))
        self._writer.values[value] = Expression(name, c_type(element))
        return Memory(self, value, element)

    def number(self, value: int) -> Value:
        """The region's function has the names as parameters, so C itself computes a size."""
        if isinstance(value, Size) and value not in self._numbers:
            self._numbers[value] = self._entry.add_argument(INDEX)
            expression = Expression(c_size(value), "int64_t")
            self._writer.values[self._numbers[value]] = expression.cast(self._writer.c_type(INDEX))
        return super().number(value)

    def statements(self) -> list[str]:
        """The lines of C for what has been built since the last call."""
        ops, self._writer.lines = list(self._entry), []
        self._writer.emit_block(ops[self._translated :])
        self._translated = len(ops)
        return self._writer.lines

    def function(self, name: Function, x: Lanes) -> Lanes:
        return self.library_function(name, x)

    def check(self, condition: Lanes, message: str) -> None:
        attributes = attributes_of(rt.Check, message=message, status=self._failure(message))
        self.append(rt.Check((condition.value,), (), attributes))

    multiply_high = KernelBuilder.multiply_high  # C can't ask for the instruction.

"""What belongs to one run: the values of its named sizes, and its number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.codecs import STRINGS
from ir.core.constraints import exactly
from ir.core.fields import attribute, operand, result
from ir.core.operation import Executor, Op
from ir.core.types import I64, ShapedType, Type
from ir.dialects import func
from ir.dialects.rt.base import ADDRESS, dialect
from ir.dialects.rt.simulator import dereference
from ir.support.lazy import np


@dialect.op("size_table")
class SizeTable(Op):
    """In the rest of this function, the sizes `names` have the values of the `i64`s at `table`.

    A value changes there only just before a `size.define`. Those that are `defined` have one, in this function. Those
    that are `volatile` have several, or one in another function.
    """

    table = operand(ADDRESS)
    names = attribute(STRINGS)
    defined = attribute(STRINGS, default=())
    volatile = attribute(STRINGS, default=())

    def verify(self) -> None:
        if not isinstance(self.parent_op, func.Func):
            raise self.error("must be directly in a function")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        values = dereference(self, operands[0], ShapedType((len(self.names),), I64))
        executor.sizes.update(zip(self.names, values.tolist(), strict=True))
        return ()


@dialect.op("run_count")
class RunCount(Op):
    """How many runs have succeeded since the model was loaded. It makes each run's random numbers its own."""

    count = result(exactly(I64))

    def infer(self) -> Type:
        return I64

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        return (np.int64(0),)

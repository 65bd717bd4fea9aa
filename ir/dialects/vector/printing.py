"""`vector.print`, in the format of MLIR's runner."""

from __future__ import annotations

import math
import sys
from typing import Any

from ir.core.facts import Access
from ir.core.fields import attribute, optional_attribute, optional_operand
from ir.core.operation import Op
from ir.core.types import FloatType, IndexType, IntegerType, VectorType
from ir.dialects.arith.base import integers
from ir.dialects.vector.lanes import dialect, keyword, shape_of
from ir.support.lazy import np

_MARKS = {"newline": "\n", "comma": ", ", "open": "( ", "close": " )", "no_punctuation": ""}


@dialect.op("print", syntax="print")
class Print(Op):
    """Write a scalar or a vector and then `punctuation`, or else `text`, to the standard output."""

    source = optional_operand(access=Access.NONE)
    punctuation = attribute(keyword("punctuation", _MARKS), default="newline")
    text = optional_attribute(str, key="stringLiteral")

    @property
    def is_unsigned(self) -> bool:
        element = self.operands[0].element
        return isinstance(element, IndexType) or (isinstance(element, IntegerType) and element.is_unsigned)

    def template(self, lane: str) -> str:
        """A format for `printf`, with `lane` for each lane."""
        if self.source is None:
            return _MARKS[self.punctuation] if self.text is None else self.text.partition("\0")[0].replace("%", "%%")
        if not isinstance(self.source.element, FloatType | IntegerType | IndexType) or (
            self.source.element is not self.source.type and not isinstance(self.source.type, VectorType)
        ):
            raise self.error(f"cannot print '{self.source.type}': only numbers and vectors of them can be printed")
        for size in reversed(shape_of(self.source.type) or ((1,) if isinstance(self.source.type, VectorType) else ())):
            lane = f"( {', '.join([lane] * size)} )"
        return lane + _MARKS[self.punctuation]

    def evaluate(self, *source: Any) -> None:
        template, lanes = self.template("%s"), []
        if source and isinstance(self.operands[0].element, FloatType):
            lanes = [_shown(lane) for lane in np.ravel(source[0]).astype(np.float64).tolist()]
        elif source:
            lanes = integers(source[0], self.is_unsigned).ravel().tolist()
        text = template % tuple(lanes)
        sys.stdout.write(text.encode(errors="surrogateescape").decode(errors="replace"))
        sys.stdout.flush()


def _shown(number: float) -> str:
    """As C prints it."""
    return "-nan" if math.isnan(number) and math.copysign(1, number) < 0 else f"{number:g}"

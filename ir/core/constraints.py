"""What an operand's or a result's type must be."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ir.core.types import I1, FloatType, IndexType, IntegerType, MemRefType, TensorType, Type, VectorType

__all__ = [
    "ANY", "BOOL", "BUFFER", "FLOAT", "INDEX_TYPE", "INTEGER", "INTEGER_OR_BOOL", "MEMREF", "NUMBER", "SCALAR",
    "VECTOR", "Constraint", "exactly", "one_of", "tensor",
]  # fmt: skip


class Constraint(NamedTuple):
    description: str
    """Completes "must be ..." in a message."""
    accepts: Callable[[Type], bool]


def one_of(*choices: Constraint) -> Constraint:
    return Constraint(
        " or ".join(choice.description for choice in choices),
        lambda type: any(choice.accepts(type) for choice in choices),
    )


def exactly(wanted: Type) -> Constraint:
    return Constraint(str(wanted), lambda type: type == wanted)


ANY = Constraint("any type", lambda type: True)
FLOAT = Constraint("floating-point", lambda type: isinstance(type, FloatType))
INTEGER = Constraint("integer", lambda type: isinstance(type, IntegerType) and type != I1)
BOOL = exactly(I1)
NUMBER = one_of(FLOAT, INTEGER)
INTEGER_OR_BOOL = Constraint("integer or i1", lambda type: isinstance(type, IntegerType))
SCALAR = Constraint("floating-point or integer", lambda type: isinstance(type, FloatType | IntegerType))
INDEX_TYPE = Constraint("index", lambda type: isinstance(type, IndexType))
MEMREF = Constraint("a memref", lambda type: isinstance(type, MemRefType))
VECTOR = Constraint("a vector", lambda type: isinstance(type, VectorType))
BUFFER = Constraint("a tensor or a memref", lambda type: isinstance(type, TensorType | MemRefType))


def tensor(element: Constraint = SCALAR, min_rank: int = 0) -> Constraint:
    rank = f" with rank {min_rank} or more" if min_rank else ""
    return Constraint(
        f"a tensor of {element.description} values{rank}",
        lambda type: isinstance(type, TensorType) and type.rank >= min_rank and element.accepts(type.element),
    )

"""What an op can tell a pass about itself, and what it can ask of the interpreter."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, Flag, auto
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from ir.core.operation import Op, Region, Value


class Trait(Enum):
    PURE = auto()
    """No effects: the results depend on the operands alone."""
    RECURSIVE = auto()
    """Has just the effects of the ops in its regions."""
    CONSTANT = auto()
    """`evaluate()` gives its one result."""
    COMMUTATIVE = auto()
    TERMINATOR = auto()
    NO_TERMINATOR = auto()
    """Its blocks need no terminator."""
    ISOLATED = auto()
    """Its regions use no value from outside."""
    SYMBOL = auto()
    """Named by its `sym_name` attribute."""
    SYMBOL_TABLE = auto()
    REPEATS = auto()
    """Its regions may run more than once."""
    ALLOCATES = auto()
    """Its result is fresh memory."""
    STATIC_SHAPES = auto()
    """`infer` needs known dimensions, so declared results are trusted while an operand has a `?`."""

    # Members are singletons, and Enum's own hash runs Python code on a hot path.
    __hash__ = object.__hash__


class Access(Flag):
    NONE = 0
    READ = auto()
    WRITE = auto()
    KEEP = auto()
    """May be read or written at any later time."""
    FREE = auto()
    ANY = READ | WRITE | KEEP


class Effect(NamedTuple):
    value: Value
    access: Access


class Executor(Protocol):
    """The interpreter, as `Op.execute` sees it.

    Tensors and vectors are NumPy arrays, scalars are NumPy scalars (an `index` is a Python int), and a
    memref is a writable NumPy view of its memory.
    """

    state: dict[Any, Any]
    """What lasts for the whole run, under keys of the op's choice."""

    def run_region(self, region: Region, arguments: Sequence[Any]) -> Sequence[Any]:
        """Run a region, and give the operands of its terminator."""

    def call(self, function: Op, arguments: Sequence[Any]) -> Sequence[Any]: ...

    def symbol(self, user: Op, name: str) -> Op: ...

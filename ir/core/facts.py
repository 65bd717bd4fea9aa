"""What an op can tell a pass about itself."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, Flag, auto
from typing import Any, Protocol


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


class DialectFacts(Protocol):
    """A `Dialect`, as its ops know it."""

    upstream: bool
    make_constant: Callable[..., Any] | None

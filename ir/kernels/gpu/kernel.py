"""A GPU kernel, as the schedules build it and the renderers print it.

Values are `i1`, integers and `f32`, each assigned once. Everything compares by content, so equal kernels are equal.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from ir.core.types import Type


class Register(NamedTuple):
    number: int
    type: Type


class Immediate(NamedTuple):
    bits: str
    """In hexadecimal, so that NaN equals itself and the two zeros differ."""
    type: Type


Scalar = Register | Immediate

Primitive = Literal[
    "thread", "group", "add", "sub", "mul", "div", "rem", "and", "or", "xor", "shl", "shr",
    "eq", "ne", "lt", "le", "gt", "ge", "select", "convert", "bitcast", "from_half", "to_half",
    "fma", "abs", "ceil", "floor", "round", "trunc", "sqrt",
]  # fmt: skip
"""None can trap: an integer divisor is never 0 or -1, and a shift is less than the width. Halves travel as `ui16`."""


class Memory(NamedTuple):
    """A parameter of the kernel, or an array that its work-group shares."""

    name: str
    element: Type
    size: int
    space: Literal["input", "output", "shared"]


class Address(NamedTuple):
    """The element `base + offset` of `memory`. `base` is 32 bits wide and counts as signed."""

    memory: Memory
    base: Scalar
    offset: int
    alignment: int


class Assign(NamedTuple):
    result: Register
    primitive: Primitive
    operands: tuple[Scalar, ...]


class Load(NamedTuple):
    result: Register
    address: Address


class Store(NamedTuple):
    address: Address
    value: Scalar


class Barrier(NamedTuple):
    """Every thread of the work-group arrives, and sees what the others wrote to shared memory."""


class Body(NamedTuple):
    statements: tuple[Statement, ...]
    yields: tuple[Scalar, ...]


class Loop(NamedTuple):
    """Runs `body` `trips` times, at least once. `carried` starts as `initial`, then takes what the body yields."""

    results: tuple[Register, ...]
    counter: Register
    trips: int
    carried: tuple[Register, ...]
    initial: tuple[Scalar, ...]
    body: Body


class Branch(NamedTuple):
    results: tuple[Register, ...]
    condition: Scalar
    then: Body
    otherwise: Body


Statement = Assign | Load | Store | Barrier | Loop | Branch

SHARED_ALIGNMENT = 16
"""Of each shared array, in bytes: enough to read four floats at once."""


class Kernel(NamedTuple):
    """Runs as `groups` work-groups of `threads` threads, in one dimension."""

    schedule: str
    groups: int
    threads: int
    parameters: tuple[Memory, ...]
    shared: tuple[Memory, ...]
    statements: tuple[Statement, ...]

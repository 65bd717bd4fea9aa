"""Dialects: named sets of op definitions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ir.core.builder import Builder
from ir.core.descriptors import AttributeField, Field, OperandField, RegionField, ResultField
from ir.core.facts import Trait
from ir.core.operation import Op, Value
from ir.core.types import Type
from ir.support.errors import Error
from ir.support.plugins import Catalogue

OpClass = TypeVar("OpClass", bound=type[Op])


class Dialect:
    def __init__(self, name: str, summary: str = "", *, upstream: bool = False) -> None:
        """An `upstream` dialect is a subset of MLIR's: its declared attributes print as properties."""
        self.name = name
        self.summary = summary
        self.upstream = upstream
        self.ops: dict[str, type[Op]] = {}
        self.make_constant: Callable[[Builder, Any, Type], Value | None] | None = None
        """Builds a constant from an interpreter value, so that this dialect's ops can be folded."""

    def op(
        self, name: str, syntax: str | None = "functional", traits: Iterable[Trait] = ()
    ) -> Callable[[OpClass], OpClass]:
        """A class decorator that defines the op `DIALECT.name`. `traits` add to the base class's.

        `syntax` names one of the custom forms in `ir.text.forms`. With None, the op has only the generic form.
        """

        def define(kind: OpClass) -> OpClass:
            kind.name = f"{self.name}.{name}"
            if kind.name in self.ops:
                raise Error(f"op '{kind.name}' is defined twice")
            kind.dialect, kind.syntax = self, syntax
            kind.traits = kind.traits | frozenset(traits)
            _collect_fields(kind)
            self.ops[kind.name] = kind
            return kind

        return define


def _collect_fields(kind: type[Op]) -> None:
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    fields = [member for member in members.values() if isinstance(member, Field)]
    for field in fields:
        if hasattr(Op, field.name):
            raise Error(f"op '{kind.name}' cannot name a field '{field.name}': every op has one already")
    kind.operand_fields = tuple(field for field in fields if isinstance(field, OperandField))
    kind.result_fields = tuple(field for field in fields if isinstance(field, ResultField))
    kind.region_fields = tuple(field for field in fields if isinstance(field, RegionField))
    kind.attribute_fields = {field.name: field for field in fields if isinstance(field, AttributeField)}


_BUILT_IN = "func arith math scf cf ub memref vector gpu dsp size nn carry mem dev rt"

DIALECTS: Catalogue[Dialect] = Catalogue(
    "dialect",
    {"builtin": "ir.core.module:dialect"} | {name: f"ir.dialects.{name}:dialect" for name in _BUILT_IN.split()},
    lambda member: member.name if isinstance(member, Dialect) else None,
)


def find_op(name: str) -> type[Op] | None:
    dialect = DIALECTS.find(name.partition(".")[0])
    return dialect.ops.get(name) if dialect else None

"""The verifier. A module that passes holds to these invariants:

- A registered op has the operands, results, attributes and regions that its fields declare, and the
  result types that it infers.
- A value is defined before it is used, and inside the nearest isolated op.
- A terminator is the last op of its block, and a block that needs one has one.
- The symbols of one table have distinct names.

An op's own `verify` runs last, after those of the ops inside it, so it need not be defensive.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.attributes import DenseArrayAttr
from ir.core.facts import Trait
from ir.core.fields import REQUIRED, SEGMENT_SIZES, ValueField, has_segments
from ir.core.operation import Block, Op, UnregisteredOp, Value
from ir.core.symbols import symbol_name
from ir.core.types import DYNAMIC, ShapedType, TensorType, Type, join_types
from ir.support.diagnostics import DiagnosticError


def verify(op: Op) -> None:
    """Raise a `DiagnosticError` for the first fault in `op` or inside it."""
    for nested in op.walk():
        if not isinstance(nested, UnregisteredOp):
            _verify_structure(nested)
    _verify_meaning(op, set())


def verify_operands_and_attributes(op: Op) -> None:
    if has_segments(type(op)):
        _verify_segments(op)
    else:
        _verify_count(op, "operand", op.operand_fields, len(op.operands))
    _verify_types(op, "operand", op.operand_fields)
    for field in op.attribute_fields.values():
        stored = op.attributes.get(field.key)
        if stored is None:
            if field.default is REQUIRED:
                raise op.error(f"requires attribute '{field.key}'")
        elif not field.codec.accepts(stored):
            raise op.error(f"attribute '{field.key}' must be {field.codec.description}, but got {stored}")


def _verify_structure(op: Op) -> None:
    verify_operands_and_attributes(op)
    _verify_count(op, "result", op.result_fields, len(op.results))
    _verify_types(op, "result", op.result_fields)
    if op.successors:
        raise op.error("takes no successors")
    if len(op.regions) != len(op.region_fields):
        raise op.error(f"expected {len(op.region_fields)} regions, but found {len(op.regions)}")
    for field, region in zip(op.region_fields, op.regions, strict=True):
        if not region.blocks and not field.may_be_empty:
            raise op.error(f"region '{field.name}' must not be empty")
        if len(region.blocks) > 1 and field.single_block:
            raise op.error(f"region '{field.name}' must have one block")
        if Trait.NO_TERMINATOR not in op.traits:
            for block in region.blocks:
                last = block.last
                if last is None or not (Trait.TERMINATOR in last.traits or isinstance(last, UnregisteredOp)):
                    raise op.error(f"region '{field.name}' has a block with no terminator")
    if Trait.TERMINATOR in op.traits and op.next is not None:
        raise op.error("must be the last operation in the parent block")


def _verify_count(op: Op, noun: str, fields: Sequence[ValueField[Any]], found: int) -> None:
    arities = [field.arity for field in fields]
    least = arities.count("one")
    if "many" in arities:
        if found < least:
            raise op.error(f"expected {least} or more {noun}s, but found {found}")
    elif not least <= found <= len(fields):
        wanted = f"{least}" if least == len(fields) else f"{least} or {len(fields)}"
        raise op.error(f"expected {wanted} {noun}{'' if wanted == '1' else 's'}, but found {found}")


def _verify_segments(op: Op) -> None:
    sizes = op.attributes.get(SEGMENT_SIZES)
    if not (
        isinstance(sizes, DenseArrayAttr)
        and len(sizes.values) == len(op.operand_fields)
        and sum(sizes.values) == len(op.operands)
        and all(
            size == 1 if field.arity == "one" else 0 <= size <= (1 if field.arity == "optional" else size)
            for field, size in zip(op.operand_fields, sizes.values, strict=True)
        )
    ):
        raise op.error(f"requires an attribute '{SEGMENT_SIZES}' that divides its operands")


def _verify_types(op: Op, noun: str, fields: Sequence[ValueField[Any]]) -> None:
    position = 0
    for field in fields:
        for value in field.values(op):
            if not field.constraint.accepts(value.type):
                raise op.error(
                    f"{noun} #{position} must be {field.constraint.description}, but got '{value.type}'"
                )
            position += 1


def _verify_meaning(op: Op, visible: set[Value]) -> None:
    for region in op.regions:
        inner = set() if Trait.ISOLATED in op.traits else visible
        ordered = len(region.blocks) == 1 and not isinstance(op, UnregisteredOp)
        defined = [value for block in region.blocks for value in _definitions(block)]
        if not ordered:
            inner.update(defined)
        for block in region.blocks:
            inner.update(block.arguments)
            for nested in block:
                for position, operand in enumerate(nested.operands):
                    if operand not in inner:
                        raise DiagnosticError(
                            f"operand #{position} does not dominate this use", nested.location, nested
                        )
                _verify_meaning(nested, inner)
                inner.update(nested.results)
        inner.difference_update(defined)
    if Trait.SYMBOL_TABLE in op.traits:
        _verify_symbols(op)
    _verify_inferred_types(op)
    op.verify()


def _definitions(block: Block) -> list[Value]:
    return block.arguments + [result for op in block for result in op.results]


def _verify_symbols(table: Op) -> None:
    seen: dict[str, Op] = {}
    for op in table.regions[0].block:
        name = symbol_name(op)
        if name is not None and seen.setdefault(name, op) is not op:
            error = DiagnosticError(f"redefinition of symbol named '{name}'", op.location, op)
            raise error.with_note("see existing symbol definition here", seen[name].location)


def _verify_inferred_types(op: Op) -> None:
    if Trait.STATIC_SHAPES in op.traits and any(
        isinstance(operand.type, ShapedType) and not operand.type.is_static for operand in op.operands
    ):
        return
    inferred = op.infer()
    if inferred is None:
        return
    wanted = (inferred,) if isinstance(inferred, Type) else inferred
    found = [result.type for result in op.results]
    if len(wanted) != len(found) or not all(map(_compatible, wanted, found)):
        raise op.error(f"expected result type '{join_types(wanted)}', but got '{join_types(found)}'")


def _compatible(inferred: Type, declared: Type) -> bool:
    if inferred == declared:
        return True
    # Placement is the business of `place-devices`, and a declared tensor may leave dimensions open.
    return (
        isinstance(inferred, TensorType)
        and isinstance(declared, TensorType)
        and inferred.element == declared.element
        and inferred.rank == declared.rank
        and all(size in (known, DYNAMIC) for known, size in zip(inferred.shape, declared.shape, strict=True))
    )

"""The verifier. A module that passes holds to these invariants:

- A registered op has the operands, results, attributes and regions that its fields declare, and the
  result types that it infers.
- A value's definition dominates its uses, inside the nearest isolated op. As in MLIR, order is free in a
  module and in the one block of an unregistered op, and nothing is asked of a block that can't be reached.
- A branch ends its block, and leads to a block of the same region other than the entry.
- A terminator is the last op of its block, and a block that needs one has one.
- The symbols of one table have distinct names.

An op's own `verify` runs last, after those of the ops inside it, so it need not be defensive.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.attributes import DenseArrayAttr
from ir.core.descriptors import REQUIRED, SEGMENT_SIZES, ValueField, has_segments
from ir.core.dominance import walk_dominator_tree
from ir.core.facts import Trait
from ir.core.operation import Block, Op, UnregisteredOp, Value
from ir.core.symbols import symbol_name
from ir.core.types import DYNAMIC, I32, ShapedType, TensorType, Type, join_types
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import closest


def verify(op: Op) -> None:
    """Raise a `DiagnosticError` for the first fault in `op` or inside it."""
    # Parsed ops share their types and attributes, so most are alike down to the objects that they hold.
    passed: set[tuple[object, ...]] = set()
    for nested in op.walk():
        if isinstance(nested, UnregisteredOp):
            _verify_unregistered(nested)
            continue
        parts = [id(value.type) for value in nested.operands + nested.results]
        likeness = (type(nested), len(nested.results), *parts, *nested.attributes, *map(id, nested.attributes.values()))
        if likeness not in passed:
            _verify_fields(nested)
            passed.add(likeness)
        if nested.regions or nested.region_fields:
            _verify_regions(nested)
        if nested.next is not None and Trait.TERMINATOR in nested.traits:
            raise nested.error("must be the last operation in the parent block")
        if nested.successors:
            _verify_successors(nested)
    _verify_meaning(op, set())


def verify_op(op: Op) -> None:
    """Check one op that has no regions, wherever it stands."""
    _verify_fields(op)
    _verify_meaning(op, set())


def verify_operands_and_attributes(op: Op) -> None:
    if has_segments(type(op)):
        _verify_segments(op)
    else:
        _verify_count(op, "operand", op.operand_fields, len(op.operands))
    _verify_types(op, "operand", op.operand_fields)
    _verify_spelling(op)
    for field in op.attribute_fields.values():
        stored = op.attributes.get(field.key)
        if stored is None:
            if field.default is REQUIRED:
                raise op.error(f"requires attribute '{field.key}'")
        elif not field.codec.accepts(stored):
            raise op.error(f"attribute '{field.key}' must be {field.codec.description}, but got {stored}")


def _verify_spelling(op: Op) -> None:
    """An op may carry any attribute, but a slip in the name of its own would silently give it the default."""
    if op.dialect is None or op.dialect.upstream or op.attributes.keys() <= op.attribute_fields.keys():
        return
    declared = {field.key for field in op.attribute_fields.values()}
    absent = sorted(declared - op.attributes.keys())
    for key in op.attributes:
        if key in declared or key == SEGMENT_SIZES or "." in key:
            continue
        # Either may be a short form of the other, as `perm` is of `permutation`.
        related = [name for name in absent if len(key) > 2 and (name.startswith(key) or name in key.split("_"))]
        for meant in (related or closest(key, absent, cutoff=0.7))[:1]:
            raise op.error(f"has no attribute '{key}'; did you mean '{meant}'?")


def _verify_fields(op: Op) -> None:
    verify_operands_and_attributes(op)
    _verify_count(op, "result", op.result_fields, len(op.results))
    _verify_types(op, "result", op.result_fields)


def _is_terminated(block: Block) -> bool:
    last = block.last
    return last is not None and (Trait.TERMINATOR in last.traits or isinstance(last, UnregisteredOp))


def _verify_regions(op: Op) -> None:
    fields = op.region_fields
    if fields and fields[-1].repeats:
        fields = fields[:-1] + fields[-1:] * (len(op.regions) - len(fields) + 1)
    if len(op.regions) != len(fields):
        raise op.error(f"expected {len(fields)} regions, but found {len(op.regions)}")
    for field, region in zip(fields, op.regions, strict=True):
        if not region.blocks and not field.may_be_empty:
            raise op.error(f"region '{field.name}' must not be empty")
        if len(region.blocks) > 1 and field.single_block:
            raise op.error(f"region '{field.name}' must have one block")
        if Trait.NO_TERMINATOR not in op.traits and not all(map(_is_terminated, region.blocks)):
            raise op.error(f"region '{field.name}' has a block with no terminator")


def _verify_unregistered(op: Op) -> None:
    for index, region in enumerate(op.regions):
        if len(region.blocks) > 1 and not all(map(_is_terminated, region.blocks)):
            raise op.error(f"region #{index} has a block with no terminator")
    _verify_successors(op)


def _verify_successors(op: Op) -> None:
    for successor in op.successors:
        if op.next is not None:
            raise op.error("has successors, so it must be the last operation in its block")
        target = successor.parent
        if target is None or op.parent is None or target is not op.parent.parent or successor is target.block:
            raise op.error("must branch to a block of its own region, and not to the entry block")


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
        and sizes.element == I32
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
                raise op.error(f"{noun} #{position} must be {field.constraint.description}, but got '{value.type}'")
            position += 1


def _verify_meaning(op: Op, visible: set[Value]) -> None:
    for region in op.regions:
        inner = set() if Trait.ISOLATED in op.traits else visible
        unordered = dict.fromkeys(region.blocks)
        is_graph = len(region.blocks) == 1 and (isinstance(op, UnregisteredOp) or Trait.SYMBOL_TABLE in op.traits)
        for block, is_entering in () if is_graph else walk_dominator_tree(region):
            if is_entering:
                del unordered[block]
                _verify_block(block, inner)
            else:
                inner.difference_update(_definitions(block))
        if unordered:
            defined = [value for block in region.blocks for value in _definitions(block)]
            inner.update(defined)
            for block in unordered:
                _verify_block(block, inner)
            inner.difference_update(defined)
    if op.regions and Trait.SYMBOL_TABLE in op.traits:
        _verify_symbols(op)
    _verify_inferred_types(op)
    op.verify()


def _verify_block(block: Block, visible: set[Value]) -> None:
    visible.update(block.arguments)
    for op in block:
        if not visible.issuperset(op.operands):
            raise _out_of_reach(op, next(at for at, operand in enumerate(op.operands) if operand not in visible))
        _verify_meaning(op, visible)
        visible.update(op.results)


def _out_of_reach(op: Op, position: int) -> DiagnosticError:
    value = op.operands[position]
    holder = value.block.parent_op if value.block else None
    around = list(op.ancestors())
    inside_holder = around[: around.index(holder)] if holder in around else []
    if isolated := next((parent for parent in inside_holder if Trait.ISOLATED in parent.traits), None):
        error = op.error("using value defined outside the region")
        return error.with_note("required by region isolation constraints", isolated.location)
    error = DiagnosticError(f"operand #{position} does not dominate this use", op.location, op)
    owner = value.owner
    place = owner.location if isinstance(owner, Op) else owner.argument_locations.get(value.index)
    return error.with_note("operand defined here", place) if place else error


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
        isinstance(operand.type, ShapedType) and not operand.type.is_sized for operand in op.operands
    ):
        return
    inferred = op.infer()
    if inferred is None:
        return
    if len(op.results) == 1 and inferred is op.results[0].type:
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

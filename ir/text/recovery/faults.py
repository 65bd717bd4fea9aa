"""Verifies as much of a module as can be trusted, and collects the faults that don't follow from others."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ir.core import metadata
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.core.symbols import referenced_symbols
from ir.core.verifier import verify
from ir.support.diagnostics import Diagnostic, DiagnosticError
from ir.support.errors import Error
from ir.support.location import Location
from ir.support.plugins import blaming_plugins
from ir.text.recovery.reader import BrokenOp

MAX_FAULTS = 100


def as_diagnostic(failure: Exception, place: Location) -> Diagnostic:
    """For any failure, even a crash. It is put at `place` unless it has a position of its own."""
    try:
        with blaming_plugins():
            raise failure
    except DiagnosticError as error:
        fault = error.diagnostic
        return fault if fault.location.position else Diagnostic("error", fault.message, place, fault.notes, fault.op)
    except Error as error:
        return Diagnostic("error", str(error), place)
    except Exception as crash:
        return Diagnostic("error", f"Graft failed to check this: {type(crash).__name__}: {crash}", place)


def _is_stand_in(value: Value) -> bool:
    return value.block is None or value.block.parent is None


def _children(op: Op) -> Iterator[Op]:
    return (child for region in op.regions for block in region.blocks for child in block)


def verifier_faults(module: ModuleOp, broken_symbols: set[str], checkpoint: Callable[[], None]) -> list[Diagnostic]:
    """The verifier stops at its first fault. So where an op fails, or holds something broken, each child is tried."""
    doubtful: set[Op] = set()
    for op in module.walk():
        names_broken = broken_symbols and not broken_symbols.isdisjoint(referenced_symbols(op))
        if isinstance(op, BrokenOp) or names_broken or any(map(_is_stand_in, op.operands)):
            doubtful.update((op, *op.ancestors()))
    faults: dict[object, Diagnostic] = {}
    """By the op at fault."""

    def passes(op: Op) -> bool:
        try:
            if op is module:
                metadata.check_version(module)
            with blaming_plugins():
                verify(op)
        except Exception as failure:
            # An op's own check may assume that the others have passed theirs.
            if isinstance(failure, Error) or not (faults or doubtful):
                fault = as_diagnostic(failure, op.location)
                faults.setdefault(fault.op or op, fault)
            return False
        return True

    def check(op: Op) -> None:
        checkpoint()
        stands_alone = Trait.ISOLATED in op.traits or not (op.regions or op.successors or Trait.TERMINATOR in op.traits)
        is_tried = stands_alone and op not in doubtful and not any(each.owner in faults for each in op.operands)
        if len(faults) <= MAX_FAULTS and not (is_tried and passes(op)):
            for child in _children(op):
                check(child)

    check(module)
    return list(faults.values())

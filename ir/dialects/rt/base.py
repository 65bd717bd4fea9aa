"""The `rt` dialect object, its pointer type, and the module attribute that describes the entry points."""

from __future__ import annotations

from ir.core import metadata
from ir.core.constraints import Constraint, exactly
from ir.core.dialect import Dialect
from ir.core.module import ModuleOp
from ir.core.types import HOST, MemRefType, OpaqueType
from ir.support.diagnostics import DiagnosticError
from ir.support.interface import Interface

dialect = Dialect("rt", "Kernel launches, status checks, pointers and run-time calls.")

POINTER = OpaqueType("!rt.ptr")
ADDRESS = exactly(POINTER)
DENSE = Constraint("a memref with no layout", lambda type: isinstance(type, MemRefType) and type.layout is None)
DENSE_ON_HOST = Constraint(
    "a memref on the host, with no layout",
    lambda type: isinstance(type, MemRefType) and type.layout is None and type.device == HOST,
)
STATIC = Constraint(
    "a memref of known shape, with no layout",
    lambda type: isinstance(type, MemRefType) and type.layout is None and type.is_static,
)
SIZED = Constraint(
    "a memref of known shape, with no layout",
    lambda type: isinstance(type, MemRefType) and type.layout is None and type.is_sized,
)
"""Named sizes count as known."""

INTERFACE = "graft.interface"


def interface_of(module: ModuleOp) -> Interface:
    """How to call a module that `unpacked-api` has run on."""
    try:
        return Interface.from_record(metadata.read(module, INTERFACE, dict) or {})
    except (KeyError, TypeError, AttributeError):
        raise DiagnosticError(
            f"module attribute '{INTERFACE}' is missing or has the wrong form; 'unpacked-api' writes it",
            module.location,
        ) from None


def record_interface(module: ModuleOp, interface: Interface) -> None:
    metadata.write(module, INTERFACE, interface.to_record())

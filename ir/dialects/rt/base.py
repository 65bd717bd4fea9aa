"""The `rt` dialect object and its pointer type."""

from ir.core.dialect import Dialect
from ir.core.types import OpaqueType

dialect = Dialect("rt", "Kernel launches, status checks, pointers and run-time calls.")

POINTER = OpaqueType("!rt.ptr")

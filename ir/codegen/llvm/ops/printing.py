"""`vector.print`, through the C library."""

from __future__ import annotations

from ir.codegen.llvm.emitter import Emitter, Emitters, lanes_of, vector_of
from ir.codegen.llvm.ops.floats import computed
from ir.codegen.llvm.ops.integers import resized
from ir.core.types import F64, I64, FloatType, VectorType
from ir.dialects import vector

EMITTERS = Emitters()


def _arguments(e: Emitter, op: vector.Print) -> list[tuple[str, str]]:
    """Each lane as `printf` takes it."""
    (source,) = op.operands
    lanes = lanes_of(source.type)
    if isinstance(source.element, FloatType):
        scalar, (type, (wide,)) = "double", computed(e, source)
        if source.element != F64:
            wide = e.compute(f"fpext {type} {wide} to {vector_of(lanes, scalar)}")
    else:
        scalar, wide = "i64", resized(e, source, VectorType((lanes,), I64) if lanes else I64, op.is_unsigned)
    parts = [e.compute(f"extractelement {vector_of(lanes, scalar)} {wide}, i32 {lane}") for lane in range(lanes)]
    return [(scalar, part) for part in parts or [wide]]


@EMITTERS.add(vector.Print)
def _print(e: Emitter, op: vector.Print) -> None:
    is_float = op.source is not None and isinstance(op.source.element, FloatType)
    template = op.template("%g" if is_float else "%llu" if op.source and op.is_unsigned else "%lld")
    text = e.module.constant_bytes(template.encode(errors="surrogateescape") + b"\0")
    e.call("printf", "i32", ("ptr", text), *(_arguments(e, op) if op.source else ()), variadic_after=1)
    # The caller may write to the same file through buffers of its own.
    e.call("fflush", "i32", ("ptr", "null"))

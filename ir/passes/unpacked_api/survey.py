"""One walk over each function, which finds the few ops that the pass must change among a kernel's thousands."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar

from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.types import HOST, MemRefType, Type
from ir.dialects import carry, dev, func, memref, rt, size

OpT = TypeVar("OpT", bound=Op)

Need = tuple[int, str]
"""Something that a function must be passed. Needs sort in the order of the arguments."""

POOL, STATE, HANDLE, SIZES = range(4)


@dataclass(eq=False)
class FunctionSurvey:
    op: func.Func
    ops: list[Op]
    """In order, parents first."""
    callees: list[FunctionSurvey] = field(default_factory=list, repr=False)
    needs: set[Need] = field(default_factory=set)
    is_kernel: bool = False

    def find(self, kind: type[OpT]) -> list[OpT]:
        return [op for op in self.ops if isinstance(op, kind)]


def is_on_device(type: Type) -> bool:
    return isinstance(type, MemRefType) and type.device != HOST


def _names_a_device(declaration: Op) -> bool:
    if isinstance(declaration, func.Func):
        return any(map(is_on_device, declaration.function_type.inputs + declaration.function_type.results))
    if isinstance(declaration, memref.Global):
        return is_on_device(declaration.type)
    return "device" in declaration.attributes or isinstance(declaration, dev.Device)


def survey(module: ModuleOp) -> dict[func.Func, FunctionSurvey]:
    has_devices = any(map(_names_a_device, module.block))

    def matters(op: Op) -> bool:
        return (
            op.dialect is rt.dialect
            or op.dialect is size.dialect
            or type(op) in (func.Call, func.Return, memref.Alloc, carry.Read)
            or (has_devices and any(is_on_device(value.type) for value in (*op.operands, *op.results)))
        )

    functions = {op: FunctionSurvey(op, list(filter(matters, op.walk()))) for op in func.host_functions(module)}
    for function in functions.values():
        called = [op.function for op in function.find(func.Call)] + [op.kernel for op in function.find(rt.Launch)]
        function.callees = [functions[callee] for callee in dict.fromkeys(called) if callee in functions]
        for launch in function.find(rt.Launch):
            if launch.kernel in functions:
                functions[launch.kernel].is_kernel = True
    return functions

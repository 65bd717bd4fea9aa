"""The C types of pointers. A buffer is a pointer too: to its first element."""

from __future__ import annotations

from ir.codegen.c.expression import Expression
from ir.core.operation import Op, Value
from ir.core.types import BF16, F16, F32, F64, INDEX, IntegerType, MemRefType, Type
from ir.dialects import func, memref, rt
from ir.support.errors import UnsupportedError

BYTE, VOID = "uint8_t", "void"

_STORED: dict[Type, str] = {
    F16: "mem_uint16", BF16: "mem_uint16", F32: "mem_float", F64: "mem_double", INDEX: "mem_int64",
    rt.POINTER: "mem_pointer",
}  # fmt: skip
_READERS = memref.Load | memref.Prefetch | memref.Dim | rt.Load | rt.IsNull | rt.IsAligned | rt.SizeTable
VIEWS = (
    rt.AsMemRef, rt.PointerTo, rt.Advance, memref.View, memref.Cast, memref.AssumeAlignment, memref.CollapseShape,
    memref.ExpandShape,
)  # fmt: skip


def is_pointer(type: Type) -> bool:
    return type == rt.POINTER or isinstance(type, MemRefType)


def stored_type(element: Type) -> str:
    """What holds an `element` in memory: see prelude.c."""
    if isinstance(element, IntegerType) and element.width in (1, 8, 16, 32, 64):
        return "int8_t" if element.width <= 8 else f"mem_int{element.width}"
    if element not in _STORED:
        raise UnsupportedError(f"a buffer of '{element}' has no form in C")
    return _STORED[element]


def pointer_to(pointee: str, is_constant: bool = False) -> str:
    return f"{'const ' * is_constant}{pointee} *"


def pointee_of(x: Expression) -> str:
    return x.c_type.removeprefix("const ").removesuffix(" *")


def is_constant(x: Expression) -> bool:
    return x.c_type.startswith("const ")


def callee_of(call: rt.Call | func.Call) -> func.Func:
    return func.callee_of(call, call.callee)


def is_written(pointer: Value, callers: tuple[Op, ...] = ()) -> bool:
    """Whether anything may write through it."""

    def writes(user: Op) -> bool:
        if isinstance(user, rt.Call | func.Call):
            callee = callee_of(user)
            if callee.is_declaration or callee in callers:
                return True
            given = zip(user.operands, callee.block.arguments, strict=True)
            return any(is_written(taken, (*callers, callee)) for passed, taken in given if passed is pointer)
        if isinstance(user, rt.Copy | memref.Copy):
            return pointer is (user.destination if isinstance(user, rt.Copy) else user.target)
        return is_written(user.result, callers) if isinstance(user, VIEWS) else not isinstance(user, _READERS)

    return any(map(writes, pointer.users))


def natural_type(pointer: Value) -> str:
    """The type that suits the uses of `pointer` best."""
    if isinstance(pointer.type, MemRefType):
        if pointer.type.layout is not None:
            raise UnsupportedError("in C, a buffer has no layout")
        pointee = stored_type(pointer.element)
    elif any(isinstance(user, rt.SizeTable) for user in pointer.users):
        pointee = stored_type(INDEX)
    elif any(isinstance(user, rt.Advance) for user in pointer.users):
        pointee = BYTE
    else:
        views = {stored_type(user.buffer.element) for user in pointer.users if isinstance(user, rt.AsMemRef)}
        pointee = views.pop() if len(views) == 1 else VOID
    return pointer_to(pointee, not is_written(pointer))


class Constants:
    """Which pointers lead to globals, so that they can be named for what they hold."""

    def __init__(self) -> None:
        self.parameters: dict[Value, memref.GetGlobal] = {}
        """As the first call of their function passed them."""

    def behind(self, pointer: Value) -> memref.GetGlobal | None:
        while isinstance(op := pointer.producer, VIEWS):
            pointer = op.operands[0]
        return op if isinstance(op, memref.GetGlobal) else self.parameters.get(pointer)

    def role(self, constant: memref.GetGlobal, call: Op) -> str:
        """The largest that a call takes is its weights."""
        sizes = [each.output.shaped.byte_size for each in map(self.behind, call.operands) if each]
        return "weights" if constant.output.shaped.byte_size == max(sizes, default=0) else "constants"

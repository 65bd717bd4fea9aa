"""Prints kernels as OpenCL C 1.2. Each buffer is two arguments: a `cl_mem`, and a `ulong` offset in bytes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ir.core.types import F32, I1, IntegerType, Type
from ir.kernels.gpu.kernel import (
    SHARED_ALIGNMENT,
    Address,
    Assign,
    Barrier,
    Body,
    Branch,
    Kernel,
    Load,
    Loop,
    Register,
    Scalar,
    Statement,
    Store,
)

# Halves pass through memory, the one use of them that needs no extension.
_PRELUDE = """\
#pragma OPENCL FP_CONTRACT OFF
float from_half(ushort bits) { return vload_half(0, (const half *)&bits); }
ushort to_half(float x) { ushort bits; vstore_half_rte(x, 0, (half *)&bits); return bits; }
"""

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_WRAPPING = {"add": "+", "sub": "-", "mul": "*", "shl": "<<"}
_INFIX = {
    "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^", "shr": ">>",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", **_WRAPPING,
}  # fmt: skip
_FUNCTIONS = {"abs": "fabs", "round": "rint"}


def to_opencl(kernels: Mapping[Kernel, str]) -> str:
    """One program, from kernels and their names."""
    return "\n".join([_PRELUDE, *("\n".join(_kernel(kernel, name)) for kernel, name in kernels.items())])


def _kernel(kernel: Kernel, name: str) -> Iterator[str]:
    yield f"__kernel __attribute__((reqd_work_group_size({kernel.threads}, 1, 1)))"
    arguments = (f"__global uchar *{memory.name}_base, ulong {memory.name}_offset" for memory in kernel.parameters)
    yield f"void {name}({', '.join(arguments)}) {{"
    for memory in kernel.parameters:
        pointer = f"__global {'const ' * (memory.space == 'input')}{_type(memory.element)} *"
        yield f"  {pointer}restrict {memory.name} = ({pointer})({memory.name}_base + {memory.name}_offset);"
    for memory in kernel.shared:
        array = f"{_type(memory.element)} {memory.name}[{memory.size}]"
        yield f"  __local {array} __attribute__((aligned({SHARED_ALIGNMENT})));"
    yield from _statements(kernel.statements, "  ")
    yield "}\n"


def _type(type: Type) -> str:
    if isinstance(type, IntegerType):
        return "bool" if type == I1 else "u" * type.is_unsigned + _INTEGERS[type.width]
    return "float"


def _value(value: Scalar) -> str:
    if isinstance(value, Register):
        return f"r{value.number}"
    if value.type == F32:
        return f"as_float(0x{value.bits}u)"
    return f"({_type(value.type)})0x{value.bits}u{'l' * (value.type.byte_size == 8)}"


def _element(address: Address) -> str:
    pointer = f"({address.memory.name} + {address.offset})" if address.offset else address.memory.name
    return f"{pointer}[(int){_value(address.base)}]"


def _expression(statement: Assign) -> str:
    primitive, type, operands = statement.primitive, statement.result.type, list(map(_value, statement.operands))
    if primitive in _WRAPPING and isinstance(type, IntegerType):
        # C leaves the overflow of signed integers undefined.
        operands = [f"({'ulong' if type.width == 64 else 'uint'}){operand}" for operand in operands]
    match primitive:
        case "thread":
            return "get_local_id(0)"
        case "group":
            return "get_group_id(0)"
        case "select":
            return "{} ? {} : {}".format(*operands)
        case "convert":
            return f"({_type(type)}){operands[0]}"
        case "bitcast":
            return f"as_{_type(type)}({operands[0]})"
    if primitive in _INFIX:
        return f" {_INFIX[primitive]} ".join(operands)
    return f"{_FUNCTIONS.get(primitive, primitive)}({', '.join(operands)})"


def _declared(register: Register) -> str:
    return f"{_type(register.type)} {_value(register)}"


def _body(body: Body, results: Sequence[Register], indent: str) -> Iterator[str]:
    yield from _statements(body.statements, indent)
    for result, value in zip(results, body.yields, strict=True):
        yield f"{indent}{_value(result)} = {_value(value)};"


def _statements(statements: Sequence[Statement], indent: str) -> Iterator[str]:
    inner = indent + "  "
    for statement in statements:
        match statement:
            case Assign():
                yield f"{indent}{_declared(statement.result)} = {_expression(statement)};"
            case Load():
                yield f"{indent}{_declared(statement.result)} = {_element(statement.address)};"
            case Store():
                yield f"{indent}{_element(statement.address)} = {_value(statement.value)};"
            case Barrier():
                yield f"{indent}barrier(CLK_LOCAL_MEM_FENCE);"
            case Loop(results, counter, trips, carried, initial, body):
                for result, value in zip(results, initial, strict=True):
                    yield f"{indent}{_declared(result)} = {_value(value)};"
                yield f"{indent}for ({_declared(counter)} = 0; {_value(counter)} < {trips}; {_value(counter)}++) {{"
                for register, result in zip(carried, results, strict=True):
                    yield f"{inner}{_declared(register)} = {_value(result)};"
                yield from _body(body, results, inner)
                yield f"{indent}}}"
            case Branch(results, condition, then, otherwise):
                yield from (f"{indent}{_declared(result)};" for result in results)
                yield f"{indent}if ({_value(condition)}) {{"
                yield from _body(then, results, inner)
                if otherwise.statements or results:
                    yield f"{indent}}} else {{"
                    yield from _body(otherwise, results, inner)
                yield f"{indent}}}"

"""Part of `legalize`: `arith` and `math` ops on tensors become kernels that do the same op on each element."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.builder import Builder
from ir.core.facts import Trait
from ir.core.operation import Block, Op, Region, Value
from ir.core.symbols import SymbolTable
from ir.core.types import INDEX, MemRefType, TensorType
from ir.dialects import arith, func, math, mem, memref, rt, scf


def maps_over_tensors(op: Op) -> bool:
    if op.dialect not in (arith.dialect, math.dialect) or Trait.CONSTANT in op.traits or not op.results:
        return False
    type = op.results[0].type
    return isinstance(type, TensorType) and type.is_static


def launch_loop(op: Op, symbols: SymbolTable) -> None:
    build = Builder.before(op)
    # The condition of `arith.select` may be a scalar.
    inputs = [value if isinstance(value.type, TensorType) else build(mem.FromScalar, value) for value in op.operands]
    kernel = symbols.add(_kernel(op, inputs), op.name.partition(".")[2])
    types, count = [result.type for result in op.results], op.results[0].shaped.count
    op.replace_with(build.op(rt.Launch, inputs, result_types=types, callee=kernel.sym_name, work=count).results)


def _kernel(op: Op, inputs: Sequence[Value]) -> func.Func:
    buffers = [MemRefType((value.shaped.count,), value.element) for value in (*inputs, *op.results)]
    kernel = func.Func.create("", buffers, private=True, location=op.location)
    sources, destinations = kernel.block.arguments[: len(inputs)], kernel.block.arguments[len(inputs) :]
    outer, body = Builder(kernel.block, location=op.location), Block([INDEX])
    zero, count, one = (arith.index(outer, number) for number in (0, op.results[0].shaped.count, 1))

    inner, position = Builder(body, location=op.location), body.arguments[0]
    elements = [
        inner(memref.Load, source, [position if isinstance(operand.type, TensorType) else zero])
        for source, operand in zip(sources, op.operands, strict=True)
    ]
    scalar = type(op)(elements, [result.element for result in op.results], dict(op.attributes), (), op.location)
    for result, destination in zip(inner.insert(scalar).results, destinations, strict=True):
        inner.op(memref.Store, result, destination, [position])
    inner.op(scf.Yield, [])

    outer.op(scf.For, zero, count, one, [], regions=[Region([body])])
    outer.op(func.Return, [])
    return kernel

"""The record of which op reads which, for the report's graph. Later passes fuse the ops away."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ir.core import metadata
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Value
from ir.core.symbols import symbols_of
from ir.dialects import dev, func
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error

RECORD = "graft.dataflow"

End = int | str
"""Of an edge: an op's place in the report, or the name of one of the model's inputs or outputs."""


def dataflow_of(module: ModuleOp, ops: Sequence[Op]) -> dict[str, Any]:
    """The type of each op's first result, and the edges, which pass through whatever is not among `ops`."""
    known: dict[Value, tuple[End, ...]] = {y: (number,) for number, op in enumerate(ops) for y in op.results}
    outputs: list[tuple[Value, str]] = []
    try:
        signature = metadata.signature_of(module)
        entry = symbols_of(module).get(signature.function)
    except Error:
        entry = None  # A module of several functions has no ports.
    if isinstance(entry, func.Func) and not entry.is_declaration:
        known |= {x: (port.name,) for x, port in zip(entry.block.arguments, signature.inputs, strict=False)}
        outputs = [(y, port.name) for y, port in zip(entry.block.terminator.operands, signature.outputs, strict=False)]
    for function in func.host_functions(module):
        for block in function.body.blocks:
            _follow(block, known)
    reads = [*((x, number) for number, op in enumerate(ops) for x in op.operands), *outputs]
    edges = dict.fromkeys((source, user) for x, user in reads for source in known.get(x, ()))
    types = ["x".join([*map(str, op.results[0].shape), str(op.results[0].element)]) for op in ops]
    return {"types": types, "edges": [list(edge) for edge in edges]}


def _follow(block: Block, known: dict[Value, tuple[End, ...]]) -> None:
    """Give each value that is not known the sources of those that it is made from."""

    def sources(values: Sequence[Value]) -> tuple[End, ...]:
        return tuple(dict.fromkeys(source for value in values for source in known.get(value, ())))

    def pairs(op: Op) -> Iterator[tuple[Value, Sequence[Value]]]:
        """Lazily, since each pair needs those before it."""
        is_call = isinstance(op, dev.Call)
        bodies = [op.region.block] if isinstance(op, dev.Call) else [b for region in op.regions for b in region.blocks]
        for body in bodies:
            yield from ((x, op.operands[x.index :][:1] if is_call else op.operands) for x in body.arguments)
            _follow(body, known)
        ends = [body.last.operands for body in bodies if body.last]
        for y in op.results:
            yield y, [x for end in ends for x in end[y.index :][:1]] or op.operands

    for op in block:
        for value, made_from in pairs(op):
            if value not in known:
                known[value] = sources(made_from)


def record_dataflow(module: ModuleOp, ops: Sequence[Op]) -> None:
    if ops:
        metadata.write(module, RECORD, dataflow_of(module, ops))


def recorded_dataflow(module: ModuleOp, count: int) -> Mapping[str, Any]:
    """For a report of `count` ops. A module from an earlier release has none."""
    record = metadata.read(module, RECORD, dict) or {"types": [""] * count, "edges": []}
    types, edges = record.get("types"), record.get("edges")

    def is_edge(edge: object) -> bool:
        ends = edge if isinstance(edge, list) and len(edge) == 2 else [None]
        return all(isinstance(end, str) or (isinstance(end, int) and 0 <= end < count) for end in ends)

    if not (isinstance(types, list) and len(types) == count and isinstance(edges, list) and all(map(is_edge, edges))):
        raise DiagnosticError(f"module attribute '{RECORD}' has the wrong form", module.location)
    return {"types": list(map(str, types)), "edges": edges}

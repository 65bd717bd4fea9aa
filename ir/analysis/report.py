"""The report: where each op ran and why, each copy, and each pool. It is read from the IR, at any stage."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ir.analysis import dataflow
from ir.analysis.carried import CarriedLayout
from ir.analysis.plan import recorded_pools, recorded_region_pools, recorded_trade
from ir.core import metadata
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.symbols import referenced_symbols, symbols_of
from ir.core.types import HOST, TensorType
from ir.dialects import carry, dev, func, memref, nn
from ir.dialects.producer import Producer
from ir.support.diagnostics import DiagnosticError
from ir.support.files import PathLike, write_atomically
from ir.target.backend import HOST_KIND
from ir.target.compiled import backend_of
from ir.target.layouts import LayoutMarker
from ir.target.target import target_of

PLACEMENT = "graft.placement"
"""Left by `partition`: a record for each of the model's ops."""
COPIES = "graft.copies"
"""Left by `place-devices`, since later passes turn copies into calls."""

_NOT_WORK = frozenset({Trait.CONSTANT, Trait.TERMINATOR})
_PLUMBING = (Producer, LayoutMarker, dev.Wait, dev.Pin, func.Call, carry.Read)


def node_name(op: Op) -> str:
    """The model's own name for an op; for one that has none, its line."""
    if names := op.location.names:
        return names[0]
    position = op.location.position
    return f"line {position.line}" if position else op.name


def step_name(ops: Sequence[Op]) -> str:
    """For ops that run as one: the name of the product among them, or else of the first."""
    return node_name(next((op for op in ops if isinstance(op, nn.MatMul | nn.Conv | nn.Attention)), ops[0]))


def kinds_of(ops: Sequence[Op]) -> str:
    """Such as "conv+add+relu"."""
    return "+".join(dict.fromkeys(op.name.rpartition(".")[2] for op in ops))


def is_model_op(op: Op) -> bool:
    """Whether `op` is a step of the model, which someone must run."""
    if op.regions or op.traits & _NOT_WORK or isinstance(op, _PLUMBING):
        return False
    return any(isinstance(result.type, TensorType) for result in op.results)


@dataclass
class Placement:
    """Who runs an op, and why those before it in the target did not."""

    op: Op
    backend: str = HOST_KIND
    device: str = HOST
    region: str | None = None
    declined: list[tuple[str, str]] = field(default_factory=list)
    prepared: list[str] = field(default_factory=list)
    """What was done for a back end to make this op from the model's."""

    def to_record(self) -> dict[str, Any]:
        """What holds for the host is left out, to keep the text short."""
        record: dict[str, Any] = {"name": node_name(self.op), "op": self.op.name}
        if folded := self.op.location.names[1:]:
            record["folded"] = list(folded)
        if self.region:
            record |= {"backend": self.backend, "device": self.device, "region": self.region}
        if self.prepared:
            record["prepared"] = self.prepared
        if self.declined:
            record["declined"] = [{"backend": backend, "reason": reason} for backend, reason in self.declined]
        return record


def current_placements(module: ModuleOp) -> list[Placement]:
    """Where the module's ops stand now, with no reasons."""
    placements = []
    for function in func.host_functions(module):
        for op in function.walk():
            if isinstance(op, dev.Call):
                inner = filter(is_model_op, op.region.block)
                placements += [Placement(each, backend_of(op.region) or "", op.device, op.callee) for each in inner]
            elif is_model_op(op):
                placements.append(Placement(op))
    return placements


def record_placements(module: ModuleOp, placements: Sequence[Placement]) -> None:
    if placements:
        metadata.write(module, PLACEMENT, [placement.to_record() for placement in placements])


def record_devices(module: ModuleOp, devices: Mapping[tuple[str, str], str]) -> None:
    """Note that some of the host's ops, by node and kind, name a device's bytes."""
    records = _records(module, PLACEMENT, ["name", "op"]) if devices else []
    for record in records:
        if "region" not in record and (device := devices.get((record["name"], record["op"]))):
            record["device"] = device
    if records:
        metadata.write(module, PLACEMENT, records)


def _records(module: ModuleOp, key: str, required: Sequence[str]) -> list[dict[str, Any]]:
    records = metadata.read(module, key, list) or []
    if not all(isinstance(record, dict) and record.keys() >= set(required) for record in records):
        raise DiagnosticError(f"each entry of '{key}' needs {', '.join(required)}", module.location)
    return [dict.fromkeys(required) | record for record in records]


def report_of(module: ModuleOp) -> dict[str, Any]:
    """The report, as JSON's own types. What a pass has yet to decide is empty."""
    if ops := _records(module, PLACEMENT, ["name", "op"]):
        flow = dataflow.recorded_dataflow(module, len(ops))
    else:
        placements = current_placements(module)
        ops, flow = [each.to_record() for each in placements], dataflow.dataflow_of(module, [p.op for p in placements])
    return {
        "target": str(target_of(module)),
        "ops": [
            {"name": None, "op": None, "backend": HOST_KIND, "device": HOST, "declined": []} | record for record in ops
        ],
        "dataflow": flow,
        "copies": _records(module, COPIES, ["value", "from", "to", "bytes"]),
        "pools": recorded_pools(module) + CarriedLayout(module).report(),
        "region_pools": recorded_region_pools(module),
        "thread_scratch_bytes": _stack_bytes(module),
        **({"trade": trade} if (trade := recorded_trade(module)) else {}),
    }


def save_report(report: dict[str, Any], path: PathLike) -> None:
    """As a page where `path` ends in `.html`, and otherwise as JSON."""
    if Path(path).suffix.lower() in (".html", ".htm"):
        from ir.analysis.html import render

        write_atomically(path, render(report))
    else:
        write_atomically(path, json.dumps(report, indent=2) + "\n")


def _stack_bytes(module: ModuleOp) -> int:
    """The most that the buffers on one thread's stack take, along any chain of calls."""
    symbols = symbols_of(module)
    depths: dict[Op, int] = {}

    def depth(function: Op) -> int:
        if function not in depths:
            depths[function] = 0  # A recursive call counts once.
            ops = list(function.walk())
            buffers = (op.result.shaped for op in ops if isinstance(op, memref.Alloca))
            called = {name for op in ops if "callee" in op.attributes for name in referenced_symbols(op)}
            deepest = max((depth(symbols[name]) for name in sorted(called) if name in symbols), default=0)
            depths[function] = deepest + sum(buffer.byte_size for buffer in buffers if buffer.is_static)
        return depths[function]

    return max(map(depth, func.host_functions(module)), default=0)

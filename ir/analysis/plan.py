"""The record of a memory plan. It stays in the module after the buffers are lowered, for the report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ir.analysis.rooms import Rooms
from ir.core import metadata
from ir.core.module import ModuleOp
from ir.core.sizes import Size
from ir.dialects import mem
from ir.support.diagnostics import DiagnosticError

RECORD = "graft.memory"
REGION_RECORD = "graft.region_memory"
"""The plans within GPU regions, which the host's plan sees as one block each."""
TRADE = "graft.trade"
"""Left by `fit-memory`, where it has traded work for memory."""


class BufferRecord(NamedTuple):
    name: str
    offset: int
    bytes: int
    first: int
    last: int
    """It is live from step `first` to step `last`."""
    reason: str = ""
    """Why it is where it is, if that is more than the packer's choice."""


def record(module: ModuleOp, buffers: Mapping[str, Sequence[BufferRecord]]) -> None:
    metadata.write(module, RECORD, buffers)


def recorded_pools(module: ModuleOp) -> list[dict[str, Any]]:
    """The report's `pools`, with the buffers of each."""
    buffers = metadata.read(module, RECORD, dict) or {}
    if not all(isinstance(rows, list) and all(map(_is_record, rows)) for rows in buffers.values()):
        raise DiagnosticError(f"module attribute '{RECORD}' has the wrong form", module.location)
    rooms = Rooms(module)
    return [
        {
            "name": pool.sym_name,
            "device": pool.device,
            **size_fields(pool.size, rooms),
            "lower_bound": pool.lower_bound,
            "alignment": pool.alignment,
            "buffers": [BufferRecord(*row)._asdict() for row in buffers.get(pool.sym_name, ())],
        }
        for pool in module.block
        if isinstance(pool, mem.Pool)
    ]


def record_region(module: ModuleOp, region: str, device: str, kernels: ModuleOp) -> None:
    """Keep the plan of a region's module of kernels, which is about to be translated."""
    records = [
        [region, device, pool["bytes"], pool["lower_bound"], [list(each.values()) for each in pool["buffers"]]]
        for pool in recorded_pools(kernels)
        if pool["bytes"]
    ]
    if records:
        metadata.write(module, REGION_RECORD, [*(metadata.read(module, REGION_RECORD, list) or ()), *records])


def recorded_region_pools(module: ModuleOp) -> list[dict[str, Any]]:
    """The report's `region_pools`."""
    pools = []
    for record in metadata.read(module, REGION_RECORD, list) or ():
        match record:
            case [str(name), str(device), int(size), int(bound), list(rows)] if all(map(_is_record, rows)):
                buffers = [BufferRecord(*row)._asdict() for row in rows]
                pools.append({"name": name, "device": device, "bytes": size, "lower_bound": bound, "buffers": buffers})
            case _:
                raise DiagnosticError(f"module attribute '{REGION_RECORD}' has the wrong form", module.location)
    return pools


def recorded_trade(module: ModuleOp) -> dict[str, Any] | None:
    """The report's `trade`."""
    trade = metadata.read(module, TRADE, dict)
    if trade is not None and not (
        _has_fields(trade, bytes_before=int, bytes_after=int, added_work=float, reordered=bool, cascades=list)
        and all(
            _has_fields(each, layers=list, rows=list, whole_bytes=int, rolling_bytes=int, added_work=float)
            and [*map(type, each["layers"] + each["rows"])] == [str] * len(each["rows"]) + [int] * len(each["rows"])
            and each["rows"]
            for each in trade["cascades"]
        )
    ):
        raise DiagnosticError(f"module attribute '{TRADE}' has the wrong form", module.location)
    return trade


def _has_fields(record: object, **kinds: type) -> bool:
    return isinstance(record, dict) and all(isinstance(record.get(name), kind) for name, kind in kinds.items())


def size_fields(size: int, rooms: Rooms) -> dict[str, Any]:
    if not isinstance(size, Size):
        return {"bytes": size}
    return {"bytes": rooms.at_typical(size), "size": str(size), "typical": rooms.typical_values(size)}


def _is_record(row: object) -> bool:
    return isinstance(row, list) and [*map(type, row)] == [str, int, int, int, int, str] and 0 <= row[3] <= row[4]

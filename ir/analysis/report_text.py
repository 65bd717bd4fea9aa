"""The report as `--explain` prints it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ir.core.types import HOST
from ir.support.errors import counted
from ir.support.location import short_name

_WIDEST = 64
"""A longer cell, such as a node's name, pushes only its own row out of line."""
CASCADE_COLUMNS = ("Layers", "Rows", "Bytes if whole", "Rolling", "Added work", "From", "To")


def explain(report: Mapping[str, Any]) -> str:
    """Each op with its back end and the reasons of those that declined it, then the copies and the pools."""
    lines = [f"Target: {report['target']}", "", *_ops(report["ops"]), "", *_copies(report["copies"])]
    if report["pools"]:
        rows = [
            (pool["name"], pool["device"], f"{pool['bytes']:,} bytes", f"(at least {pool['lower_bound']:,})")
            for pool in report["pools"]
        ]
        lines += ["", "Pools:"]
        for row, pool in zip(table(rows), report["pools"], strict=True):
            lines += [row, *([f"      {size_formula(pool)}"] if "size" in pool else [])]
    if trade := report.get("trade"):
        lines += ["", trade_summary(trade), *table([CASCADE_COLUMNS, *cascade_rows(trade)] * bool(trade["cascades"]))]
    if report["thread_scratch_bytes"]:
        lines += ["", f"Each thread also needs {report['thread_scratch_bytes']:,} bytes of buffers on its stack."]
    return "\n".join(lines)


def trade_summary(trade: Mapping[str, Any]) -> str:
    means = [f"{counted(len(trade['cascades']), 'cascade')} of layers that run by rows"] * bool(trade["cascades"])
    means += ["branches in another order"] * trade["reordered"]
    return (
        f"Traded about {trade['added_work']:.1%} more work for a peak of about {trade['bytes_after']:,} bytes in place "
        f"of {trade['bytes_before']:,}, with {' and '.join(means)}."
    )


def cascade_rows(trade: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """Under `CASCADE_COLUMNS`."""
    return [
        (
            str(len(each["layers"])),
            str(max(each["rows"])),
            f"{each['whole_bytes']:,}",
            f"{each['rolling_bytes']:,}",
            f"{each['added_work']:.1%}",
            short_name(each["layers"][0]),
            short_name(each["layers"][-1]),
        )
        for each in trade["cascades"]
    ]


def size_formula(pool: Mapping[str, Any]) -> str:
    """Of a pool whose size depends on names."""
    typical = ", ".join(f"{name} = {value}" for name, value in pool["typical"].items())
    return f"That is at {typical}. For any sizes it takes {pool['size']} bytes."


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    """A line for each row, in aligned columns."""
    columns = zip(*rows, strict=True)
    widths = [max((len(cell) for cell in column if len(cell) <= _WIDEST), default=0) for column in columns]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]


def duration(seconds: float) -> str:
    scale, unit = next((pair for pair in ((1, "s"), (1e3, "ms"), (1e6, "us")) if seconds * pair[0] >= 1), (1e9, "ns"))
    return f"{seconds * scale:.1f} {unit}"


def measurement_table(measurements: Sequence[Mapping[str, Any]]) -> list[str]:
    """The report's `measurements`, as `--measure` prints them."""
    rows = [
        ("*" * each["chosen"], each["placement"], each.get("failure") or duration(each["seconds"]))
        for each in measurements
    ]
    return ["Measured placements, with * for the one that is kept:", *table(rows)]


def error_text(error: float | None) -> str:
    return "-" if error is None else "0" if not error else f"{error:.1e}" if error < 1e38 else "inf"


def layer_table(layers: Sequence[Mapping[str, Any]]) -> list[str]:
    """The report's `layers`, as `--per-layer` prints them."""
    rows = [
        (
            *(error_text(layer[key]) for key in ("own_error", "limit", "error_so_far")),
            "FAULT" if layer["fault"] else "",
            layer.get("region", layer["backend"]),
            layer["dtype"],
            layer["op"],
            short_name(layer["name"]),
        )
        for layer in layers
    ]
    return table([("own error", "limit", "so far", "", "where", "type", "op", "node"), *rows])


def _ops(ops: Sequence[Mapping[str, Any]]) -> list[str]:
    shares = []
    for (backend, device), count in Counter((op["backend"], op["device"]) for op in ops).items():
        regions = {op.get("region") for op in ops if (op["backend"], op["device"]) == (backend, device)} - {None}
        where = backend if device == HOST else device if device.startswith(f"{backend}:") else f"{backend} ({device})"
        shares.append(f"{count:,} on {where}" + (f" in {counted(len(regions), 'region')}" if regions else ""))
    lines = [f"Ops: {', '.join(shares) or 'none'}"]
    rows = table([(short_name(op["name"]), op["op"], op["backend"], op["device"], op.get("region", "")) for op in ops])
    for row, op in zip(rows, ops, strict=True):
        lines.append(row + (f"  ({', '.join(op['prepared'])})" if "prepared" in op else ""))
        lines += [f"      {op['backend']} measured: {op['measured']}"] if "measured" in op else []
        lines += [f"      {each['backend']} declined: {each['reason']}" for each in op["declined"]]
    return lines


def _copied(copy: Mapping[str, Any]) -> str:
    return f"{copy['size']} bytes, typically {copy['bytes']:,}" if "size" in copy else f"{copy['bytes']:,} bytes"


def _copies(copies: Sequence[Mapping[str, Any]]) -> list[str]:
    if not copies:
        return ["Copies on each run: none"]
    rows = [(short_name(copy["value"]), f"{copy['from']} -> {copy['to']}", _copied(copy)) for copy in copies]
    total = f"{'typically ' * any('size' in copy for copy in copies)}{sum(copy['bytes'] for copy in copies):,}"
    return [f"Copies on each run: {len(copies):,}, of {total} bytes", *table(rows)]

"""The report as one page that needs no other file and runs no script."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

from ir.analysis.html.chart import chart, peak_step
from ir.analysis.html.errors import errors_section
from ir.analysis.html.graph import graph_section
from ir.analysis.html.markup import Markup, folded, size_text, table, tag
from ir.analysis.report_text import CASCADE_COLUMNS, cascade_rows, size_formula, trade_summary
from ir.support.errors import counted

Record = Mapping[str, Any]

_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)


def render(report: Record) -> str:
    sections = {"Errors": errors_section(report["layers"])} if report.get("layers") else {}
    sections |= {"Graph": graph_section(report), "Memory": _memory(report)}
    sections |= {"Ops": _ops(report["ops"]), "Copies": _copies(report["copies"])}
    if report.get("profile"):
        sections["Profile"] = _profile(report["profile"])
    style = Markup(resources.files(__package__).joinpath("page.css").read_text("utf-8"))
    body = tag(
        "body",
        tag("h1", "Graft report"),
        tag("nav", *(tag("a", title, href=f"#{title.lower()}") for title in sections)),
        _summary(report),
        *(tag("section", tag("h2", title), *parts, id=title.lower()) for title, parts in sections.items()),
    )
    head = tag("head", Markup(_HEAD), tag("title", "Graft report"), tag("style", style))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en').source}\n"


def _summary(report: Record) -> Markup:
    figures = {
        "Target": str(report.get("target", "llvm")),
        "Ops": f"{len(report['ops']):,}",
        "Pools": size_text(sum(pool["bytes"] for pool in report["pools"])),
        "Copied on each run": size_text(sum(copy["bytes"] for copy in report["copies"])),
    }
    if report.get("profile"):
        figures["Profiled time"] = f"{sum(row['seconds'] for row in report['profile']) * 1e3:.4g} ms"
    return tag("dl", *(tag("div", tag("dt", name), tag("dd", figure)) for name, figure in figures.items()))


def _memory(report: Record) -> Iterator[Markup]:
    if not report["pools"]:
        yield tag("p", "No pools: either nothing needs one, or memory has not been planned yet.")
    for pool in (*report["pools"], *(inner := report["region_pools"])):
        size, bound, buffers = pool["bytes"], pool["lower_bound"], pool.get("buffers", ())
        yield tag(
            "h3",
            "Within the scratch space of @" * (pool in inner) + pool["name"],
            tag("small", f" on {pool['device']}"),
        )
        gap = f"{size / bound - 1:.1%} above the lower bound of {bound:,}" if size > bound > 0 else "the lower bound"
        yield tag("p", f"{size:,} bytes, {gap}, for {counted(len(buffers), 'buffer')}." if size else "Empty.")
        if "size" in pool:
            yield tag("p", size_formula(pool))
        if size and buffers:
            legend = {
                "tensor": "tensor",
                "scratch": "scratch space",
                "at-peak": "live at the peak",
                "live": "live bytes",
            }
            keys = (tag("span", text, class_=kind) for kind, text in legend.items())
            yield tag("figure", chart(pool), tag("figcaption", *keys))
            peak = peak_step(buffers)
            at_peak = sorted((b for b in buffers if b["first"] <= peak <= b["last"]), key=lambda b: -b["bytes"])
            yield folded(f"Live at the peak ({len(at_peak):,})", _buffers(at_peak), len(at_peak))
            yield folded(f"All buffers ({len(buffers):,})", _buffers(sorted(buffers, key=lambda b: b["first"])))
    if trade := report.get("trade"):
        yield tag("p", trade_summary(trade))
        if trade["cascades"]:
            yield table(CASCADE_COLUMNS, cascade_rows(trade), numeric=(0, 1, 2, 3, 4))
    if stack := report["thread_scratch_bytes"]:
        yield tag("p", f"Each thread also needs {stack:,} bytes of buffers on its stack.")


def _buffers(buffers: Sequence[Record]) -> Markup:
    rows = (
        (
            each["name"],
            f"{each['bytes']:,}",
            f"{each['offset']:,}",
            f"{each['first']} to {each['last']}",
            each["reason"],
        )
        for each in buffers
    )
    return table(("Buffer", "Bytes", "Offset", "Steps", "Note"), rows, numeric=(1, 2, 3))


def _ops(ops: Sequence[Record]) -> Iterator[Markup]:
    if not ops:
        yield tag("p", "The module records no graph ops.")
    groups: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
    for op in ops:
        groups[op["backend"], op["device"]].append(op)
    for (backend, device), members in groups.items():
        lines = ((op["name"], op["op"], op.get("region", ""), _declines(op)) for op in members)
        title = f"{backend} on {device}: {counted(len(members), 'op')}"
        yield folded(title, table(("Node", "Op", "Region", "Declined by"), lines), len(members))


def _declines(op: Record) -> Markup:
    return tag("div", *(tag("div", tag("b", each["backend"]), f": {each['reason']}") for each in op["declined"]))


def _copies(copies: Sequence[Record]) -> Iterator[Markup]:
    if not copies:
        yield tag("p", "Nothing is copied between devices.")
        return
    rows = ((copy["value"], copy["from"], copy["to"], copy.get("size", f"{copy['bytes']:,}")) for copy in copies)
    listing = table(("Value", "From", "To", "Bytes"), rows, numeric=(3,))
    yield folded(f"{counted(len(copies), 'copy', 'copies')} on each run", listing, len(copies))


def _profile(profile: Sequence[Record]) -> Iterator[Markup]:
    times = [row["seconds"] for row in profile]
    total, longest = sum(times) or 1, max(times) or 1
    rows = (
        (
            row["name"],
            row["kernel"],
            f"{row['calls']:,}",
            f"{row['seconds'] * 1e3:.3f}",
            f"{row['gflops']:.1f}" if row["gflops"] else "",
            f"{row['seconds'] / total:.1%}",
            tag("div", class_="bar", style=f"width: {10 * row['seconds'] / longest:.2f}rem"),
        )
        for row in sorted(profile, key=lambda row: -row["seconds"])
    )
    yield table(("Node", "Kernel", "Calls", "ms", "GFLOP/s", "Share", ""), rows, numeric=(2, 3, 4, 5))

"""The model's graph, coloured by back end. A long one is cut into panels, which flow like columns of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ir.analysis.html.layout import NODE_WIDTH, Layout, Slot
from ir.analysis.html.markup import Markup, size_text, table, tag, tail
from ir.support.errors import counted
from ir.support.location import short_name
from ir.target.backend import HOST_KIND

Record = Mapping[str, Any]

_NODE_HEIGHT, _RANK_HEIGHT, _MARGIN, _PANEL_RANKS = 34, 52, 10, 20
_CHARACTERS = 26
_COLOURS = 6
_CONVERSIONS = ("nn.cast", "nn.quantize", "nn.dequantize")


class _Node(NamedTuple):
    style: str
    title: str
    detail: str
    name: str
    notes: Sequence[str] = ()
    """For the tooltip."""
    reasons: Sequence[int] = ()
    """The numbers of the reasons for which it was declined."""
    anchor: str = ""


class _Graph:
    """The report's ops, with a node for each input, output and copy."""

    def __init__(self, report: Record) -> None:
        ops, flow = report["ops"], report["dataflow"]
        self.reasons = Counter((each["backend"], each["reason"]) for op in ops for each in op["declined"])
        self._numbers = {reason: number for number, (reason, _) in enumerate(self.reasons.most_common(), 1)}
        others = dict.fromkeys(op["backend"] for op in ops if op["backend"] != HOST_KIND)
        self.styles = {HOST_KIND: "host"} | {name: f"backend{at % _COLOURS}" for at, name in enumerate(others)}
        self._faults = {layer["name"] for layer in report.get("layers", ()) if layer["fault"]}
        self._ops, self._copies = ops, report["copies"]
        self._types: dict[int | str, str] = dict(enumerate(flow["types"]))
        self.nodes: list[_Node] = []
        self.edges: list[tuple[int, int]] = []
        self._known: dict[object, int] = {}
        sources: dict[int | str, list[int | str]] = {number: [] for number in range(len(ops))}
        for source, user in flow["edges"]:
            # An edge that goes back is a loop's.
            if isinstance(source, str) or isinstance(user, str) or source < user:
                sources.setdefault(user, []).append(source)
        for user, own in sources.items():
            ends = [self._through_copy(source, user) for source in own]
            is_port = isinstance(user, str)
            node = _Node("port", "output", "", str(user)) if is_port else self._op(int(user))
            self._add(("output", user) if is_port else user, node, ends)

    def _add(self, key: object, node: _Node, sources: Sequence[int] = ()) -> int:
        if key not in self._known:
            self._known[key] = len(self.nodes)
            self.edges += [(source, len(self.nodes)) for source in dict.fromkeys(sources)]
            self.nodes.append(node)
        return self._known[key]

    def _op(self, number: int) -> _Node:
        op, type = self._ops[number], self._types[number]
        place = f"{op['backend']} on {op['device']}" + (f", in @{op['region']}" if "region" in op else "")
        notes = [place, *op.get("prepared", ()), *(f"{d['backend']} declined: {d['reason']}" for d in op["declined"])]
        is_conversion = op["op"] in _CONVERSIONS or "a conversion" in op.get("prepared", ())
        style = self.styles[op["backend"]] + " conversion" * is_conversion + " fault" * (op["name"] in self._faults)
        reasons = [self._numbers[each["backend"], each["reason"]] for each in op["declined"]]
        return _Node(style, op["op"].removeprefix("nn."), type, short_name(op["name"]), notes, reasons, f"op{number}")

    def _through_copy(self, source: int | str, user: int | str) -> int:
        """The node from which `user` gets `source`."""
        start = (
            self._add(source, _Node("port", "input", "", source)) if isinstance(source, str) else self._known[source]
        )
        here, there = (self._ops[end]["device"] if isinstance(end, int) else "cpu:0" for end in (source, user))
        # Only a device with memory of its own has copies, and two such devices meet in the host's.
        for ends in ((here, "cpu:0"), ("cpu:0", there)) if here != there else ():
            if copies := [copy for copy in self._copies if (copy["from"], copy["to"]) == ends]:
                name = source if isinstance(source, str) else self._ops[source]["name"]
                # The parts of one node share its name.
                sizes = {copy["bytes"] for copy in copies if copy["value"] == name}
                size = size_text(*sizes) if len(sizes) == 1 else self._types.get(source, "")
                start = self._add((source, ends), _Node("copy", "copy", size, " → ".join(ends)), [start])
        return start


def graph_section(report: Record) -> Iterator[Markup]:
    if not report["ops"]:
        yield tag("p", "The module records no graph ops.")
        return
    graph, ops = _Graph(report), report["ops"]
    counts = Counter(op["backend"] for op in ops)
    keys = {graph.styles[name]: f"{name} ({counted(count, 'op')})" for name, count in counts.items()}
    keys |= {style: style for style in ("copy", "conversion", "fault") if any(style in n.style for n in graph.nodes)}
    yield tag("figcaption", *(tag("span", text, class_=style) for style, text in keys.items()))
    yield _overview(ops, graph.styles)
    if graph.reasons:
        firsts = {(d["backend"], d["reason"]): at for at, op in reversed(list(enumerate(ops))) for d in op["declined"]}
        rows = (
            (tag("b", str(number), class_="badge"), *key, tag("a", f"{count:,}", href=f"#op{firsts[key]}"))
            for number, (key, count) in enumerate(graph.reasons.most_common(), 1)
        )
        yield tag("div", table(("", "Declined by", "Reason", "Ops"), rows, numeric=(3,)), class_="reasons")
    layout = Layout(len(graph.nodes), graph.edges)
    panels = -(-len(layout.rows) // _PANEL_RANKS)
    ranks = -(-len(layout.rows) // panels)
    figures = (
        tag(
            "figure",
            tag("figcaption", f"{at + 1} of {panels}" * (panels > 1)),
            _panel(graph, layout, at * ranks, ranks),
        )
        for at in range(panels)
        if at * ranks < len(layout.rows)
    )
    yield tag("div", *figures, class_="graph")


def _overview(ops: Sequence[Record], styles: Mapping[str, str]) -> Markup:
    """The ops in order, as a strip. Each stretch of one region, or of the host, links to its first op."""
    links = []
    for (backend, region), run in groupby(enumerate(ops), lambda each: (each[1]["backend"], each[1].get("region"))):
        (first, op), *rest = run
        title = f"{region or backend}: {counted(1 + len(rest), 'op')} from {short_name(op['name'])}"
        links.append(tag("a", href=f"#op{first}", title=title, class_=styles[backend], style=f"flex: {1 + len(rest)}"))
    return tag("div", *links, class_="overview")


def _panel(graph: _Graph, layout: Layout, first: int, count: int) -> Markup:
    """Edges to the panels before and after it run to its borders."""
    rows = layout.rows[first : first + count]
    slots = [slot for row in rows for slot in row]
    leaving = [slot for row in layout.rows[first + count :][:1] for slot in row]
    left = min(layout.x[slot] - layout.width(slot) / 2 for slot in slots) - _MARGIN
    width = max(layout.x[slot] + layout.width(slot) / 2 for slot in slots) + _MARGIN - left
    gap = _RANK_HEIGHT - _NODE_HEIGHT

    def top(slot: Slot) -> int:
        return gap + (slot.rank - first) * _RANK_HEIGHT

    strokes = []
    for slot in (*slots, *leaving):
        x, y = layout.x[slot], top(slot)
        for upper in layout.above[slot]:
            strokes.append(f"M{layout.x[upper]} {y - gap}C{layout.x[upper]} {y - 4} {x} {y - gap + 4} {x} {y}")
        if not layout.is_node(slot):
            strokes.append(f"M{x} {y}v{_NODE_HEIGHT}")
    boxes = (_box(graph.nodes[slot.node], layout.x[slot], top(slot)) for slot in slots if layout.is_node(slot))
    height = gap + len(rows) * _RANK_HEIGHT
    view = {"viewBox": f"{left} 0 {width} {height}", "style": f"width: {width}px"}
    return tag("svg", tag("path", d="".join(strokes)), *boxes, role="img", aria_label="The model's graph", **view)


def _box(node: _Node, x: float, y: float) -> Markup:
    left, right = x - NODE_WIDTH // 2, x + NODE_WIDTH // 2
    is_round = any(style in node.style for style in ("copy", "port"))
    parts = [
        tag("title", "\n".join([node.name, f"{node.title} {node.detail}", *node.notes])),
        tag("rect", x=left, y=y, width=NODE_WIDTH, height=_NODE_HEIGHT, rx=14 if is_round else 4),
        tag("text", tail(node.title, 22), x=left + 8, y=y + 14, class_="title"),
        tag("text", tail(node.detail, 25 - len(node.title) * 9 // 8), x=right - 8, y=y + 14, text_anchor="end"),
        tag("text", tail(node.name, _CHARACTERS), x=left + 8, y=y + 28),
    ]
    for at, reason in enumerate(node.reasons):
        parts += [
            tag("circle", cx=right - 2 - 18 * at, cy=y - 3, r=8),
            tag("text", str(reason), x=right - 2 - 18 * at, y=y + 0.5, text_anchor="middle", class_="badge"),
        ]
    return tag("g", *parts, class_=f"node {node.style}", **({"id": node.anchor} if node.anchor else {}))

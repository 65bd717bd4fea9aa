"""Puts a graph's nodes in an order that they can run in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ir.importers.onnx.proto import pb
from ir.support.errors import Error


def node_name(node: pb.NodeProto) -> str:
    """The node's own name, or else that of its first output."""
    name = node.name or next(filter(None, node.output), node.op_type)
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)


def subgraphs(node: pb.NodeProto) -> list[pb.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def names_read(node: pb.NodeProto) -> Iterator[str]:
    """The node's inputs, and what its subgraphs use of the graph around it."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in names_read(inner)] + [each.name for each in graph.output]
        yield from (name for name in used if name not in own)


def schedule(nodes: Sequence[pb.NodeProto], outputs: Iterable[str]) -> list[tuple[pb.NodeProto, list[str]]]:
    """The nodes that `outputs` need, each with the names that it reads, in the model's order where that works."""
    nodes = list(nodes)
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, position) != position:
                first = node_name(nodes[producers[name]])
                raise Error(f"'{name}' is the output of both node '{first}' and node '{node_name(node)}'")
    reads: dict[int, list[str]] = {}
    pending = [producers[name] for name in outputs if name in producers]
    while pending:
        position = pending.pop()
        if position not in reads:
            reads[position] = list(names_read(nodes[position]))
            pending += [producers[name] for name in reads[position] if name in producers]
    done: dict[int, None] = {}
    for start in sorted(reads):
        path = {start: iter(reads[start])}
        while path and start not in done:
            position = next(reversed(path))
            needed = next((producers[n] for n in path[position] if n in producers and producers[n] not in done), None)
            if needed is None:
                done[path.popitem()[0]] = None
            elif needed in path:
                cycle = list(path)[list(path).index(needed) :]
                names = " <- ".join(f"'{node_name(nodes[each])}'" for each in (*cycle[:8], needed))
                raise Error(f"the graph has a cycle: {names}")
            else:
                path[needed] = iter(reads[needed])
    return [(nodes[position], reads[position]) for position in done]

"""Puts a graph's nodes in an order that they can run in."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError

import onnx

from ir.importers.onnx.files import InvalidModel
from ir.support.graphs import topological_order

_CYCLE_SHOWN = 9


def node_digest(node: onnx.NodeProto) -> int:
    """A number that tells a node from the others of its graph, and is the same in every process."""
    return zlib.crc32(repr(list(node.output)).encode())


def node_name(node: onnx.NodeProto) -> str:
    """The node's own name, or else that of its first output."""
    name = node.name or next(filter(None, node.output), node.op_type)
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nested_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Each, and then those in its subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nested_nodes(graph.node)


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """The node's inputs, and what its subgraphs use of the graph around it."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in names_read(inner)] + [each.name for each in graph.output]
        yield from (name for name in used if name not in own)


def schedule(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> list[tuple[onnx.NodeProto, list[str]]]:
    """The nodes that `outputs` need, each with the names that it reads, in the model's order where that works."""
    nodes = list(nodes)
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, position) != position:
                first = node_name(nodes[producers[name]])
                raise InvalidModel(f"'{name}' is the output of both node '{first}' and node '{node_name(node)}'")
    reads: dict[int, list[str]] = {}
    pending = [producers[name] for name in outputs if name in producers]
    while pending:
        position = pending.pop()
        if position not in reads:
            reads[position] = list(names_read(nodes[position]))
            pending += [producers[name] for name in reads[position] if name in producers]
    try:
        order = topological_order({at: [producers[name] for name in reads[at] if name in producers] for at in reads})
    except CycleError as failure:
        names = " -> ".join(f"'{node_name(nodes[each])}'" for each in failure.args[1][:_CYCLE_SHOWN])
        raise InvalidModel(f"the graph has a cycle: {names}") from None
    return [(nodes[position], reads[position]) for position in order]

"""Splits one of Dynamo's graphs into a core, on dense tensors that share no memory, and the views around it.

The views stay in PyTorch, where they cost nothing. So results have the strides, and share the memory, that they would
have there, and an input with its channels last is not copied.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.utils import _pytree as pytree


class Split(NamedTuple):
    outer: Callable[..., Any]
    """Takes a function that stands for the core, and then the graph's arguments."""
    core: Any
    """A `GraphModule`."""
    inputs: list[Any]
    """For each of the core's, the graph's own node."""
    outputs: list[Any]


def value_of(node: Any) -> Any:
    """What stood for the node's result while Dynamo traced it."""
    return node.meta.get("example_value")


def _is_float(node: Any) -> bool:
    """Dynamo passes a Python float that may vary as a tensor. The core takes the number."""
    is_scalar = isinstance(value := value_of(node), torch.Tensor) and value.dtype == torch.float64 and not value.ndim
    return is_scalar and bool(node.users) and all(user.target == "item" for user in node.users)


def is_number(node: Any) -> bool:
    return isinstance(value_of(node), torch.SymInt) or _is_float(node)


def _storages(value: Any) -> set[int]:
    return {each.untyped_storage()._cdata for each in pytree.tree_leaves(value) if isinstance(each, torch.Tensor)}


def memory_order(value: Any) -> list[int] | None:
    """The axes from the outermost in, unless that is their own order."""
    if not isinstance(value, torch.Tensor):
        return None
    sizes, strides = ([_example(each) for each in numbers] for numbers in (value.shape, value.stride()))
    spread = [axis for axis, size in enumerate(sizes) if size != 1 and strides[axis] != 0]
    ordered = iter(sorted(spread, key=lambda axis: -strides[axis]))
    order = [next(ordered) if axis in spread else axis for axis in range(len(sizes))]
    return None if order == sorted(order) else order


def _example(size: Any) -> int:
    return int(size.node.hint or 2) if isinstance(size, torch.SymInt) else int(size)


def _as_stored(graph: Any, node: Any, value: Any) -> Any:
    return graph.call_method("permute", (node, order)) if (order := memory_order(value)) else node


def _as_indexed(graph: Any, node: Any, value: Any) -> Any:
    order = memory_order(value)
    return graph.call_method("permute", (node, [order.index(axis) for axis in sorted(order)])) if order else node


def split(module: Any) -> Split:
    core, inputs, nodes = _core_inputs(module.graph)
    core.graph_copy(module.graph, nodes)
    outer = fx.Graph()
    function = outer.placeholder("core")
    arguments = {node: outer.placeholder(node.name) for node in module.graph.find_nodes(op="placeholder")}
    stored = (
        outer.call_method("item", (arguments[node],))
        if _is_float(node)
        else _as_stored(outer, arguments[node], value_of(node))
        for node in inputs
    )
    results = outer.call_method("__call__", (function, *stored))
    returned = module.graph.output_node().args[0]
    outputs: list[Any] = []
    holders = Counter(
        each for node in {*arguments, *pytree.tree_leaves(returned)} - {None} for each in _storages(value_of(node))
    )
    origins = {id(value_of(node)): node for node in reversed(module.graph.nodes)}

    def result(node: Any) -> Any:
        if node in arguments:
            return arguments[node]
        value = value_of(node)
        shared = {each for each in _storages(value) if holders[each] > 1}
        bases = [each for each in node.all_input_nodes if shared & _storages(value_of(each))]
        if shared and (origin := origins[id(value)]) is not node:  # It was changed in place, which the core does.
            arguments[node] = result(origin)
        elif bases:
            arguments[node] = outer.node_copy(node, result)
        else:
            arguments[node] = _as_indexed(outer, outer.call_function(operator.getitem, (results, len(outputs))), value)
            outputs.append(node)
        return arguments[node]

    outer.output(fx.map_arg(returned, result))
    core.output(tuple(_as_stored(core, nodes[node], value_of(node)) for node in outputs))
    return Split(fx.GraphModule(module, outer).forward, fx.GraphModule(module, core), inputs, outputs)


def _core_inputs(graph: Any) -> tuple[Any, list[Any], dict[Any, Any]]:
    """The start of the core, the graph's nodes that it takes, and its own for them all. Sizes come from the tensors."""
    placeholders: Sequence[Any] = graph.find_nodes(op="placeholder")
    axes: dict[Any, list[tuple[Any, int]]] = {}
    for node in placeholders:
        for axis, size in enumerate(getattr(value_of(node), "shape", ())):
            if isinstance(size, torch.SymInt):
                axes.setdefault(size.node.expr, []).append((node, axis))
    numbers = {node: value_of(node).node.expr for node in placeholders if isinstance(value_of(node), torch.SymInt)}
    inputs = [node for node in placeholders if node not in numbers or (node.users and numbers[node] not in axes)]
    core = fx.Graph()
    nodes = {node: core.placeholder(node.name) for node in inputs}
    nodes = {node: _as_indexed(core, given, value_of(node)) for node, given in nodes.items()}
    nodes |= {user: nodes[node] for node in inputs if _is_float(node) for user in node.users}
    sizes = {}
    for symbol, places in axes.items():
        sizes[symbol], *others = (core.call_method("size", (nodes[node], axis)) for node, axis in places)
        for other in others:
            core.call_function(torch._check, (core.call_function(operator.eq, (sizes[symbol], other)),))
    return core, inputs, {node: sizes.get(symbol) for node, symbol in numbers.items()} | nodes

"""The module's own names for the inputs, the outputs and the nodes of its ONNX form."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Path = tuple[Any, ...]
"""The keys and positions that lead to a tensor among nested arguments or results."""

LAYER = "graft_layer"
"""An annotation of FX nodes, for a graph that has been taken out of its module."""

_SCOPES = "pkg.torch.onnx.name_scopes"


def joined(*parts: object) -> str:
    return ".".join(str(part) for part in parts if part != "")


def _keys(spec: Any) -> Sequence[Any]:
    context, count = spec.context, spec.num_children
    # Those of a named tuple, of a dictionary, and of a dataclass.
    for keys in (
        getattr(context, "_fields", None),
        context,
        context[0] if isinstance(context, list) and context else 0,
    ):
        if isinstance(keys, list | tuple) and len(keys) == count and all(isinstance(key, str | int) for key in keys):
            return keys
    return range(count)


def _paths(spec: Any, start: Path = ()) -> Iterator[Path]:
    if spec.is_leaf():
        yield start
    for at, key in enumerate(_keys(spec)):
        yield from _paths(spec.child(at), (*start, key))


def input_paths(program: Any) -> list[Path]:
    """Of all the arguments, tensors or not. Each starts with the name that `forward` gives it."""
    by_position, by_name = (program.call_spec.in_spec.child(at) for at in range(2))
    names = program.module_call_graph[0].signature.forward_arg_names or ()
    paths = [(names[at] if at < len(names) else f"arg{at}", *rest) for at, *rest in _paths(by_position)]
    return [*paths, *_paths(by_name)]


def output_names(program: Any, taken: Iterable[str]) -> list[str]:
    """A result goes by its keys, or where they don't make a name of its own, by `output` and its keys."""
    used, names = set(taken), []
    for path in _paths(program.call_spec.out_spec):
        name = joined(*path) if path and isinstance(path[0], str) else joined("output", *path)
        while not name or name in used:
            name = joined("output", name)
        used.add(name)
        names.append(name)
    return names


def layer_of(node: Any) -> str:
    """The innermost module that an FX node ran in. The outermost has no name."""
    if (layer := node.meta.get("custom", {}).get(LAYER)) is not None:
        return str(layer)
    return str([("",), *(node.meta.get("nn_module_stack") or {}).values()][-1][0])


def scopes_of(node: Any) -> list[str]:
    """The modules that an ONNX node came from, outermost first, and then the name of its FX node."""
    return list(ast.literal_eval(node.metadata_props.get(_SCOPES, repr([node.op_type.lower()]))))


def name_nodes(graph: Any, program: Any) -> None:
    """A layer gives its name to all its nodes. What a module computes between its layers is named as in `block.add`."""
    sources = {node.name: node for node in program.graph.nodes}
    places = {}
    for node in graph.all_nodes():
        *scopes, source = scopes_of(node)
        is_outermost = node.graph is graph and source in sources
        places[node] = (layer_of(sources[source]) if is_outermost else scopes[-1] if scopes else ""), source
    layers = {layer for layer, _ in places.values()}
    containers = {"", *(layer[: dot.start()] for layer in layers for dot in re.finditer(r"\.", layer))}
    numbers: dict[str, dict[str, int]] = {}
    for node, (layer, source) in places.items():
        stem = joined(layer, re.sub(r"(_\d+)+$", "", source).strip("_"))
        alike = numbers.setdefault(stem, {})
        number = alike.setdefault(source, len(alike))
        node.name = layer if layer not in containers else f"{stem}_{number}" if number else stem

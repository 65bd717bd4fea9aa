"""`torch.compile(model, backend="graft")`. PyTorch finds `compile_graph` by its entry point."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ir.driver.dynamo.graph import CompiledGraph


def compile_graph(
    graph: Any, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """The work waits for the first call: PyTorch's exporter cannot run inside its compiler. Modes are Inductor's."""
    return CompiledGraph(graph, options or {}).run

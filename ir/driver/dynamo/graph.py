"""One of Dynamo's graphs: it runs in Graft where it can, and otherwise in PyTorch."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ir.driver.dynamo.caller import Caller
from ir.driver.dynamo.exports import Export, NothingToCompute, NotThisCall
from ir.driver.dynamo.settings import Settings
from ir.driver.dynamo.splitting import Split, is_number, split, value_of
from ir.importers.pytorch.names import LAYER
from ir.support.errors import UnsupportedError
from ir.support.forking import process_lock

MAX_EXPORTS = 8
"""The exporter fixes some sizes that Dynamo leaves open, such as the length of a recurrent layer's sequence."""
_REMEMBERED_SIZES = 1024


class CompiledGraph:
    def __init__(self, module: Any, options: Mapping[str, Any]) -> None:
        self._module, self._options = module, options
        self._split: Split | None = None
        self._is_refused = False
        self._exports: list[Export] = []
        self._by_sizes: dict[tuple[int, ...], Export] = {}
        self._floats: dict[int, float] = {}
        self._exporting = process_lock()

    def run(self, *arguments: Any) -> Any:
        if not self._is_refused:
            try:
                return (self._split or self._prepare(arguments)).outer(self._run_core, *arguments)
            except NothingToCompute:
                self._is_refused = True
            except UnsupportedError as refusal:
                self._is_refused = not isinstance(refusal, NotThisCall)
                kind = re.sub(r"'[^']*'|\d+", "", str(refusal))
                Caller().warn_once(kind, f"Graft leaves a graph to PyTorch: {refusal}")
        return self._module(*arguments)

    def _prepare(self, arguments: Sequence[Any]) -> Split:
        self._settings = Settings.checked(self._options)
        _check_tensors(self._module, arguments)
        parts = split(self._module)
        if any(getattr(value_of(node), "requires_grad", False) for node in parts.outputs):
            raise UnsupportedError("it needs gradients; for inference, call the model under torch.no_grad()")
        caller = Caller()
        for node in parts.core.graph.nodes:
            node.meta = {"custom": {LAYER: caller.relative_layer(node)}}
        self._open = [
            (at, axis)
            for at, node in enumerate(parts.inputs)
            for axis in ([None] if is_number(node) else range(value_of(node).ndim))
            if axis is None or isinstance(value_of(node).shape[axis], torch.SymInt)
        ]
        self._split = parts
        return parts

    def _run_core(self, *inputs: Any) -> Sequence[Any]:
        sizes = tuple([inputs[at] if axis is None else inputs[at].shape[axis] for at, axis in self._open])
        return (self._by_sizes.get(sizes) or self._export_for(sizes, inputs)).run(inputs)

    def _export_for(self, sizes: tuple[int, ...], inputs: Sequence[Any]) -> Export:
        assert self._split is not None
        with self._exporting():
            export = next((each for each in self._exports if each.takes(sizes)), None)
            if export is None and len(self._exports) == MAX_EXPORTS:
                raise NotThisCall(f"the ONNX exporter fixes its sizes, and it has been compiled for {MAX_EXPORTS} sets")
            if export is None:
                export = Export(self._split, self._examples(inputs), self._open, self._settings)
                self._exports.append(export)
            if len(self._by_sizes) == _REMEMBERED_SIZES:
                self._by_sizes.clear()
            self._by_sizes[sizes] = export
            return export

    def _examples(self, inputs: Sequence[Any]) -> list[Any]:
        """A float, such as a layer's epsilon, is a constant until it is seen to vary. Then it is a tensor."""
        examples = list(inputs)
        for at, value in enumerate(inputs):
            if isinstance(value, float) and self._floats.setdefault(at, value) != value:
                self._floats[at], examples[at] = math.nan, torch.tensor(value, dtype=torch.float64)
        return examples


def _check_tensors(module: Any, arguments: Sequence[Any]) -> None:
    for argument in arguments:
        if type(argument) not in (torch.Tensor, torch.nn.Parameter, int):
            raise UnsupportedError(f"it takes a {type(argument).__name__}, which is not a plain tensor")
    if any("as_strided" in str(node.target) for node in module.graph.nodes if node.op.startswith("call")):
        raise UnsupportedError("it calls as_strided, whose result depends on where a tensor lies in memory")
    for tensor in (value for value in map(value_of, module.graph.nodes) if isinstance(value, torch.Tensor)):
        if tensor.device.type != "cpu":
            raise UnsupportedError(f"it has a tensor on {tensor.device}, and Graft takes only those on the CPU")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise UnsupportedError("it has a sparse, nested or quantised tensor")

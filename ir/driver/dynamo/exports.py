"""The core of a graph as ONNX, and the models that are compiled from it: one for each set of weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ir.analysis.report_text import explain
from ir.driver.dynamo.frozen import FrozenModels
from ir.driver.dynamo.settings import Settings
from ir.driver.dynamo.splitting import Split, value_of
from ir.driver.dynamo.tracing import dynamic_axes, trace_core
from ir.importers.onnx.ordering import nested_nodes
from ir.importers.pytorch import translate
from ir.importers.pytorch.translation import user_values
from ir.runtime.dlpack import numpy_dtype
from ir.support.errors import UnsupportedError
from ir.support.lazy import Array

_RANDOM_OPS = ("RandomNormal", "RandomUniform", "Bernoulli", "Multinomial")


class NotThisCall(UnsupportedError):
    """Other calls of the graph may still run in Graft."""


class NothingToCompute(UnsupportedError):
    """The graph makes only views and sizes, which is no cause for a warning."""


class Export:
    def __init__(
        self, parts: Split, inputs: Sequence[Any], open_sizes: Sequence[tuple[int, int | None]], settings: Settings
    ) -> None:
        """`open_sizes` are by input and axis, or have no axis where the input is a number."""
        program, self._written = trace_core(parts, inputs)
        self._is_size = [not isinstance(value_of(node), torch.Tensor) for node in parts.outputs]
        if all(self._is_size) and not self._written:
            raise NothingToCompute
        translation = translate(program)
        _check_faithful(translation, parts, inputs, self._written)
        traced = user_values(translation.program)
        sizes = [traced[at] if axis is None else traced[at].shape[axis] for at, axis in open_sizes]
        self._fixed = {at: size for at, size in enumerate(sizes) if isinstance(size, int | float)}
        self._symbols = {at: size for at, size in enumerate(sizes) if isinstance(size, torch.SymInt)}
        self._shape_env = next((size.node.shape_env for size in self._symbols.values()), None)
        self._guards = self._shape_env and self._shape_env.produce_guards_expression([*self._symbols.values()])
        weights = [
            at
            for at in translation.inputs.values()
            if settings.freezing and at not in self._written and _is_weight(parts.inputs[at], inputs[at])
        ]
        self._is_unexplained = settings.explain
        self._models = FrozenModels(translation, weights, settings)

    def takes(self, sizes: Sequence[int]) -> bool:
        """Whether they pass the guards that the exporter has added to Dynamo's."""
        if any(sizes[at] != size for at, size in self._fixed.items()):
            return False
        given = [sizes[at] for at in self._symbols]
        return not (self._shape_env and self._guards) or self._shape_env.evaluate_guards_expression(self._guards, given)

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if self._written:
            storages = [each.untyped_storage()._cdata if isinstance(each, torch.Tensor) else 0 for each in inputs]
            if any(storages.count(storages[at]) > 1 for at in self._written):
                raise NotThisCall("it changes an input that shares its memory with another")
        model, positions = self._models.for_inputs(inputs)
        arrays = model(*[_as_array(inputs[at]) for at in positions])
        if self._is_unexplained:  # Only now, since a model that is compiled for each shape has no report before.
            self._is_unexplained = False
            print(explain(model.report))
        tensors = list(map(_as_tensor, arrays if type(arrays) is tuple else [arrays]))
        for at in reversed(self._written):
            inputs[at].detach().copy_(tensors.pop())
        return [each.item() if is_size else each for each, is_size in zip(tensors, self._is_size, strict=True)]


def _is_weight(node: Any, tensor: Any) -> bool:
    """A parameter or a buffer, of a fixed shape."""
    if not isinstance(tensor, torch.Tensor) or not tensor.numel() or dynamic_axes(value_of(node)):
        return False
    is_buffer = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    return isinstance(value_of(node), torch.nn.Parameter) or bool(is_buffer)


def _check_faithful(translation: Any, parts: Split, inputs: Sequence[Any], written: Sequence[int]) -> None:
    """Refuses what the exporter takes, but would not behave as in PyTorch."""
    if any(node.op_type.startswith(_RANDOM_OPS) for node in nested_nodes(translation.model.graph.node)):
        raise UnsupportedError("it draws random numbers, which must come from PyTorch's generator")
    if not {translation.inputs[name] for name in translation.written} <= set(written):
        raise UnsupportedError("it changes an input in a way that PyTorch does not record")
    if written and torch.is_grad_enabled() and any(getattr(each, "requires_grad", 0) for each in inputs):
        raise UnsupportedError("it needs gradients; for inference, call the model under torch.no_grad()")
    results = translation.program.graph.output_node().args[0][len(translation.written) :]
    for node, result in zip(parts.outputs, results, strict=False):
        wanted, found = (getattr(each, "dtype", None) for each in (value_of(node), result.meta["val"]))
        if wanted != found:
            raise UnsupportedError(f"the ONNX exporter makes '{node.name}' {found}, where it should be {wanted}")


def _as_array(value: Any) -> Any:
    """Not by `numpy()`, after which the caller could no longer resize the tensor."""
    if type(value) in (int, float):
        return value
    tensor = value.detach().resolve_neg()
    if tensor.dtype is torch.bfloat16:
        return np.from_dlpack(tensor.view(torch.int16)).view(numpy_dtype("bfloat16"))
    return np.from_dlpack(tensor)


def _as_tensor(array: Array) -> Any:
    if array.dtype.kind in "biuf":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)

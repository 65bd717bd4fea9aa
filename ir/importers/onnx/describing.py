"""What a model's file says of itself, in the form that ONNX Runtime's sessions give it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx

from ir.importers.onnx.dtypes import declared_sizes, type_text
from ir.importers.onnx.files import ModelFile, OnnxSource
from ir.importers.onnx.inputs import given_inputs

_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[int | str | None]
    """None stands for an open dimension that has no name. It is empty where the rank is open."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class Description(NamedTuple):
    inputs: list[NodeArg]
    outputs: list[NodeArg]
    metadata: ModelMetadata
    overridable: list[str]
    """The graph's inputs that have initializers."""


Shape = Sequence[int | str]


def _output(info: onnx.ValueInfoProto, dtype: np.dtype[Any] | None, found: Shape | None, names: set[Any]) -> NodeArg:
    """What the compiler has `found` completes the file's word. Of its names, only the inputs' mean anything here."""
    shape = declared_sizes(info.type)
    if found is not None:
        labels = shape if len(shape) == len(found) else [None] * len(found)
        shape = [
            size if isinstance(size, int) else label if isinstance(label, str) else size if size in names else None
            for size, label in zip(found, labels, strict=True)
        ]
    element = info.type.tensor_type.elem_type if dtype is None else onnx.helper.np_dtype_to_tensor_dtype(dtype)
    return NodeArg(info.name, type_text(element), shape)


def describe(source: OnnxSource, found: Mapping[str, tuple[np.dtype[Any] | None, Shape | None]]) -> Description:
    """`found` has the dtype and the shape that the compiler gives each output."""
    model = ModelFile(source).proto
    graph = model.graph
    inputs = [
        NodeArg(info.name, type_text(info.type.tensor_type.elem_type), declared_sizes(info.type))
        for info in given_inputs(graph)
    ]
    names = {size for each in inputs for size in each.shape} - {"?"}
    outputs = [_output(info, *found[info.name], names) for info in graph.output]
    version = model.model_version if model.HasField("model_version") else _NO_VERSION
    custom = {entry.key: entry.value for entry in model.metadata_props}
    metadata = ModelMetadata(
        model.producer_name, graph.name, graph.doc_string, model.domain, model.doc_string, version, custom
    )
    given = {each.name for each in inputs}
    return Description(inputs, outputs, metadata, [info.name for info in graph.input if info.name not in given])

"""What a model's file says of its inputs and outputs, for when it can't be imported without their shapes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import onnx

from ir.core.dtypes import to_dtype
from ir.core.sizes import Size
from ir.importers.dimensions import Bounds
from ir.importers.onnx.dimensions import OpenInputs
from ir.importers.onnx.files import ModelFile, OnnxSource
from ir.importers.onnx.inputs import Shapes, declared_tensor, inputs_of, with_shapes
from ir.support.errors import Error
from ir.support.interface import Dim, Tensor


def declared_ports(
    source: OnnxSource, shapes: Shapes, bounds: Mapping[str, Bounds]
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...], tuple[Dim, ...]]:
    """The inputs, the outputs, and the inputs' names. What the file leaves out is None, or -1 for a size."""
    graph = ModelFile(source).proto.graph
    declared = with_shapes(inputs_of(graph), shapes)
    named, inputs = OpenInputs(declared, bounds), []
    for each in declared:
        sizes = tuple(str(size) if isinstance(size, Size) else size for size in named.types[each.name].shape)
        shape: Any = None if each.dimensions is None else sizes
        inputs.append(Tensor(each.name, shape, to_dtype(each.element).name))
    dims = tuple(
        Dim(each.name, low=each.low, high=each.high, typical=each.likely) for each in named.dimensions.values()
    )
    return tuple(inputs), tuple(map(_output, graph.output)), dims


def _output(info: onnx.ValueInfoProto) -> Tensor:
    shape: Any = None
    dtype: Any = None
    with suppress(Error):
        declared = declared_tensor(info, "output")
        shape = declared.dimensions and tuple(-1 if size == "?" else size for size in declared.dimensions)
        dtype = to_dtype(declared.element).name
    return Tensor(info.name, shape, dtype)

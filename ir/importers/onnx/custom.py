"""Hands a node to the plug-in that supplies its op."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx

from ir.core.metadata import Port
from ir.core.types import TensorType
from ir.importers.custom import CustomOp, converted
from ir.importers.onnx.dtypes import ELEMENTS
from ir.importers.onnx.node import Node
from ir.importers.vocabulary.tensor import Tensor


def convert_custom(kind: type[CustomOp], node: Node, declared: Mapping[str, onnx.TypeProto]) -> list[Tensor]:
    operands = list(map(node.optional, range(len(node.proto.input))))
    pairs = zip(node.proto.input, operands, strict=True)
    inputs = [Port(name, TensorType(x.shape, x.element)) if x else None for name, x in pairs]
    outputs = [_port(name, declared.get(name)) for name in node.proto.output]
    attributes = {name: _plain(node, onnx.helper.get_attribute_value(each)) for name, each in node.attributes.items()}
    return converted(kind(attributes, b"", inputs, outputs), node.emit, operands)


def _port(name: str, declared: onnx.TypeProto | None) -> Port | None:
    tensor = (declared or onnx.TypeProto()).tensor_type
    is_fixed = tensor.HasField("shape") and all(size.HasField("dim_value") for size in tensor.shape.dim)
    if not is_fixed or tensor.elem_type not in ELEMENTS:
        return None
    return Port(name, TensorType(tuple(size.dim_value for size in tensor.shape.dim), ELEMENTS[tensor.elem_type]))


def _plain(node: Node, value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(node, each) for each in value]
    if isinstance(value, onnx.TensorProto):
        return node.scope.file.array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value

"""ONNX's element types and tensor types."""

from __future__ import annotations

from collections.abc import Sequence

import onnx

from ir.core import types
from ir.core.sizes import Size
from ir.support.errors import Error, UnsupportedError

ELEMENTS: dict[int, types.Type] = {
    onnx.TensorProto.FLOAT: types.F32,
    onnx.TensorProto.DOUBLE: types.F64,
    onnx.TensorProto.FLOAT16: types.F16,
    onnx.TensorProto.BFLOAT16: types.BF16,
    onnx.TensorProto.BOOL: types.I1,
    onnx.TensorProto.INT8: types.I8,
    onnx.TensorProto.INT16: types.I16,
    onnx.TensorProto.INT32: types.I32,
    onnx.TensorProto.INT64: types.I64,
    onnx.TensorProto.UINT8: types.UI8,
    onnx.TensorProto.UINT16: types.UI16,
    onnx.TensorProto.UINT32: types.UI32,
    onnx.TensorProto.UINT64: types.UI64,
}
CODES = {element: code for code, element in ELEMENTS.items()}


def element_type(code: int) -> types.Type:
    if code in ELEMENTS:
        return ELEMENTS[code]
    if code == onnx.TensorProto.UNDEFINED or code not in onnx.TensorProto.DataType.values():
        raise Error(f"{code} is not one of ONNX's element types")
    raise UnsupportedError(f"element type {onnx.TensorProto.DataType.Name(code).lower()} is not supported")


def type_proto(element: types.Type, shape: Sequence[int]) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(CODES[element], [str(n) if isinstance(n, Size) else n for n in shape])


def declared_sizes(type: onnx.TypeProto) -> list[int | str | None]:
    """A number, a name, or None for an open dimension that has no name. Some exporters write -1 for that."""
    return [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or None
        for size in type.tensor_type.shape.dim
    ]


def type_text(code: int) -> str:
    """As ONNX Runtime writes a tensor's type: "tensor(float)"."""
    return f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"

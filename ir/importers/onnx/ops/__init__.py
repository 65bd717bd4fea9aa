"""A converter for each ONNX op that is not left to its definition as a function."""

from ir.importers.onnx.node import Converter
from ir.importers.onnx.ops import (
    control,
    elementwise,
    indexing,
    linear,
    normalization,
    quantization,
    recurrent,
    reductions,
    resize,
    sampling,
    shapes,
    signal,
    windows,
)

_MODULES = (
    control, elementwise, indexing, linear, normalization, quantization, recurrent, reductions,
    resize, sampling, shapes, signal, windows,
)  # fmt: skip

CONVERTERS: dict[str, Converter] = {
    name: converter for module in _MODULES for name, converter in module.converts.items()
}

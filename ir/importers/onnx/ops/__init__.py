"""A converter for each ONNX op that is not left to its definition as a function."""

from ir.importers.onnx.node import Converter
from ir.importers.onnx.ops import (
    attention,
    block_weights,
    control,
    elementwise,
    grouped_attention,
    indexing,
    linear,
    normalization,
    optimized,
    quantization,
    random,
    recurrent,
    reductions,
    resize,
    rotary,
    sampling,
    selection,
    shapes,
    signal,
    windows,
)

_MODULES = (
    attention, block_weights, control, elementwise, indexing, linear, normalization, optimized, quantization,
    random, recurrent, reductions, resize, sampling, selection, shapes, signal, windows,
    grouped_attention, rotary,
)  # fmt: skip

CONVERTERS: dict[str, Converter] = {
    name: converter for module in _MODULES for name, converter in module.converts.items()
}

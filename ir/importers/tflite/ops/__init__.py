"""A converter for each operator."""

from ir.importers.tflite.node import Converter
from ir.importers.tflite.ops import (
    activations,
    arithmetic,
    control,
    conversions,
    detection,
    indexing,
    layers,
    recurrent,
    reductions,
    resize,
    shapes,
    softmax,
)

_MODULES = (
    activations, arithmetic, control, conversions, detection, indexing, layers, recurrent, reductions, resize, shapes,
    softmax,
)  # fmt: skip

CONVERTERS: dict[str, Converter] = {
    name: converter for module in _MODULES for name, converter in module.converts.items()
}

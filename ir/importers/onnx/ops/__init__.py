"""A converter for each ONNX op that is not left to its definition as a function."""

from ir.importers.onnx.node import Converter
from ir.importers.onnx.ops import elementwise, linear, normalization, reductions, shapes, windows

CONVERTERS: dict[str, Converter] = {
    op_type: converter
    for module in (elementwise, linear, normalization, reductions, shapes, windows)
    for op_type, converter in module.converts.items()
}

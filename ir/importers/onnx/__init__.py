"""The ONNX importer. It needs every shape to be known, and folds the arithmetic on shapes as it goes."""

from ir.importers.onnx.files import hold_weights_files
from ir.importers.onnx.inputs import DeclaredInput
from ir.importers.onnx.model import declared_inputs, import_model
from ir.importers.onnx.refusals import UnsupportedModelError

__all__ = ["DeclaredInput", "UnsupportedModelError", "declared_inputs", "hold_weights_files", "import_model"]

"""The ONNX importer. Every size is a number or an expression of names, and the arithmetic on shapes folds into them."""

from ir.importers.onnx.files import hold_weights_files
from ir.importers.onnx.inputs import DeclaredInput
from ir.importers.onnx.model import declared_inputs, import_model
from ir.importers.onnx.refusals import UnsupportedModelError

__all__ = ["DeclaredInput", "UnsupportedModelError", "declared_inputs", "hold_weights_files", "import_model"]

"""PyTorch's programs as ONNX, by way of its own exporter. Importing this package imports PyTorch."""

from ir.support.errors import Error

try:
    import onnxscript  # noqa: F401
    import torch  # noqa: F401
except ImportError as failure:
    raise Error(f"reading a PyTorch model needs the package {failure.name}: pip install 'graft-ir[torch]'") from None

from ir.importers.pytorch.programs import load_program, trace
from ir.importers.pytorch.translation import Translation, translate

__all__ = ["Translation", "load_program", "trace", "translate"]

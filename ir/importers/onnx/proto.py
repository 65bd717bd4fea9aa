"""ONNX's message classes, without the rest of the `onnx` package.

Importing that takes longer than importing most models, and only ONNX's functions and rare element types need it.
"""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from ir.support.lazy import LazyModule

__all__ = ["onnx", "pb"]


def _message_classes() -> ModuleType:
    """Protobuf keeps one class for each message, so these are the same ones that `onnx` has, or will have."""
    name = "onnx.onnx_ml_pb2"
    package = None if name in sys.modules else importlib.util.find_spec("onnx")
    file = Path(package.origin).with_name("onnx_ml_pb2.py") if package and package.origin else None
    spec = importlib.util.spec_from_file_location(name, file) if file and file.is_file() else None
    if spec is None or spec.loader is None:
        return importlib.import_module(name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx
    from onnx import onnx_ml_pb2 as pb
else:
    onnx = LazyModule("onnx")
    pb = _message_classes()

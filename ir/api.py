"""All that a back end, a pass or a dialect from outside may import.

The code generators, such as `gpu`, are imported when they are first used.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ir.core import codecs, constraints, index, types
from ir.core.builder import Builder
from ir.core.dialect import Dialect
from ir.core.dtypes import to_dtype
from ir.core.facts import Access, Trait
from ir.core.fields import (
    attribute,
    operand,
    operands,
    optional_attribute,
    optional_operand,
    result,
    results,
)
from ir.core.kernel import Elementwise, KernelBuilder, Lanes, TensorOp
from ir.core.module import ModuleOp
from ir.core.operation import Op, Value
from ir.core.sizes import Size, certainly
from ir.dialects import nn
from ir.exporters.onnx import onnx_patterns, to_onnx
from ir.importers.custom import CustomOp
from ir.rewrite.passes import Pass
from ir.rewrite.rules import Miss, Rewrite, apply_rules, expand, rule
from ir.support.errors import Error
from ir.support.plugins import load_plugin
from ir.target.artifacts import Artifact, Binary, CSource, LLVMSource, PythonFunction
from ir.target.backend import BACKENDS, Backend
from ir.target.c_sizes import c_size
from ir.target.device import Device, DeviceBuffer, DeviceError
from ir.target.layouts import CHANNELS_LAST, Layout
from ir.target.marks import Mark
from ir.target.parsing import Tag
from ir.target.patterns import Match, Pattern, op, optional, pattern
from ir.target.quantization import Quantization
from ir.target.region import Buffer, Region, Step, c_type
from ir.target.toolchain import missing_compiler
from ir.tiling.memory import LocalMemory
from ir.tiling.tiles import Box, Tile

if TYPE_CHECKING:
    from ir.codegen import gpu_program as gpu
    from ir.codegen.c.builder import CKernelBuilder
    from ir.codegen.llvm.host_code import HostFunction, HostModule

__all__ = [
    "CHANNELS_LAST",
    "Access",
    "Artifact",
    "Backend",
    "Binary",
    "Box",
    "Buffer",
    "Builder",
    "CKernelBuilder",
    "CSource",
    "CustomOp",
    "Device",
    "DeviceBuffer",
    "DeviceError",
    "Dialect",
    "Elementwise",
    "Error",
    "HostFunction",
    "HostModule",
    "KernelBuilder",
    "LLVMSource",
    "Lanes",
    "Layout",
    "LocalMemory",
    "Mark",
    "Match",
    "Miss",
    "ModuleOp",
    "Op",
    "Pass",
    "Pattern",
    "PythonFunction",
    "Quantization",
    "Region",
    "Rewrite",
    "Size",
    "Step",
    "Tag",
    "TensorOp",
    "Tile",
    "Trait",
    "Value",
    "apply_rules",
    "attribute",
    "c_size",
    "c_type",
    "certainly",
    "codecs",
    "constraints",
    "device_of",
    "expand",
    "gpu",
    "index",
    "load_plugin",
    "missing_compiler",
    "nn",
    "onnx_patterns",
    "op",
    "operand",
    "operands",
    "optional",
    "optional_attribute",
    "optional_operand",
    "pattern",
    "result",
    "results",
    "rule",
    "to_dtype",
    "to_onnx",
    "types",
]


def device_of(backend: str) -> type[Device]:
    """The device class of another back end, to share its instances: `device = api.device_of("opencl")`."""
    device = BACKENDS.get(backend).device
    if device is None:
        raise Error(f"back end '{backend}' runs on the host, and has no device to share")
    return device


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "gpu":
            return importlib.import_module("ir.codegen.gpu_program")
        if name == "CKernelBuilder":
            return importlib.import_module("ir.codegen.c.builder").CKernelBuilder
        if name in ("HostFunction", "HostModule"):
            return getattr(importlib.import_module("ir.codegen.llvm.host_code"), name)
        raise AttributeError(f"module 'ir.api' has no attribute '{name}'")

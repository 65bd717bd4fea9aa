"""Generates fused, tiled GPU kernels from `nn` ops, and prints them as OpenCL C or PTX. It calls no driver."""

from ir.kernels.gpu.access import STATUS, Temporary
from ir.kernels.gpu.grouping import MOST_PARAMETERS
from ir.kernels.gpu.kernel import Kernel
from ir.kernels.gpu.opencl import to_opencl
from ir.kernels.gpu.program import Program, generate, refusal
from ir.kernels.gpu.ptx import ARCHITECTURES, to_ptx

__all__ = [
    "ARCHITECTURES",
    "MOST_PARAMETERS",
    "STATUS",
    "Kernel",
    "Program",
    "Temporary",
    "generate",
    "refusal",
    "to_opencl",
    "to_ptx",
]

"""Convolutions and matrix products on 8-bit integers, requantised while the sums are still in registers."""

from ir.kernels.cpu.int8.depthwise import IntegerDepthwise
from ir.kernels.cpu.int8.product import IntegerProduct

__all__ = ["IntegerDepthwise", "IntegerProduct"]

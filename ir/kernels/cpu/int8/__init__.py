"""Convolutions and matrix products on 8-bit integers, requantised while the sums are still in registers."""

from ir.kernels.cpu.int8.depthwise import IntegerDepthwise
from ir.kernels.cpu.int8.matrices import IntegerMatrices
from ir.kernels.cpu.int8.product import IntegerProduct
from ir.kernels.cpu.int8.winograd import IntegerWinograd, plan_integer_winograd

__all__ = ["IntegerDepthwise", "IntegerMatrices", "IntegerProduct", "IntegerWinograd", "plan_integer_winograd"]

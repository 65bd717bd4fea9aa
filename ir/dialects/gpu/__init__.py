"""Kernels and their launches, as in MLIR's `gpu` dialect."""

from ir.dialects.gpu.kernels import *  # noqa: F403
from ir.dialects.gpu.launch import LaunchFunc as LaunchFunc
from ir.dialects.gpu.launch import launch_func as launch_func

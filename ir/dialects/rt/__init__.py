"""Kernel launches, status checks, pointers and run-time calls."""

from ir.dialects.rt.base import POINTER, dialect
from ir.dialects.rt.kernels import Check, Launch

__all__ = ["POINTER", "Check", "Launch", "dialect"]

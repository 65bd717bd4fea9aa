"""Explicit SIMD, as in MLIR's `vector` dialect."""

from ir.dialects.vector.lanes import *  # noqa: F403
from ir.dialects.vector.lanes import dialect as dialect
from ir.dialects.vector.memory import *  # noqa: F403

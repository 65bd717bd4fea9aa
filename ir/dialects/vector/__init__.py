"""Explicit SIMD, as in MLIR's `vector` dialect."""

from ir.dialects.vector.combining import *  # noqa: F403
from ir.dialects.vector.lanes import *  # noqa: F403
from ir.dialects.vector.lanes import dialect as dialect
from ir.dialects.vector.memory import *  # noqa: F403
from ir.dialects.vector.printing import *  # noqa: F403
from ir.dialects.vector.rearranging import *  # noqa: F403
from ir.dialects.vector.transfers import *  # noqa: F403

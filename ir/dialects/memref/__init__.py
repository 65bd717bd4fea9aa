"""Buffers, as in MLIR's `memref` dialect."""

from ir.dialects.memref.access import *  # noqa: F403
from ir.dialects.memref.base import dialect as dialect
from ir.dialects.memref.reshapes import *  # noqa: F403
from ir.dialects.memref.storage import *  # noqa: F403
from ir.dialects.memref.views import *  # noqa: F403

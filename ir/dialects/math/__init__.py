"""Elementary functions and bit counts, as in MLIR's `math` dialect."""

from ir.dialects.math.floating import *  # noqa: F403
from ir.dialects.math.floating import dialect as dialect
from ir.dialects.math.integer import *  # noqa: F403

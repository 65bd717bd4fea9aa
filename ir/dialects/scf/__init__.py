"""Loops and conditionals, as in MLIR's `scf` dialect."""

from ir.dialects.scf.base import dialect as dialect
from ir.dialects.scf.base import inline as inline
from ir.dialects.scf.branching import *  # noqa: F403
from ir.dialects.scf.parallel import *  # noqa: F403
from ir.dialects.scf.sequential import *  # noqa: F403

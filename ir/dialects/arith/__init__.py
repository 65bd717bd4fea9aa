"""Constants, arithmetic, comparisons and casts, as in MLIR's `arith` dialect."""

from ir.dialects.arith.base import dialect as dialect
from ir.dialects.arith.casts import *  # noqa: F403
from ir.dialects.arith.constant import Constant as Constant
from ir.dialects.arith.constant import constant as constant
from ir.dialects.arith.constant import index as index
from ir.dialects.arith.extended import *  # noqa: F403
from ir.dialects.arith.floating import *  # noqa: F403
from ir.dialects.arith.integer import *  # noqa: F403
from ir.dialects.arith.selection import *  # noqa: F403

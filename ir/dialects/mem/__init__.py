"""Views, pools and planned allocations."""

from ir.dialects.mem.base import Producer, dialect
from ir.dialects.mem.pools import Place, Pool
from ir.dialects.mem.views import Join, View

__all__ = ["Join", "Place", "Pool", "Producer", "View", "dialect"]

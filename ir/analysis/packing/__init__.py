"""Packing buffers into a pool: lifetimes and sizes in, offsets out."""

from __future__ import annotations

from ir.analysis.packing.greedy import LEFT_OUT
from ir.analysis.packing.problem import Ints, Item, Problem
from ir.analysis.packing.spilling import spill
from ir.analysis.packing.strategy import pack

__all__ = ["LEFT_OUT", "Ints", "Item", "Problem", "pack", "spill"]

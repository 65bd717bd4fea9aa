"""Packing buffers into a pool: lifetimes and sizes in, offsets out."""

from __future__ import annotations

from ir.analysis.packing.greedy import LEFT_OUT, first_fit, orders
from ir.analysis.packing.problem import Ints, Item, Problem

__all__ = ["LEFT_OUT", "Ints", "Item", "Problem", "first_fit", "pack"]


def pack(problem: Problem, capacity: int | None = None, effort: float = 1.0) -> Ints:
    """The lowest packing found, which may be above `capacity`."""
    return min((first_fit(problem, order) for order in orders(problem)), key=problem.height)

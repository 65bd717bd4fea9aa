"""Attention, without a matrix of scores: by blocks of many queries, or for a few of them by runs of keys."""

from ir.kernels.cpu.attention.generator import Attention

__all__ = ["Attention"]

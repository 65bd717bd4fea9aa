"""Turns products of dequantised tensors into integer products."""

RULES = ()

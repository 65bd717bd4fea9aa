"""Kernel generators for CPUs and GPUs."""

"""Targets, devices, and the protocols that a back end implements."""

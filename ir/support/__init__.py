"""Locations, diagnostics, errors, plug-in loading and the on-disk cache."""

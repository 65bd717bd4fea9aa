"""Translations of the lowered IR, the building of back ends' code, and the C library."""

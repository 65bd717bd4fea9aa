"""Rewrite rules, passes and the pass manager."""

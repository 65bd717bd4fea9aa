"""Graft: compile ML models for an accelerator and the CPU."""

from pathlib import Path

from ir.support.errors import Error

__all__ = ["Error"]

# In a checkout, `ir.grammar` and `ir.tools` sit beside this package instead of inside it.
_checkout = Path(__file__).parent.parent
if not (Path(__file__).parent / "grammar").is_dir():
    __path__.append(str(_checkout))

"""A whole lowered module as one C99 file, which assumes only what its first lines check."""

from ir.codegen.c.portable.translate import to_c99
from ir.codegen.c.portable.unit import Parameter, Signature

__all__ = ["Parameter", "Signature", "to_c99"]

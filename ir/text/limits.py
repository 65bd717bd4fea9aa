"""Limits on input, far above real use. Past one, the parser refuses at once."""

from ir.core.operation import MAX_NESTING as MAX_NESTING

MAX_FILE_BYTES = 1 << 30

MAX_RANK = 64

MAX_TYPE_BYTES = 1 << 40
"""For a tensor, memref or vector type, counting each `?` as 1."""

MAX_CONSTANT_BYTES = 1 << 33

MAX_ELEMENT_BYTES = 512
"""For one element of a constant."""

MAX_INTEGER_DIGITS = 2000

MAX_ALIAS_EXPANSION = 1 << 28
"""The characters that a file's uses of aliases may stand for, in all, beyond the file's own length."""

"""The custom forms. The form NAME is the grammar's rule NAME, and the functions `read_NAME` and `print_NAME` here.

A reader takes a `FormReader` in place of the op's name, and then the other parts of its rule. A printer gives the text
of a verified op, or None if only the generic form will do.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ir.text.forms import arithmetic, branches, control, functions, gpu, memory, vector_memory, vectors

__all__ = ["PRINTERS", "READERS"]


def _functions(prefix: str) -> dict[str, Callable[..., Any]]:
    modules = arithmetic, branches, control, functions, gpu, memory, vector_memory, vectors
    members = [member for module in modules for member in vars(module).items()]
    return {name.removeprefix(prefix): function for name, function in members if name.startswith(prefix)}


READERS, PRINTERS = _functions("read_"), _functions("print_")

"""A compiled model as a C library: the archive, its header, an example and a CMake file."""

from ir.codegen.library.files import build_library
from ir.codegen.library.names import check_library_name

__all__ = ["build_library", "check_library_name"]

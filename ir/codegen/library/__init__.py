"""A compiled model as a C library: the archive, its header, an example and a CMake file."""

from ir.codegen.c.names import check_library_name
from ir.codegen.library.example import SIGNATURE
from ir.codegen.library.files import EXAMPLE_FILES, build_library
from ir.codegen.library.sizes import check_bounded

__all__ = ["EXAMPLE_FILES", "SIGNATURE", "build_library", "check_bounded", "check_library_name"]

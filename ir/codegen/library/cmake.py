"""`CMakeLists.txt`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from ir.codegen.library.example import SIGNATURE

_HERE = "${CMAKE_CURRENT_SOURCE_DIR}"


def _escaped(flags: Iterable[str]) -> list[str]:
    return [re.sub(r'[\\"$]', r"\\\g<0>", flag) for flag in flags]


def _project(name: str, by_hand: Sequence[str], library: str) -> str:
    return f"""\
# {SIGNATURE}
# After add_subdirectory(), link to {name}::{name}. Built on its own, this makes the example program.
# Without CMake: cc main.c {shlex.join(by_hand)}
cmake_minimum_required(VERSION 3.13)
project({name} LANGUAGES C)

{library}

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    add_executable({name}_example main.c)
    target_link_libraries({name}_example PRIVATE {name}::{name})
endif()
"""


def cmake_for_archive(name: str, shared_libraries: Sequence[str], link_flags: Sequence[str]) -> str:
    """`shared_libraries` are files beside the archive."""
    libraries = ";".join([*(f"{_HERE}/{file}" for file in shared_libraries), *_escaped(link_flags)])
    by_hand = [f"lib{name}.a", *shared_libraries, *(["-Wl,-rpath,$ORIGIN"] if shared_libraries else []), *link_flags]
    library = f"""\
add_library({name}::{name} STATIC IMPORTED GLOBAL)
set_target_properties({name}::{name} PROPERTIES
    IMPORTED_LOCATION "{_HERE}/lib{name}.a"
    INTERFACE_INCLUDE_DIRECTORIES "{_HERE}"
    INTERFACE_LINK_LIBRARIES "{libraries}")"""
    return _project(name, by_hand, library)


def cmake_for_sources(name: str, sources: Mapping[str, Sequence[str]], link_flags: Sequence[str]) -> str:
    """`sources` gives the compiler's flags for each file."""
    target = f"{name}_library"
    lines = [
        f"add_library({target} STATIC {' '.join(sources)})",
        f"add_library({name}::{name} ALIAS {target})",
        f"set_target_properties({target} PROPERTIES OUTPUT_NAME {name})",
        f'target_include_directories({target} PUBLIC "{_HERE}")',
        f'target_link_libraries({target} PUBLIC "{";".join(_escaped(link_flags))}")',
    ]
    own = {f"{name}.c": "$<$<C_COMPILER_ID:GNU>:-ffp-contract=off>"}
    own |= {file: ";".join(_escaped(flags)) for file, flags in sources.items() if flags}
    lines += [f'set_source_files_properties({file} PROPERTIES COMPILE_OPTIONS "{each}")' for file, each in own.items()]
    # On one command line, a file's choice of language would hold for all the others.
    flags = dict.fromkeys(flag for each in sources.values() for flag in each if not flag.startswith("-std="))
    return _project(name, [*sources, "-O2", "-ffp-contract=off", *flags, *link_flags], "\n".join(lines))

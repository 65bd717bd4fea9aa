"""A library for the host `c99`: C source in place of an archive."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ir.codegen.artifacts import link_flags, native_parts
from ir.codegen.c.portable import Parameter, Signature, to_c99
from ir.codegen.library.cmake import cmake_for_sources
from ir.codegen.library.header import Declarations
from ir.core.module import ModuleOp
from ir.support.errors import Error
from ir.target.artifacts import CSource


class Source(NamedTuple):
    text: str
    flags: Sequence[str] = ()
    """For the compiler."""


def _signature(declarations: Declarations, role: str) -> Signature:
    name = declarations.name
    structs = [*(["dims"] if declarations.dims else []), "inputs", "outputs"] if role == "run" else []
    parameters = []
    for struct in (*structs, "pools", "devices"):
        fields = tuple(member.field for member in getattr(declarations, struct))
        parameters.append(Parameter(struct, f"{'const ' * (struct != 'dims')}{name}_{struct} *", fields))
    return Signature(getattr(declarations.interface, role), tuple(parameters))


def _as_file(source: CSource, owner: str, renames: Iterable[tuple[str, str]]) -> Source:
    """What its flags define is written into it, so that most sources build with no flags at all."""
    defining = [flag for flag in source.flags if flag.startswith("-D") and flag != "-D"]
    macros = [(name, value if equals else "1") for name, equals, value in (f[2:].partition("=") for f in defining)]
    lines = [f"/* This is {owner}. */", *(f"#define {name} {value}" for name, value in (*macros, *renames))]
    flags = [f"-I{os.path.abspath(folder)}" for folder in source.include_dirs]
    flags += [flag for flag in source.flags if flag not in defining]
    return Source("\n".join([*lines, source.full_text.rstrip(), ""]), flags)


def source_files(
    module: ModuleOp, declarations: Declarations, header: str, entries: Mapping[str, str]
) -> dict[str, str]:
    """`NAME.c`, a file for each piece of a back end's code, and the CMake file that builds them.

    `entries` are the module's functions, by role. Back ends write each piece as a whole file, with names of its own.
    """
    name = declarations.name
    parts, sources, renames = native_parts(module, name), {}, dict[str, str]()
    for artifact, (stem, owner, own) in parts.items():
        if not isinstance(artifact, CSource):
            raise Error(f"{owner} is not C source, which the host 'c99' needs; give --target a CPU as its host")
        sources[f"{name}_{stem}.c"] = _as_file(artifact, owner, own.items())
        renames |= own
    roles = sorted(entries, key=lambda role: role != "run")
    exports = {entries[role]: _signature(declarations, role) for role in roles}
    sources = {f"{name}.c": Source(to_c99(module, name, header, exports, renames)), **sources}
    libraries = list(dict.fromkeys([*link_flags([*parts][::-1]), "-lm"]))
    cmake = cmake_for_sources(name, {file: each.flags for file, each in sources.items()}, libraries)
    return {file: each.text for file, each in sources.items()} | {"CMakeLists.txt": cmake}

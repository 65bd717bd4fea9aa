"""Builds the code that back ends supply: objects for a C library, and shared libraries for the JIT."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from ir.codegen.built_files import cached, digest, store_folder
from ir.codegen.llvm.objects import object_code
from ir.core.module import ModuleOp
from ir.dialects import dev, func
from ir.support.errors import Error
from ir.target.artifacts import Artifact, Binary, CSource, LLVMSource, NativeArtifact, PythonFunction, from_record
from ir.target.compiled import backend_of, compiled_of
from ir.target.host import Cpu
from ir.target.toolchain import Toolchain, run_tool

T = TypeVar("T")
R = TypeVar("R")

_C_FLAGS = ("-std=gnu11", "-O2", "-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types")


class LinkUnit(NamedTuple):
    """An artifact, with the functions that generated code calls in it."""

    name: str
    owner: str
    """Whose code it is, for messages."""
    artifact: Artifact
    symbols: tuple[str, ...]
    op: func.Func | dev.Device


def units_of(module: ModuleOp) -> list[LinkUnit]:
    """The devices' drivers and then the regions' code, each once. A region needs its device's driver."""
    units: dict[str, LinkUnit] = {}
    drivers: dict[str, Artifact] = {}
    for instance, device in dev.declared_devices(module).items():
        if device.artifact is not None:
            drivers[instance] = from_record(device.artifact)
            symbols = tuple(f"{device.prefix}_{hook}" for hook in device.hooks)
            unit = LinkUnit(device.prefix, f"the driver of {instance}", drivers[instance], symbols, device)
            first = units.setdefault(device.prefix, unit)
            if first.artifact != unit.artifact:
                raise Error(f"{first.owner} differs from {unit.owner}; give each a prefix of its own")
            units[device.prefix] = first._replace(symbols=tuple(dict.fromkeys(first.symbols + symbols)))
    for op in module.block:
        compiled = compiled_of(op)
        if isinstance(op, func.Func) and compiled and compiled.symbol not in units:
            artifact, driver = compiled.artifact, drivers.get(compiled.device)
            if isinstance(artifact, NativeArtifact) and isinstance(driver, NativeArtifact):
                artifact = replace(artifact, needs=(*artifact.needs, driver))
            owner = f"the code of back end '{backend_of(op)}' for @{op.sym_name}"
            units[compiled.symbol] = LinkUnit(compiled.symbol, owner, artifact, compiled.symbols, op)
    return list(units.values())


def needed_by(artifacts: Iterable[NativeArtifact]) -> list[NativeArtifact]:
    """All that `artifacts` need, each after what it needs itself."""
    needs = (needed for artifact in artifacts for needed in artifact.needs)
    return list(dict.fromkeys(each for needed in needs for each in (*needed_by([needed]), needed)))


def listings(module: ModuleOp) -> dict[str, bytes]:
    """The back ends' code as files for people to read, by name."""
    files = {}
    for unit in units_of(module):
        if isinstance(unit.artifact, CSource):
            files[f"{unit.name}.c"] = unit.artifact.full_text.encode()
        elif isinstance(unit.artifact, LLVMSource):
            files[f"{unit.name}.ll"] = unit.artifact.content
        if compiled := compiled_of(unit.op):
            files |= {unit.name + suffix: text.array.tobytes() for suffix, text in compiled.listings.items()}
    return {Path(name).name: content for name, content in files.items()}


def link_flags(artifacts: Sequence[NativeArtifact]) -> list[str]:
    folders = [os.path.abspath(folder) for artifact in artifacts for folder in artifact.library_dirs]
    libraries = []
    for library in (library for artifact in artifacts for library in artifact.libraries):
        if "/" in library:
            libraries.append(os.path.abspath(library))
            folders += [] if library.endswith((".a", ".o")) else [os.path.dirname(libraries[-1])]
        else:
            libraries.append(f"-l:{library}" if re.search(r"\.(a|so[.\d]*)$", library) else f"-l{library}")
    paths = (flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}"))
    return list(dict.fromkeys([*paths, *libraries]))


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        return list(threads.map(function, items))


def is_shared(artifact: Artifact) -> bool:
    return isinstance(artifact, Binary) and artifact.suffix == ".so"


def _write(content: bytes) -> Callable[[Path, Path], Iterable[str]]:
    def build(folder: Path, output: Path) -> Iterable[str]:
        output.write_bytes(content)
        return ()

    return build


class ArtifactBuilder:
    def __init__(self, machine: Cpu) -> None:
        self.machine = machine
        self.tools = Toolchain(machine)

    def object_file(self, artifact: NativeArtifact, name: str, owner: str) -> Path:
        """One relocatable object; or, for a shared library, the library itself."""
        if isinstance(artifact, CSource):
            return self._compile(artifact, name, owner)
        if isinstance(artifact, LLVMSource):
            return cached((self.machine, artifact.text), ".o", lambda *paths: self._emit(artifact, owner, paths[1]))
        assert isinstance(artifact, Binary)
        given = cached(digest(artifact.content), artifact.suffix, _write(artifact.content))
        if artifact.suffix != ".a":
            return given
        return self._link(["-r", "-nostdlib", "-Wl,--whole-archive", str(given)], ".o", owner)

    def _emit(self, artifact: LLVMSource, owner: str, output: Path) -> Iterable[str]:
        try:
            output.write_bytes(object_code(artifact.text, self.machine))
        except Error as failure:
            raise Error(f"compiling {owner} failed: {failure}") from None
        return ()

    def _compile(self, source: CSource, name: str, owner: str) -> Path:
        folders = [f"-I{os.path.abspath(folder)}" for folder in source.include_dirs]
        command = [*self.tools.compiler, *_C_FLAGS, *self.tools.flags, *folders, *source.flags]
        file = f"{Path(name).name}.c"

        def build(folder: Path, output: Path) -> Iterable[str]:
            (folder / file).write_text(source.full_text, "utf-8")
            run_tool([*command, "-MMD", "-MF", "headers", "-c", file, "-o", output.name], folder, f"compiling {owner}")
            words = re.findall(r"(?:\\ |[^\s\\])+", (folder / "headers").read_text())
            return [command[0], *(word.replace("\\ ", " ") for word in words if word.startswith("/"))]

        return cached((command, source.full_text), ".o", build)

    def _link(self, arguments: Sequence[str], suffix: str, owner: str) -> Path:
        command = [*self.tools.compiler, *self.tools.flags, *arguments]

        def build(folder: Path, output: Path) -> Iterable[str]:
            run_tool([*command, "-o", output.name], folder, f"linking {owner}")
            folders = [Path(flag[2:]) for flag in arguments if flag.startswith("-L")]
            names = [flag[3:] if flag[2] == ":" else f"lib{flag[2:]}.a" for flag in arguments if flag.startswith("-l")]
            paths = [flag for flag in command if flag.startswith("/") and not flag.startswith(str(store_folder()))]
            return [*paths, *(str(folder / name) for folder in folders for name in names)]

        return cached(command, suffix, build)

    def shared_library(self, artifact: NativeArtifact, name: str, owner: str) -> Path:
        """A library of its own, so that its global names can't meet another artifact's."""
        code = self.object_file(artifact, name, owner)
        if is_shared(artifact):
            return code
        needs = needed_by([artifact])
        libraries = [str(self.shared_library(needed, "support", f"what {owner} needs")) for needed in needs]
        flags = link_flags([artifact, *reversed(needs)])
        return self._link(["-shared", "-Wl,-z,defs,-Bsymbolic", str(code), *libraries, *flags], ".so", owner)

    def isolated(self, code: Path, renames: dict[str, str], owner: str) -> Path:
        """The object with new names for its functions, and its other global names made local."""
        command = [self.tools.tool("objcopy"), str(code)]
        for old, new in renames.items():
            command += [f"--redefine-sym={old}={new}", f"--keep-global-symbol={new}"]

        def build(folder: Path, output: Path) -> Iterable[str]:
            run_tool([*command, output.name], folder, f"renaming the symbols of {owner}")
            return ()

        return cached(command, ".o", build)


class StaticParts(NamedTuple):
    objects: dict[str, bytes]
    """For the archive, by file name."""
    flags: list[str]
    """For the link line of a program that uses it."""
    renames: dict[str, str]
    """The regions' functions have the library's name in theirs, so that two libraries can be linked together."""
    shared: dict[str, bytes]
    """Shared libraries to write beside the archive, and to link with, by file name."""


def static_parts(module: ModuleOp, machine: Cpu, name: str) -> StaticParts:
    """The back ends' code, compiled for `machine`, for the C library `name`."""
    units = units_of(module)
    native: dict[NativeArtifact, LinkUnit] = {}
    for unit in units:
        if isinstance(unit.artifact, PythonFunction):
            raise Error(f"{unit.owner} is Python, which runs only under the JIT and can't be part of a C library")
        assert isinstance(unit.artifact, NativeArtifact)
        native[unit.artifact] = unit
    artifacts = list(dict.fromkeys([*needed_by(native), *native]))
    parts = StaticParts({}, link_flags(artifacts[::-1]), {}, {})
    builder = ArtifactBuilder(machine)

    def build(artifact: NativeArtifact) -> tuple[str, bytes, dict[str, str]]:
        unit = native.get(artifact)
        stem, owner = (unit.name, unit.owner) if unit else (f"support_{digest(artifact.content)[:8]}", "shared code")
        code, renames = builder.object_file(artifact, stem, owner), {}
        if is_shared(artifact):
            return f"lib{name}_{stem}.so", code.read_bytes(), {}
        if unit and isinstance(unit.op, func.Func):
            renames = {symbol: f"{name}_{symbol}" for symbol in unit.symbols}
            code = builder.isolated(code, renames, owner)
        return f"{stem}.o", code.read_bytes(), renames

    for file, content, renames in in_parallel(build, artifacts):
        (parts.shared if file.endswith(".so") else parts.objects)[file] = content
        parts.renames.update(renames)
    return parts

"""Builds the code that back ends supply: objects for a C library, and shared libraries for the JIT."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ir.codegen.llvm.objects import object_code
from ir.core.module import ModuleOp
from ir.dialects import dev, func
from ir.support import cache
from ir.support.errors import Error
from ir.support.forking import in_parallel
from ir.target.artifacts import Artifact, Binary, CSource, LLVMSource, NativeArtifact, PythonFunction, from_record
from ir.target.compiled import backend_of, compiled_of
from ir.target.host import Cpu
from ir.target.toolchain import Toolchain, run_tool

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
        if os.path.dirname(library):
            libraries.append(os.path.abspath(library))
            folders += [] if library.endswith((".a", ".o")) else [os.path.dirname(libraries[-1])]
        else:
            libraries.append(f"-l:{library}" if re.search(r"\.(a|so[.\d]*)$", library) else f"-l{library}")
    paths = (flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}"))
    return list(dict.fromkeys([*paths, *libraries]))


def is_shared(artifact: Artifact) -> bool:
    return isinstance(artifact, Binary) and artifact.suffix == ".so"


def shared_name(content: bytes) -> str:
    """The file name by which one shared library asks for another."""
    return f"lib{cache.digest(content)}.so"


def _stamp(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _words_of_rule(rule: str) -> list[str]:
    """Of a rule for `make`. A backslash that escapes nothing is part of a path, as on Windows."""
    words = re.findall(r"(?:\\ |\S)+", rule)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words if word != "\\"]


class ArtifactBuilder:
    """Runs compilers and linkers. What they make is cached for as long as all that they read stays the same."""

    def __init__(self, machine: Cpu) -> None:
        self.machine = machine
        self.tools = Toolchain(machine)
        self.stamps: dict[str, list[int] | None] = {}
        """Of all the files that its results depend on."""

    def _run(self, command: Sequence[str], inputs: Mapping[str, bytes], doing: str, read: Iterable[str] = ()) -> bytes:
        """The file `output` that `command` makes in a folder of `inputs`. `read` lists other files that it may use."""
        key = cache.digest(repr((command, {name: cache.digest(content) for name, content in inputs.items()})))
        header, _, output = bytes(cache.fetch(key) or b"").partition(b"\n")
        stamps = json.loads(header or b"{}")
        if header and all(_stamp(path) == stamp for path, stamp in stamps.items()):
            self.stamps |= stamps
            return output
        made = run_tool(command, inputs, doing, "output")
        paths = [*command, *read, *_words_of_rule(os.fsdecode(made.get("headers", b"")))]
        stamps = {path: _stamp(path) for path in paths if os.path.isabs(path)}
        self.stamps |= stamps
        cache.write(key, [json.dumps(stamps).encode(), b"\n", made["output"]])
        return made["output"]

    def object_code(self, artifact: NativeArtifact, name: str, owner: str) -> bytes:
        """One relocatable object; or, for a shared library, the library itself."""
        if isinstance(artifact, CSource):
            return self._compile(artifact, name, owner)
        if isinstance(artifact, LLVMSource):
            return self._generate(artifact, owner)
        if isinstance(artifact, Binary) and artifact.suffix == ".a":
            return self._link(["-r", "-nostdlib", "-Wl,--whole-archive", "in.a"], {"in.a": artifact.content}, owner)
        return artifact.content

    def _generate(self, source: LLVMSource, owner: str) -> bytes:
        key = cache.digest(repr((self.machine, source.text)))
        if code := cache.fetch(key):
            return bytes(code)
        try:
            generated = object_code(source.text, self.machine)
        except Error as failure:
            raise Error(f"compiling {owner} failed: {failure}") from None
        cache.write(key, [generated])
        return generated

    def _compile(self, source: CSource, name: str, owner: str) -> bytes:
        folders = [f"-I{os.path.abspath(folder)}" for folder in source.include_dirs]
        file = f"{Path(name).name}.c"
        command = [*self.tools.compiler, *_C_FLAGS, *self.tools.flags, *folders, *source.flags]
        command += ["-MMD", "-MF", "headers", "-c", file, "-o", "output"]
        return self._run(command, {file: source.full_text.encode()}, f"compiling {owner}")

    def _link(self, arguments: Sequence[str], inputs: Mapping[str, bytes], owner: str) -> bytes:
        folders = [flag[2:] for flag in arguments if flag.startswith("-L")]
        names = [flag[3:] if flag[2] == ":" else f"lib{flag[2:]}.a" for flag in arguments if flag.startswith("-l")]
        command = [*self.tools.compiler, *self.tools.flags, *arguments, "-o", "output"]
        libraries = [os.path.join(folder, name) for folder in folders for name in names]
        return self._run(command, inputs, f"linking {owner}", libraries)

    def shared_library(
        self, objects: Sequence[bytes], needs: Iterable[bytes], flags: Sequence[str], owner: str
    ) -> bytes:
        """It looks for the shared libraries that it `needs` in its own folder."""
        inputs = {f"{number}.o": code for number, code in enumerate(objects)} | {shared_name(n): n for n in needs}
        return self._link(["-shared", "-Wl,-z,defs,-Bsymbolic,-rpath,$ORIGIN", *inputs, *flags], inputs, owner)

    def isolated(self, code: bytes, renames: dict[str, str], owner: str) -> bytes:
        """The object with new names for its functions, and its other global names made local."""
        command = [self.tools.tool("objcopy"), "in.o"]
        for old, new in renames.items():
            command += [f"--redefine-sym={old}={new}", f"--keep-global-symbol={new}"]
        return self._run([*command, "output"], {"in.o": code}, f"renaming the symbols of {owner}")


class NativePart(NamedTuple):
    """An artifact's place in a C library."""

    stem: str
    """For its file's name."""
    owner: str
    renames: dict[str, str]
    """A region's functions have the library's name in theirs, so that two libraries can be linked together."""


def native_parts(module: ModuleOp, name: str) -> dict[NativeArtifact, NativePart]:
    """The back ends' code in the C library `name`, each piece after those that it needs."""
    called: dict[NativeArtifact, NativePart] = {}
    for unit in units_of(module):
        if isinstance(unit.artifact, PythonFunction):
            raise Error(f"{unit.owner} is Python, which runs only under the JIT and can't be part of a C library")
        assert isinstance(unit.artifact, NativeArtifact)
        renames = {symbol: f"{name}_{symbol}" for symbol in unit.symbols if isinstance(unit.op, func.Func)}
        called[unit.artifact] = NativePart(unit.name, unit.owner, renames)
    needed = {
        each: NativePart(f"support_{hashlib.sha256(each.content).hexdigest()[:8]}", "shared code", {})
        for each in needed_by(called)
    }
    return needed | called


class StaticParts(NamedTuple):
    objects: dict[str, bytes]
    """For the archive, by file name."""
    flags: list[str]
    """For the link line of a program that uses it."""
    renames: dict[str, str]
    shared: dict[str, bytes]
    """Shared libraries to write beside the archive, and to link with, by file name."""


def static_parts(module: ModuleOp, machine: Cpu, name: str) -> StaticParts:
    """The back ends' code, compiled for `machine`, for the C library `name`."""
    native = native_parts(module, name)
    artifacts = list(native)
    parts = StaticParts({}, link_flags(artifacts[::-1]), {}, {})
    builder = ArtifactBuilder(machine)

    def build(artifact: NativeArtifact) -> tuple[str, bytes, dict[str, str]]:
        stem, owner, renames = native[artifact]
        code = builder.object_code(artifact, stem, owner)
        if is_shared(artifact):
            return f"lib{name}_{stem}.so", code, {}
        if renames:
            code = builder.isolated(code, renames, owner)
        return f"{stem}.o", code, renames

    for file, content, renames in in_parallel(build, artifacts):
        (parts.shared if file.endswith(".so") else parts.objects)[file] = content
        parts.renames.update(renames)
    cache.trim()
    return parts

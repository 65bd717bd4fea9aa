"""Links and loads the native artifacts of a module. Each is a library of its own, so that their names can't clash."""

from __future__ import annotations

import ctypes
import ctypes.util
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from llvmlite import binding

from ir.codegen.artifacts import ArtifactBuilder, LinkUnit, is_shared, link_flags, needed_by, shared_name
from ir.runtime.jit import Linked
from ir.runtime.shared_objects import SharedObject
from ir.runtime.symbols import address_in
from ir.support import cache
from ir.support.errors import Error
from ir.support.files import PathLike
from ir.support.forking import in_parallel
from ir.target.artifacts import LLVMSource, NativeArtifact
from ir.target.compiled import compiled_of
from ir.target.host import Cpu

Code = SharedObject | Linked

_OUTLASTING_A_CALL = (b"pthread_", b"thrd_create", b"tss_create", b"signal", b"sigaction")
"""A library that names one of these functions could leave its code running after its last call."""

_permanent: dict[str, SharedObject] = {}
"""By file name. Drivers and shared code are few and may keep state, so they are loaded once and never unloaded."""


class NativeCode:
    """Keep it alive while the functions at `addresses` may be called."""

    def __init__(self, units: Mapping[NativeArtifact, LinkUnit], machine: Cpu) -> None:
        self._units, self._builder = units, ArtifactBuilder(machine)
        self._loaded: dict[NativeArtifact, Code] = {}
        artifacts = list(dict.fromkeys([*needed_by(units), *units]))
        self._objects = dict(zip(artifacts, in_parallel(self._compile, artifacts), strict=True))
        # LLVM IR is linked in memory, and needs no C compiler, unless other kinds of code may call it.
        others = [artifact for artifact in artifacts if not isinstance(artifact, LLVMSource)]
        with_c = [unit for unit in units if any(each in others and not is_shared(each) for each in needed_by([unit]))]
        self._in_memory = set(artifacts) - {*others, *needed_by([*others, *with_c])}
        for artifact in units:
            self._load_needs(artifact)
        in_parallel(self._load, list(units))
        cache.trim()
        self.built_from = self._builder.stamps
        self.addresses = {symbol: self._address(each, symbol) for each in units for symbol in units[each].symbols}

    def _owner(self, artifact: NativeArtifact) -> str:
        return self._units[artifact].owner if artifact in self._units else "shared code"

    def _compile(self, artifact: NativeArtifact) -> bytes:
        name = self._units[artifact].name if artifact in self._units else "support"
        return self._builder.object_code(artifact, name, self._owner(artifact))

    def _address(self, artifact: NativeArtifact, symbol: str) -> int:
        if address := self._loaded[artifact].address(symbol):
            return address
        raise Error(f"{self._owner(artifact)} does not define the function '{symbol}'")

    def _load(self, artifact: NativeArtifact) -> None:
        if artifact not in self._loaded:
            self._load_needs(artifact)
            self._link([artifact], needed_by([artifact]))

    def _load_needs(self, artifact: NativeArtifact) -> None:
        """As in a static link, they may call each other. Those that do, and so don't link alone, share a library."""
        needs = needed_by([artifact])
        for each in needs:
            with suppress(Error):
                self._load(each)
        if callers := [each for each in needs if each not in self._loaded and not is_shared(each)]:
            self._link(callers, [each for each in needs if each in self._loaded])
        for ready_made in (each for each in needs if each not in self._loaded):
            self._link([ready_made], [each for each in needs if each in self._loaded])

    def _link(self, artifacts: Sequence[NativeArtifact], needs: Sequence[NativeArtifact]) -> None:
        first, objects = artifacts[0], [self._objects[each] for each in artifacts]
        owner, is_in_memory = self._owner(first), self._in_memory.issuperset(artifacts)
        codes = [self._loaded[each] for each in reversed(needs)]
        libraries = {shared_name(code.content): code for code in codes if isinstance(code, SharedObject)}
        if not is_in_memory and not is_shared(first):
            flags, contents = link_flags([*artifacts, *reversed(needs)]), (each.content for each in libraries.values())
            objects = [self._builder.shared_library(objects, contents, flags, owner)]
        try:
            if is_in_memory:
                code: Code = _link_in_memory(artifacts, objects, needs, codes)
            else:
                code = self._open(first, objects[0], libraries)
        except (OSError, Error) as failure:
            raise Error(f"loading {owner} failed: {failure}") from None
        self._loaded |= dict.fromkeys(artifacts, code)

    def _open(self, artifact: NativeArtifact, content: bytes, needs: Mapping[str, SharedObject]) -> SharedObject:
        is_region = artifact in self._units and compiled_of(self._units[artifact].op) and not is_shared(artifact)
        if is_region and not any(name in content for name in _OUTLASTING_A_CALL):
            return SharedObject(content, needs)
        if is_shared(artifact):
            # It was not linked against what it needs, and looks for that globally.
            for each in needs.values():
                each.expose()
        name = shared_name(content)
        return _permanent.get(name) or _permanent.setdefault(name, SharedObject(content, needs, not is_region))


def _link_in_memory(
    sources: Sequence[NativeArtifact], objects: Sequence[bytes], needs: Sequence[NativeArtifact], codes: Sequence[Code]
) -> Linked:
    imports, exports = set(), set()
    for source in sources:
        with binding.parse_assembly(source.content.decode(), binding.create_context()) as module:
            for symbol in (*module.functions, *module.global_variables):
                if symbol.is_declaration and not symbol.name.startswith("llvm."):
                    imports.add(symbol.name)
                elif not symbol.is_declaration and symbol.linkage == binding.Linkage.external:
                    exports.add(symbol.name)
    imports -= exports
    libraries = [_open_library(name, each.library_dirs) for each in (*sources, *needs) for name in each.libraries]
    # The first to define a symbol wins.
    given = {name: found for library in libraries[::-1] for name in imports if (found := address_in(library, name))}
    given |= {name: found for code in codes[::-1] for name in imports if (found := code.address(name))}
    return Linked(objects, given, sorted(imports), exports)


def _open_library(library: str, folders: Sequence[PathLike]) -> ctypes.CDLL:
    """A library as the linker would name it."""
    file = library if "/" in library or ".so" in library else f"lib{library}.so"
    nearby = (path for folder in folders if os.path.exists(path := os.path.join(folder, file)))
    try:
        return ctypes.CDLL(next(nearby, file))
    except OSError:
        # Without a development package, or for the C library's own parts, only the versioned name loads.
        if found := ctypes.util.find_library(library):
            return ctypes.CDLL(found)
        raise

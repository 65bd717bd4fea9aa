"""Loads the back ends' code into this process."""

from __future__ import annotations

import ctypes
import ctypes.util
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from llvmlite import binding

from ir.codegen.artifacts import ArtifactBuilder, LinkUnit, in_parallel, is_shared, needed_by, units_of
from ir.core.module import ModuleOp
from ir.dialects import dev
from ir.runtime.jit import Linked
from ir.runtime.shared_objects import Lease, may_start_threads
from ir.runtime.simulators import Simulators
from ir.runtime.tracing import interpose
from ir.support import cache
from ir.support.errors import Error
from ir.support.files import PathLike
from ir.target.artifacts import LLVMSource, NativeArtifact
from ir.target.backend import BACKENDS, missing_for
from ir.target.compiled import backend_of, compiled_of
from ir.target.device import Device
from ir.target.instances import Engine
from ir.target.target import target_of


class Artifacts:
    """The functions that a module's regions and devices supply. Keep it alive while they may be called."""

    def __init__(self, module: ModuleOp) -> None:
        self.addresses: dict[str, int] = {}
        """By C symbol."""
        self._target = target_of(module)
        self._simulators = Simulators(module)
        self._meanings: dict[int, list[str]] = {}
        self._loaded: dict[NativeArtifact, ctypes.CDLL | Linked] = {}
        self._leases: list[Lease] = []
        units = units_of(module)
        self._note_statuses(module)
        self._check_available({backend_of(op) for op in module.block})
        native = {unit.artifact: unit for unit in units if isinstance(unit.artifact, NativeArtifact)}
        if native:
            self._load(native)
        for unit in units:
            if unit.artifact not in native:
                self.addresses |= self._simulators.addresses(unit)
        self._tracers = interpose(units, self.addresses)

    def _note_statuses(self, module: ModuleOp) -> None:
        for op in module.block:
            if isinstance(op, dev.Device):
                for status, meaning in (op.statuses or {}).items():
                    if status.lstrip("-").isdigit():
                        self._meanings.setdefault(int(status), []).append(meaning)
            elif compiled := compiled_of(op):
                for code, place, message in compiled.failures:
                    self._meanings[code] = [f"{place}: {message}" if place else message]

    def _check_available(self, kinds: set[str | None]) -> None:
        # Compiled code runs without its plug-in, but only the plug-in knows what to install.
        for entry in self._target.entries:
            if entry.kind in kinds and BACKENDS.find(entry.kind) and (reason := missing_for(entry.backend())):
                raise Error(f"back end '{entry.kind}' can't run here: {reason}")

    def _load(self, units: dict[NativeArtifact, LinkUnit]) -> None:
        builder = ArtifactBuilder(self._target.host.machine)
        ordered = list(dict.fromkeys([*needed_by(units), *units]))

        def names(artifact: NativeArtifact) -> tuple[str, str]:
            return (units[artifact].name, units[artifact].owner) if artifact in units else ("support", "shared code")

        # LLVM IR is linked in memory, and needs no C compiler, unless other kinds of code call it.
        others = [artifact for artifact in ordered if not isinstance(artifact, LLVMSource)]
        linked = list(dict.fromkeys([*needed_by(others), *others]))
        objects = in_parallel(lambda artifact: builder.object_file(artifact, *names(artifact)), ordered)
        paths = in_parallel(lambda artifact: builder.shared_library(artifact, *names(artifact)), linked)
        files = dict(zip(ordered, objects, strict=True)) | dict(zip(linked, paths, strict=True))
        # A library that came ready-made was not linked against what it needs, and looks for that globally.
        exposed = needed_by(filter(is_shared, ordered))
        # Drivers and shared code are few and may keep state, but each model brings new regions.
        private = {each for each, unit in units.items() if compiled_of(unit.op) and not is_shared(each)}
        for artifact in ordered:
            owner = names(artifact)[1]
            try:
                if isinstance(artifact, LLVMSource) and artifact not in linked:
                    self._loaded[artifact] = self._link_in_memory(artifact, files[artifact])
                else:
                    mode = ctypes.RTLD_GLOBAL if artifact in exposed else ctypes.RTLD_LOCAL
                    self._loaded[artifact] = library = ctypes.CDLL(str(files[artifact]), mode)
                    if artifact in private and not may_start_threads(files[artifact]):
                        self._leases.append(Lease(library))
            except (OSError, Error) as failure:
                raise Error(f"loading {owner} failed: {str(failure).removeprefix(f'{files[artifact]}: ')}") from None
            for symbol in units[artifact].symbols if artifact in units else ():
                address = _address(self._loaded[artifact], symbol)
                if address is None:
                    raise Error(f"{owner} does not define the function '{symbol}'")
                self.addresses[symbol] = address
        # Only now, since the files must last until they are loaded.
        if cache.capacity():
            cache.trim()

    def _link_in_memory(self, artifact: LLVMSource, code: Path) -> Linked:
        needs = needed_by([artifact])
        sources = [self._loaded[needed] for needed in reversed(needs)]
        sources += [_open(name, each.library_dirs) for each in (artifact, *needs) for name in each.libraries]
        with binding.parse_assembly(artifact.text, binding.create_context()) as module:
            symbols = [
                each for each in (*module.functions, *module.global_variables) if not each.name.startswith("llvm.")
            ]
            imports = [each.name for each in symbols if each.is_declaration]
            is_visible = {each.name: each.linkage == binding.Linkage.external for each in symbols}
        exports = [name for name in is_visible if is_visible[name] and name not in imports]
        given = {name: found for source in sources[::-1] for name in imports if (found := _address(source, name))}
        return Linked([code.read_bytes()], given, imports, exports)

    def describe(self, status: int) -> str | None:
        """What a region or a device means by `status`, if it says."""
        meanings = self._meanings.get(status) or (device.describe(status) for device in self._devices.values())
        return " or ".join(dict.fromkeys(filter(None, meanings))) or None

    def raise_pending(self) -> None:
        """Raise what a simulator's Python code raised during the last call, if anything."""
        self._simulators.raise_pending()

    @cached_property
    def _devices(self) -> dict[str, Device]:
        engines = (Engine.of(entry) for entry in self._target.entries if BACKENDS.find(entry.kind))
        return {engine.instance: engine.device for engine in engines if engine.device}

    def stream(self, instance: str, handle: int) -> int | None:
        """The `stream` argument of `__dlpack__`, for a tensor on the device `instance`."""
        return self._devices[instance].stream(handle) if instance in self._devices else None


def _address(code: ctypes.CDLL | Linked, symbol: str) -> int | None:
    if isinstance(code, Linked):
        return code.addresses.get(symbol)
    try:
        return ctypes.cast(code[symbol], ctypes.c_void_p).value
    except AttributeError:
        return None


def _open(library: str, folders: Sequence[PathLike]) -> ctypes.CDLL:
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

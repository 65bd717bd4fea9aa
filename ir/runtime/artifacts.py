"""Loads the back ends' code into this process."""

from __future__ import annotations

import ctypes
from functools import cached_property

from ir.codegen.artifacts import ArtifactBuilder, Unit, in_parallel, is_shared, needed_by, units_of
from ir.core.module import ModuleOp
from ir.dialects import dev
from ir.runtime.simulators import Simulators
from ir.support.errors import Error
from ir.target.artifacts import NativeArtifact
from ir.target.backend import BACKENDS, blaming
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
        self._meanings: dict[int, dict[str, None]] = {}
        self._libraries: list[ctypes.CDLL] = []
        units = units_of(module)
        self._note_statuses(module)
        self._check_available({backend_of(op) for op in module.block})
        native = {unit.artifact: unit for unit in units if isinstance(unit.artifact, NativeArtifact)}
        if native:
            self._load(native)
        for unit in units:
            if unit.artifact not in native:
                self.addresses |= self._simulators.addresses(unit)

    def _note_statuses(self, module: ModuleOp) -> None:
        for op in module.block:
            if isinstance(op, dev.Device):
                for status, meaning in (op.statuses or {}).items():
                    if status.lstrip("-").isdigit():
                        text = f"{op.instance.partition(':')[0]}: {meaning} (status {status})"
                        self._meanings.setdefault(int(status), {})[text] = None
            elif compiled := compiled_of(op):
                for code, place, message in compiled.failures:
                    self._meanings[code] = {f"{place}: {message}" if place else message: None}

    def _check_available(self, kinds: set[str | None]) -> None:
        # Compiled code runs without its plug-in, but only the plug-in knows what to install.
        for entry in self._target.entries:
            if entry.kind in kinds and BACKENDS.find(entry.kind):
                with blaming(entry.kind, "looking for what it needs"):
                    reason = entry.backend().missing()
                if reason:
                    raise Error(f"back end '{entry.kind}' can't run here: {reason}")

    def _load(self, units: dict[NativeArtifact, Unit]) -> None:
        builder = ArtifactBuilder(self._target.host.machine)
        ordered = list(dict.fromkeys([*needed_by(units), *units]))

        def names(artifact: NativeArtifact) -> tuple[str, str]:
            return (units[artifact].name, units[artifact].owner) if artifact in units else ("support", "shared code")

        in_parallel(lambda artifact: builder.object_file(artifact, *names(artifact)), ordered)
        paths = in_parallel(lambda artifact: builder.shared_library(artifact, *names(artifact)), ordered)
        # A library that came ready-made was not linked against what it needs, and looks for that globally.
        exposed = needed_by(filter(is_shared, ordered))
        for artifact, path in zip(ordered, paths, strict=True):
            owner = names(artifact)[1]
            try:
                library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL if artifact in exposed else ctypes.RTLD_LOCAL)
            except OSError as failure:
                raise Error(f"loading {owner} failed: {str(failure).removeprefix(f'{path}: ')}") from None
            self._libraries.append(library)
            for symbol in units[artifact].symbols if artifact in units else ():
                try:
                    self.addresses[symbol] = ctypes.cast(library[symbol], ctypes.c_void_p).value or 0
                except AttributeError:
                    raise Error(f"{owner} does not define the function '{symbol}'") from None

    def explain(self, status: int) -> str | None:
        """What a region or a device means by `status`, if it has said."""
        return " or ".join(self._meanings.get(status, ())) or None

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

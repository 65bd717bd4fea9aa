"""Loads the back ends' code into this process."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from ir.codegen.artifacts import units_of
from ir.core.module import ModuleOp
from ir.dialects import dev
from ir.runtime.devices import Drivers
from ir.runtime.native_code import NativeCode
from ir.runtime.simulators import Simulators
from ir.runtime.tracing import interpose
from ir.support.errors import Error
from ir.target.artifacts import NativeArtifact
from ir.target.backend import BACKENDS, ONNXRUNTIME, missing_for
from ir.target.compiled import backend_of, compiled_of
from ir.target.device import Device
from ir.target.instances import Engine
from ir.target.target import Entry, target_of


class Artifacts(Drivers):
    """The functions that a module's regions and devices supply. Keep it alive while they may be called."""

    def __init__(self, module: ModuleOp) -> None:
        self._target = target_of(module)
        self._simulators = Simulators(module)
        self._meanings: dict[int, list[str]] = {}
        units = units_of(module)
        self._note_statuses(module)
        self._check_available({backend_of(op) for op in module.block})
        native = {unit.artifact: unit for unit in units if isinstance(unit.artifact, NativeArtifact)}
        self.native = NativeCode(native, self._target.host.machine)
        self.addresses = dict(self.native.addresses)
        """By C symbol."""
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
        for entry in (*self._target.entries, Entry(ONNXRUNTIME)):
            if entry.kind in kinds and BACKENDS.find(entry.kind) and (reason := missing_for(entry.backend())):
                raise Error(f"back end '{entry.kind}' can't run here: {reason}")

    def meanings(self, status: int) -> Iterable[str | None]:
        return self._meanings.get(status) or super().meanings(status)

    def raise_pending(self) -> None:
        self._simulators.raise_pending()

    @cached_property
    def devices(self) -> dict[str, Device]:
        engines = (Engine.of(entry) for entry in self._target.entries if BACKENDS.find(entry.kind))
        return {engine.instance: engine.device for engine in engines if engine.device}

"""The back ends and devices that a target names, as checked objects."""

from __future__ import annotations

from dataclasses import dataclass

from ir.core.types import HOST
from ir.support.errors import Error
from ir.target.backend import Backend
from ir.target.blame import blaming
from ir.target.contract import checked_device
from ir.target.device import Device, memory_name
from ir.target.target import Entry, Target


@dataclass(frozen=True, eq=False)
class Engine:
    """A back end with its options, on one instance of its device."""

    entry: Entry
    backend: Backend
    device: Device | None

    @staticmethod
    def of(entry: Entry) -> Engine:
        backend = entry.backend()
        with blaming(entry.kind, "describing itself"):
            return Engine(entry, backend, checked_device(backend, entry.index or 0))

    @property
    def instance(self) -> str:
        return str(self.device or HOST)

    @property
    def memory(self) -> str:
        """The device that stands in the types of its values."""
        return memory_name(self.device)


def engines_of(target: Target) -> list[Engine]:
    """In order of priority. Back ends that name one device must mean one class."""
    engines = [Engine.of(entry) for entry in target.entries]
    owners: dict[str, Engine] = {}
    for engine in engines:
        if engine.device:
            first = owners.setdefault(engine.device.name, engine)
            if type(first.device) is not type(engine.device):
                raise Error(
                    f"back ends '{first.entry.kind}' and '{engine.entry.kind}' each define a device "
                    f"'{engine.device.name}'; to share one, give both the same class"
                )
    return engines


def engine_for(target: Target, kind: str, instance: str) -> Engine:
    """The back end `kind` on a device; with default options where the target doesn't name it."""
    wanted = Entry(kind, None if instance == HOST else int(instance.partition(":")[2]))
    engine = Engine.of(next((entry for entry in target.entries if str(entry) == str(wanted)), wanted))
    if engine.instance != instance:
        raise Error(f"back end '{kind}' runs on {engine.instance}, not on {instance}")
    return engine

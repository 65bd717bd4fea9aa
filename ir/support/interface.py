"""How to call a compiled model: plain data, shared by the compiler, the C header and the loader."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

FIRST_SITE = -1_000_000_000
"""The status of failure site 0. Site n has the status `FIRST_SITE - n`."""

STATE_POOL = "state"
"""The pool that holds what lasts between runs. It comes last, and only where it is needed."""

DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "opencl": 4}
DLPACK_OTHER_DEVICE = 12


def dlpack_device(instance: str) -> tuple[int, int]:
    """DLPack's type code and index for a device such as `cuda:0`."""
    kind, _, index = instance.partition(":")
    return DLPACK_DEVICES.get(kind, DLPACK_OTHER_DEVICE), int(index or 0)


@dataclass(frozen=True)
class Tensor:
    """An input or an output.

    Its field points at the elements. Where the shape has a -1, it points instead at a pointer to the elements,
    padded to 8 bytes, and an `int64_t` for each axis; the elements of such an output come from `malloc`.
    """

    name: str
    shape: tuple[int, ...]
    dtype: str
    """NumPy's name for it."""
    alignment: int = 1
    device: str = "cpu:0"
    scale: float | None = None
    zero_point: int | None = None
    written: bool = False
    """Whether the program may write to this input, as one that takes memrefs can."""

    @property
    def is_static(self) -> bool:
        return -1 not in self.shape


@dataclass(frozen=True)
class Pool:
    """Writable memory. For a pool on a device the caller may pass NULL, and `init` then allocates it."""

    name: str
    device: str
    bytes: int
    alignment: int


@dataclass(frozen=True)
class Device:
    instance: str
    prefix: str
    hooks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Site:
    """A place where a run can fail."""

    place: str
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    pools: tuple[Pool, ...]
    devices: tuple[Device, ...]
    sites: tuple[Site, ...]
    reentrant: bool
    """Whether runs on different pools are known to share nothing writable."""
    init: str
    run: str
    deinit: str
    packed: str | None = None

    def site_of(self, status: int) -> Site | None:
        """None where the status is a device's own."""
        return self.sites[FIRST_SITE - status] if 0 <= FIRST_SITE - status < len(self.sites) else None

    def to_record(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        return json.dumps(self.to_record())

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> Interface:
        """Raises KeyError or TypeError on a record of another form."""

        def parts(key: str, kind: type) -> tuple[Any, ...]:
            return tuple(
                kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in part.items()})
                for part in record[key]
            )

        kinds = {"inputs": Tensor, "outputs": Tensor, "pools": Pool, "devices": Device, "sites": Site}
        fields: dict[str, Any] = {**record, **{key: parts(key, kind) for key, kind in kinds.items()}}
        return Interface(**fields)

"""How to call a compiled model: plain data, shared by the compiler, the C header and the loader."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ir.support.formats import FORMAT_VERSION, check_version

FIRST_SITE = -1_000_000_000
"""The status of the first failure site in host code. The others count down from it."""

STATE_POOL = "state"
"""The pool that holds what lasts between runs. It comes last, and only where it is needed."""

INTERFACE_SYMBOL = "graft_interface"
"""The C string in a shared library that holds its interface as JSON."""

NEEDS_PREFIX = "graft_needs:"
"""Starts the C string in a shared library that names its architecture, and then the extensions that it uses."""

DLPACK_CPU, DLPACK_OTHER = 1, 12
"""DLPack's codes for the host's memory, and for that of a device that it has no name for."""


def size_offset(axis: int) -> int:
    """Where the descriptor of a tensor of unknown shape has the size of `axis`."""
    return 8 + 8 * axis


@dataclass(frozen=True)
class Tensor:
    """An input or an output.

    Its field points at the elements. Where the shape has a -1, it points instead at a descriptor: a pointer to
    the elements, padded to 8 bytes, and an `int64_t` for each axis. The caller frees the elements of such an output.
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

    @property
    def byte_size(self) -> int:
        """Of a known shape."""
        return math.prod(self.shape) * self.dlpack_dtype[1] // 8

    @property
    def shape_text(self) -> str:
        return str(self.shape).replace("-1", "?")

    @property
    def dlpack_dtype(self) -> tuple[int, int]:
        """DLPack's code, and the number of bits."""
        kind = self.dtype.rstrip("0123456789")
        return {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}[kind], int(self.dtype[len(kind) :] or 8)


@dataclass(frozen=True)
class CallerPool:
    """Writable memory. For a pool on a device the caller may pass NULL, and `init` then allocates it."""

    name: str
    device: str
    bytes: int
    alignment: int


@dataclass(frozen=True)
class DeviceInstance:
    instance: str
    prefix: str
    hooks: tuple[str, ...] = ()
    pointer_arithmetic: bool = False
    dlpack_type: int = DLPACK_OTHER

    @property
    def kind(self) -> str:
        return self.instance.partition(":")[0]

    @property
    def index(self) -> int:
        return int(self.instance.partition(":")[2] or 0)


@dataclass(frozen=True)
class Site:
    """A place where a run can fail."""

    status: int
    place: str
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    pools: tuple[CallerPool, ...]
    devices: tuple[DeviceInstance, ...]
    sites: tuple[Site, ...]
    reentrant: bool
    """Whether runs on different pools are known to share nothing writable."""
    init: str
    run: str
    deinit: str
    packed: str | None = None

    def site_of(self, status: int) -> Site | None:
        """None where the status is a device's own."""
        return next((site for site in self.sites if site.status == status), None)

    def dlpack_device(self, tensor: Tensor) -> tuple[int, int]:
        """DLPack's type code and index for the device that holds `tensor`."""
        found = ((device.dlpack_type, device.index) for device in self.devices if device.instance == tensor.device)
        return next(found, (DLPACK_CPU, 0))

    def to_record(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **self.to_record()})

    @staticmethod
    def from_json(text: str | bytes, origin: str) -> Interface:
        record = json.loads(text)
        check_version(origin, record.pop("version"))
        return Interface.from_record(record)

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> Interface:
        """Raises KeyError or TypeError on a record of another form."""

        def parts(key: str, kind: type) -> tuple[Any, ...]:
            return tuple(
                kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in part.items()})
                for part in record[key]
            )

        kinds = {"inputs": Tensor, "outputs": Tensor, "pools": CallerPool, "devices": DeviceInstance, "sites": Site}
        fields: dict[str, Any] = {**record, **{key: parts(key, kind) for key, kind in kinds.items()}}
        return Interface(**fields)

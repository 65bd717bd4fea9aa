"""How to call a compiled model: plain data, shared by the compiler, the C header and the loader."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ir.support.formats import FORMAT_VERSION, check_version

HOST = "cpu:0"
"""For the run time, which does not import the IR's types."""

FIRST_SITE = -1_000_000_000
"""The status of the first failure site in host code. The others count down from it."""

STATE_POOL = "state"
"""The pool that holds what lasts between runs. It comes last, and only where it is needed."""

CARRIED_POOL = "carried"
"""The pool of the carried values. Those that lie on a device have a further one, named after it."""

FULL = "the carried state is full"

INTERFACE_SYMBOL = "graft_interface"
"""The C string in a shared library that holds its interface as JSON."""

NEEDS_PREFIX = "graft_needs:"
"""Starts the C string in a shared library that names its architecture, and then the extensions that it uses."""

DLPACK_CPU, DLPACK_OTHER = 1, 12
"""DLPack's codes for the host's memory, and for that of a device that it has no name for."""

INPUT, OUTPUT, LENGTH, ROOM, CAPACITY, INNER = "input", "output", "length", "room", "capacity", "inner"
"""The roles of a `Dim`, in the order of the struct. A `LENGTH` is the carried state's, and a `ROOM` its capacity."""

Formula = Any
"""A size: an `int`, or a `str` with an expression of the dims' names in Python's syntax."""

_OPTIONAL = {
    "room": None,
    "sizes": (),
    "largest": "",
    "names": (),
    "condition": None,
    "assumed": False,
    "capacity": None,
    "dims": (),
    "is_carried": False,
    "carried": (),
    "held": (),
    "reset": None,
}


def pool_name_on(device: str, stem: str) -> str:
    """Such as "workspace" on the host, and "workspace_npu_0" on a device."""
    return stem if device == HOST else "_".join([stem, *device.replace("-", "_").split(":")])


def extent_name(input: int, axis: int) -> str:
    """Stands for the length of an input's axis in `Dim.formula`."""
    return f"#{input}.{axis}"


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
    shape: tuple[Formula, ...]
    dtype: str
    """NumPy's name for it."""
    alignment: int = 1
    device: str = HOST
    scale: float | None = None
    zero_point: int | None = None
    written: bool = False
    """Whether the program may write to this input, as one that takes memrefs can."""
    room: Formula = None
    """For an output whose shape depends on data: the elements that the caller gives room for. It fills the first."""

    @property
    def has_descriptor(self) -> bool:
        return -1 in self.shape

    @property
    def is_static(self) -> bool:
        """Whether its shape is all numbers."""
        return -1 not in self.shape and str not in map(type, self.shape)

    @property
    def byte_size(self) -> int:
        """Of a known shape."""
        count: int = math.prod(self.shape)
        return count * self.dlpack_dtype[1] // 8

    @property
    def shape_text(self) -> str:
        sizes = ["?" if size == -1 else str(size) for size in self.shape]
        return f"({', '.join(sizes)}{',' * (len(sizes) == 1)})"

    @property
    def dlpack_dtype(self) -> tuple[int, int]:
        """DLPack's code, and the number of bits."""
        kind = self.dtype.rstrip("0123456789")
        return {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}[kind], int(self.dtype[len(kind) :] or 8)


@dataclass(frozen=True)
class Dim:
    """An `int64_t` in the struct of sizes that `run` takes first, if the model has any.

    The caller sets each `INPUT`, `ROOM` and `CAPACITY`. The run writes the others, even when it fails.
    """

    name: str
    role: str = INPUT
    low: int = 0
    high: int | None = None
    formula: Formula = None
    """An input's value, from `extent_name`s; a capacity's first value; or else the most that the run may write."""
    typical: int = 0
    """Of an input's name: the value that the code is tuned for."""
    sizes: tuple[int, ...] = ()
    """If it may have only these values."""


@dataclass(frozen=True)
class CallerPool:
    """Writable memory. For a pool on a device the caller may pass NULL, and `init` then allocates it.

    One whose size has names is the caller's to allocate. Only `run` uses it, so each run may be given another.
    """

    name: str
    device: str
    bytes: Formula
    alignment: int
    largest: str = ""
    """Where its size has names: the node with the largest buffer."""
    is_carried: bool = False
    """Whether it is part of a state. The caller then always allocates it, and each run may be given another's."""


@dataclass(frozen=True)
class CarriedTensor:
    """A carried value, at `offset` in the carried pool of its device."""

    name: str
    shape: tuple[Formula, ...]
    dtype: str
    device: str
    offset: Formula
    room: tuple[Formula, ...] | None = None
    """The shape of which it is the start, if it is not stored densely."""


@dataclass(frozen=True)
class HeldSize:
    """A name in the carried values' shapes. A state keeps its value, and each run must agree with that."""

    name: str
    most: Formula = None
    """For a length, which starts at 0 and which runs change: the most that it can be after this run."""
    capacity: str | None = None
    """The name of its room, unless that is a number."""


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
    names: tuple[str, ...] = ()
    """The sizes whose values explain the failure."""
    condition: str | None = None
    """For a check that is made on entry: what must hold of the dims."""
    assumed: bool = False
    """Whether the model may well take these shapes if it is compiled for them."""
    capacity: str | None = None
    """The one to raise, if the only size in `names` is above it."""

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message

    def explain(self, values: Mapping[str, int]) -> str:
        found = " and ".join(f"'{name}' is {values[name]}" for name in self.names if name in values)
        return f"{self}, but {found}" if found else str(self)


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
    dims: tuple[Dim, ...] = ()
    carried: tuple[CarriedTensor, ...] = ()
    held: tuple[HeldSize, ...] = ()
    """In the order of the carried pool's header, which has an `int64_t` before them: 0 for a state that is fresh."""
    reset: str | None = None

    def site_of(self, status: int) -> Site | None:
        """None where the status is a device's own."""
        return next((site for site in self.sites if site.status == status), None)

    def dlpack_device(self, tensor: Tensor) -> tuple[int, int]:
        """DLPack's type code and index for the device that holds `tensor`."""
        found = ((device.dlpack_type, device.index) for device in self.devices if device.instance == tensor.device)
        return next(found, (DLPACK_CPU, 0))

    def to_record(self) -> dict[str, Any]:
        """What only named sizes or carried values need is left out where it has its default."""

        def brief(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {key: value for key, value in fields if key not in _OPTIONAL or value != _OPTIONAL[key]}

        return asdict(self, dict_factory=brief)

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
        kinds = {
            "inputs": Tensor,
            "outputs": Tensor,
            "pools": CallerPool,
            "devices": DeviceInstance,
            "sites": Site,
            "dims": Dim,
            "carried": CarriedTensor,
            "held": HeldSize,
        }
        fields: dict[str, Any] = {"dims": (), "carried": (), "held": (), **record}
        fields.update({key: from_records(kind, fields[key]) for key, kind in kinds.items()})
        return Interface(**fields)


def from_records(kind: type, records: Iterable[Mapping[str, Any]]) -> tuple[Any, ...]:
    return tuple(
        kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in record.items()})
        for record in records
    )

"""A device: where values are stored, and whose queue runs calls and copies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ir.core.types import HOST, TensorType
from ir.support.errors import RunError
from ir.support.forking import is_inherited
from ir.support.lazy import Array
from ir.target.artifacts import NativeArtifact

MEMORY_HOOKS = ("allocate", "free", "copy_in", "copy_out", "copy")
"""A device with memory of its own needs all of these."""
HOOKS = ("create", "destroy", *MEMORY_HOOKS, "wait", "activate", "deactivate", "open", "close", "explain")


class DeviceError(RunError):
    """Raised by a simulator's hook or function, to return `status` as C code would."""

    status: int

    def __init__(self, status: int) -> None:
        super().__init__(f"the device returned status {status}")
        self.status = status


class DeviceBuffer(NamedTuple):
    """What a `PythonFunction` is given for a buffer in a device's own memory."""

    memory: Any
    """What `allocate` returned."""
    offset: int
    """In bytes."""
    type: TensorType


class Device:
    """One instance of a kind of device, such as `npu:1`. Any attribute may be a property that reads `index`.

    The hooks are C functions, which `driver` defines and `hooks` lists; or, for a simulator under the JIT, the
    methods below. A simulator's handle is an object of this class, made anew for each compiled model.
    """

    name: ClassVar[str] = ""
    statuses: ClassVar[Mapping[int, str]] = {}
    """What the statuses of its hooks and regions mean, for error messages."""

    dlpack_type: ClassVar[int | None] = None
    """DLPack's code for its memory, such as 2 for CUDA, for callers whose tensors are already there."""

    survives_fork: ClassVar[bool] = True
    """False for a driver with threads or a context that a forked child lacks. The child then gets an error."""

    def __init__(self, index: int = 0) -> None:
        self.index = index

    @property
    def own_memory(self) -> bool:
        """Without memory of its own, a device works on the host's."""
        return False

    @property
    def alignment(self) -> int:
        """Of every buffer that its regions are given, in bytes."""
        return 1

    @property
    def pointer_arithmetic(self) -> bool:
        """Whether the host may add offsets to what `allocate` returns. If not, a buffer is a base and an offset."""
        return False

    @property
    def allocation_limit(self) -> int | None:
        """The most bytes that `allocate` is sure to give at once. Pools and constants beyond it are split."""
        return None

    @property
    def prefix(self) -> str:
        """Starts the C names of its hooks: `PREFIX_allocate`."""
        return f"graft_{self.name}"

    @property
    def hooks(self) -> Sequence[str]:
        """The hooks that `driver` defines. A simulator's are found from its methods."""
        own = [hook for hook in HOOKS[2:-1] if getattr(type(self), hook) is not getattr(Device, hook)]
        return ("create", "destroy", *own)

    def driver(self) -> NativeArtifact | None:
        """The code that defines the hooks. Regions on the device may call whatever else it defines."""
        return None

    def may_call_driver(self) -> bool:
        """Ask this before calling the driver while compiling. A forked child can't, if its parent has."""
        return self.survives_fork or not is_inherited(self.name)

    def copy_seconds(self, size: int) -> float:
        """An estimate for copying `size` bytes to or from the host."""
        return 5e-6 + size / 10e9 if self.own_memory else 0.0

    def describe(self, status: int) -> str | None:
        """The meaning of a status that is not in `statuses`, where only the running driver knows it."""
        return None

    def stream(self, handle: int) -> int | None:
        """What to pass as `stream` when asking a caller's tensor for its DLPack capsule."""
        return None

    def __str__(self) -> str:
        return f"{self.name}:{self.index}"

    # A simulator's hooks. Calls and copies may be put off until `wait`, as long as they keep their order.

    def create(self) -> None:
        """Called once, before any other hook."""

    def destroy(self) -> None:
        """Called once, after every other hook."""

    def allocate(self, size: int) -> Any:
        """Any object that stands for `size` bytes."""
        raise NotImplementedError

    def free(self, memory: Any) -> None:
        raise NotImplementedError

    def copy_in(self, memory: Any, offset: int, source: Array) -> None:
        """`source` is a view of the host's bytes."""
        raise NotImplementedError

    def copy_out(self, destination: Array, memory: Any, offset: int) -> None:
        """`destination` is a view of the host's bytes."""
        raise NotImplementedError

    def copy(self, memory: Any, offset: int, source: Any, source_offset: int, size: int) -> None:
        raise NotImplementedError

    def wait(self) -> None:
        """Finish every call and copy that has been issued."""

    def activate(self) -> None:
        """Before a run."""

    def deactivate(self) -> None:
        """After a run, even one that failed."""

    def open(self) -> None:
        """Before each call."""

    def close(self) -> None:
        """After each call, even one that failed."""


def memory_name(device: Device | None) -> str:
    """The name of the memory that a back end on `device` works in."""
    return str(device) if device and device.own_memory else HOST

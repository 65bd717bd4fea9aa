"""What a back end is, and the back ends by name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ir.support.errors import Error
from ir.support.plugins import Catalogue, loaded_plugins
from ir.target.artifacts import Artifact
from ir.target.blame import blaming
from ir.target.device import Device
from ir.target.host import MACHINES, NATIVE
from ir.target.quantization import Quantization

if TYPE_CHECKING:
    from builtins import property as assignable

    from ir.core.types import Type
    from ir.rewrite.passes import Pass
    from ir.rewrite.rules import Miss, Rule
    from ir.target.patterns import Match, Pattern
    from ir.target.region import Region
else:
    # Plug-ins that are older than a member may assign to its name.
    from functools import cached_property as assignable

HOST_KIND = "llvm"
ONNXRUNTIME = "onnxruntime"
COMPOSITE = "composite"
RESERVED_NAMES = frozenset({HOST_KIND, COMPOSITE, NATIVE, "cpu", *MACHINES})
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
"""The names of back ends and devices become parts of C symbols."""


class Backend:
    """Says which ops it can run, and generates code for regions of them.

    Make a subclass a dataclass to give it options: its fields are the keys that a JSON target may set. Any
    attribute but `name`, `device`, `takes_runtime_sizes` and `stepwise` may be a property that reads them.
    """

    name: ClassVar[str] = ""
    device: ClassVar[type[Device] | None] = None
    """Where its regions run; None for the host. Back ends that name one class share its instances."""

    takes_runtime_sizes: ClassVar[bool] = False
    """Whether a dimension may be an `api.Size`, which only a run gives a value. If not, it sees only numbers."""

    stepwise: ClassVar[bool] = False
    """Whether a region's steps run in order, each with its values in its own buffers, found by their names.

    Each scratch buffer is then a parameter, and may share memory with an input that is spent or an output yet to come.
    A reshape between two steps only gives a buffer another shape.
    """

    @property
    def patterns(self) -> Sequence[Pattern]:
        """What it claims. At each op, the first pattern that matches and passes its check wins."""
        return ()

    @assignable
    def prepare(self) -> Sequence[Pass | Rule]:
        """Run before it is offered any op. A rewrite is undone if it declines the costliest op that this made."""
        return ()

    @assignable
    def precision(self) -> Type | tuple[Type, ...] | None:
        """`F16`, `BF16` or `I8`: ops are converted to it, and no others are offered. Or a float type and `I8`."""
        return None

    @property
    def passes(self) -> Sequence[Pass | Rule]:
        """Run on a copy of each region before `codegen`."""
        return ()

    @assignable
    def quantization(self) -> Quantization:
        """What it asks of scales and zero points, where Graft quantises a model for it."""
        return Quantization()

    @property
    def alignment(self) -> int:
        """Of every buffer that its regions are given, where that is more than its device asks."""
        return 1

    @property
    def pools(self) -> Sequence[str]:
        """The names of the memory pools that it can reach. Empty means all of its device's."""
        return ()

    def codegen(self, region: Region) -> Artifact:
        """The code that defines the function `region.symbol`."""
        raise Error(f"back end '{self.name}' defines no codegen method")

    def missing(self) -> str | None:
        """Why its code can't run on this machine, and what to install; None where it can."""
        return None

    def estimate(self, match: Match) -> float | None:
        """Seconds that `match` would take. With estimates, a region that doesn't repay its copies is handed back.

        Where the ops have named sizes, it is shown copies of them at typical ones.
        """
        return None

    def review(self, matches: Sequence[Match]) -> Iterable[tuple[Match, Miss]]:
        """See the matches of a whole region, in order, and hand any back. What is left is grouped again."""
        return ()

    def instance(self, index: int) -> Device | None:
        """The device that `KIND:index` names. Override this to pass options on to it."""
        return self.device(index) if self.device else None


def missing_for(backend: Backend) -> str | None:
    """Why `backend` can't run on this machine, if it can't."""
    with blaming(backend.name, "looking for what it needs"):
        reason: object = backend.missing()
    if reason is not None and not isinstance(reason, str):
        raise Error(f"'missing' of back end '{backend.name}' must return None or what to install, not {reason!r}")
    return reason


def device_kinds(name: str) -> set[type[Device]]:
    """The classes that the installed back ends have for the device with this name."""
    backends = [BACKENDS.find(name), *(backend for backend, _ in BACKENDS.from_plugins().values())]
    return {backend.device for backend in backends if backend and backend.device and backend.device.name == name}


def _name_of(member: object) -> str | None:
    # A subclass that sets no name of its own is a base for others.
    if not (isinstance(member, type) and issubclass(member, Backend) and vars(member).get("name")):
        return None
    if not isinstance(member.name, str) or not NAME.fullmatch(member.name):
        raise Error(f"back end '{member.name}' needs a name of letters, digits and underscores")
    if member.name in RESERVED_NAMES:
        raise Error(f"a back end cannot be called '{member.name}': that names the host")
    return member.name


def advice_on_unknown(kind: str) -> str:
    """Completes an error for a name that no back end has, where a slip with a plug-in may be why."""
    for plugin in loaded_plugins():
        classes = [each for each in plugin.members if isinstance(each, type) and issubclass(each, Backend)]
        for each in classes:
            if each is not Backend and not vars(each).get("name") and not each.__subclasses__():
                return f"; class {each.__name__} in '{plugin.origin}' sets no `name`"
    file = Path(f"{kind}.py")
    is_nearby = NAME.fullmatch(kind) and os.path.isfile(file)
    if is_nearby and all(plugin.origin != str(file.resolve()) for plugin in loaded_plugins()):
        return f"; to load '{file}', add --plugin {file}"
    return ""


BACKENDS: Catalogue[type[Backend]] = Catalogue(
    "back end",
    {
        "c": "ir.backends.c:C",
        "dnnl": "ir.backends.dnnl:Dnnl",
        "openvino": "ir.backends.openvino:OpenVino",
        "tensorrt": "ir.backends.tensorrt:TensorRt",
        "opencl": "ir.backends.opencl:OpenCL",
        "cuda": "ir.backends.cuda:Cuda",
        "rocm": "ir.backends.rocm:Rocm",
        "vulkan": "ir.backends.vulkan:Vulkan",
        ONNXRUNTIME: "ir.backends.onnxruntime:OnnxRuntime",
    },
    _name_of,
)

"""A model as machine code and weights, not yet loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ir.runtime.devices import check_process
from ir.runtime.executable import Executable
from ir.runtime.loading import load_executable
from ir.runtime.weights import Blob
from ir.support.errors import Error
from ir.support.interface import Interface
from ir.support.lazy import Array
from ir.support.pages import address_of

if TYPE_CHECKING:
    from ir.core.module import ModuleOp


class ModelImage(NamedTuple):
    interface: Interface
    objects: tuple[bytes, ...]
    """Relocatable, and linked together."""
    features: tuple[str, ...]
    """What the code needs of the CPU."""
    imports: tuple[str, ...]
    weights: dict[str, Blob]
    """By symbol."""
    data: dict[Blob, Array]
    offloaded: ModuleOp | None = None
    """Holds the devices and the regions, if there are any."""

    @property
    def byte_size(self) -> int:
        return sum(map(len, self.objects)) + sum(blob.size for blob in self.data)

    def load(self, extra: dict[str, int] | None = None) -> Executable:
        """`extra` gives the addresses of further symbols."""
        from ir.runtime.jit import Linked, cpu_features  # A process that only loads shared libraries needs no LLVM.

        if missing := sorted(set(self.features) - cpu_features()):
            advice = "compile it on this one, or with a target that both CPUs can run, such as 'x86-64-v3'"
            raise Error(f"the model was compiled for a CPU with {', '.join(missing[:4])}; {advice}")
        check_process(self.interface.devices)
        given = {name: address_of(self.data[blob]) for name, blob in self.weights.items()} | (extra or {})
        artifacts = None
        if self.offloaded is not None:
            # Only a model that is offloaded pays for importing the compiler.
            from ir.runtime.artifacts import Artifacts

            artifacts = Artifacts(self.offloaded)
            given |= artifacts.addresses
        interface = self.interface
        linked = Linked(self.objects, given, self.imports, (interface.init, interface.run, interface.deinit))
        executable = load_executable(interface, given | linked.addresses, (linked, self.data), artifacts)
        executable.built_from = artifacts.native.built_from if artifacts else {}
        return executable

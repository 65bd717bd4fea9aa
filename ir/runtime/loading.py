"""Chooses the kind of executable. Only a model with named sizes pays for importing their arithmetic."""

from __future__ import annotations

from collections.abc import Mapping

from ir.runtime.devices import Drivers
from ir.runtime.executable import Executable
from ir.support.interface import Interface


def load_executable(
    interface: Interface, addresses: Mapping[str, int], owner: object, drivers: Drivers | None = None
) -> Executable:
    if not interface.dims:
        return Executable(interface, addresses, owner, drivers)
    from ir.runtime.sized_executable import SizedExecutable

    return SizedExecutable(interface, addresses, owner, drivers)

"""The state that a caller owns, and how a loaded model runs on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from ir.runtime.carried import CarriedPools, Sizes, Values, check_held, check_value_names
from ir.runtime.devices import Devices, check_process
from ir.runtime.formulas import compile_formulas
from ir.support.errors import Error, RunError
from ir.support.forking import process_lock
from ir.support.interface import HOST, INPUT, Interface, Tensor
from ir.support.lazy import Array
from ir.support.pages import address_of, lasting

if TYPE_CHECKING:
    import threading

_LEAST_GROWTH = 128


class State:
    """What a model carries from one run to the next. Runs on one state take turns; those on several may overlap."""

    def __init__(self, names: Iterable[str], values: Mapping[str, Any] | None = None) -> None:
        """`model.new_state` makes one."""
        self._names, self._lock = tuple(names), process_lock()
        self._store: _Store | None = None
        self._given = _copied(self._names, values) if values is not None else None
        """Values that no run has taken up yet."""

    def reset(self) -> None:
        """Make it as new. It keeps its memory."""
        with self._lock():
            self._given = None
            if self._store:
                self._store.clear()

    def copy(self) -> State:
        """One that goes on from here by itself."""
        twin = State(self._names)
        twin._given = self._copies()
        return twin

    def read(self) -> dict[str, Array]:
        """A copy of each value, by its input's name, which `model.new_state` takes. A new state has none yet."""
        return {name: np.asarray(value) for name, value in (self._copies() or {}).items()}

    def _copies(self) -> Values | None:
        with self._lock():
            return _copied(self._names, self._values() or {})

    def _values(self) -> Values | None:
        return self._given or (self._store.views() if self._store else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return State, (self._names, self._copies())

    def __repr__(self) -> str:
        return f"<ir.State of {len(self._names)} values>"


def holding(state: State, names: tuple[str, ...]) -> AbstractContextManager[object]:
    """The right to run on `state`, for a model that carries `names`."""
    if not isinstance(state, State):
        raise Error(f"the state must come from model.new_state(), but is a {type(state).__name__}")
    if state._names != names and set(state._names) != set(names):
        raise Error("the state belongs to a model that carries other values")
    return state._lock()


def _copied(names: tuple[str, ...], values: Mapping[str, Any]) -> Values | None:
    check_value_names(names, values)
    return {name: _copy_of(value) for name, value in values.items()} or None


def _copy_of(value: Any) -> Any:
    """Lists and Python's numbers stay so until a model gives them its dtype."""
    if isinstance(value, list | tuple | int | float):
        return deepcopy(value)
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    return np.array(np.from_dlpack(value) if is_foreign else value)


class _Store:
    """The carried pools, laid out for one loaded model and one set of sizes."""

    def __init__(self, carrier: Carrier, sizes: Sizes, values: Values | None) -> None:
        self.carrier, layout = carrier, carrier.layout
        self.layout_sizes = {name: sizes[name] for name in layout.layout_names}
        self._ports = [
            Tensor(pool.name, (count,), "uint8", pool.alignment, pool.device)
            for pool, count in zip(layout.pools, layout.pool_bytes(sizes), strict=True)
        ]
        try:
            contents = {port.device: lasting(port.byte_size, port.alignment) for port in self._ports}
        except Error as failure:
            raise RunError(f"{failure} for the carried state") from None
        layout.fill(contents, sizes, values)
        self._host = contents[HOST]
        self._on_devices = [carrier.devices.allocate(port) for port in self._ports[1:]]
        for port, (address, _) in zip(self._ports[1:], self._on_devices, strict=True) if values else ():
            carrier.devices.upload(port, address, contents[port.device])
        self.addresses = [address_of(self._host), *(address for address, _ in self._on_devices)]

    def held(self) -> dict[str, int] | None:
        return self.carrier.layout.held_in(self._host)

    def clear(self) -> None:
        self.carrier.layout.header(self._host)[:] = 0

    def views(self) -> Values | None:
        if (held := self.held()) is None:
            return None
        contents = {HOST: self._host}
        for port, (address, _) in zip(self._ports[1:], self._on_devices, strict=True):
            with self.carrier.turn():
                contents[port.device] = self.carrier.devices.download(port, address)
        return self.carrier.layout.views(contents, self.layout_sizes | held)


class Carrier:
    """Lends a state's pools to the runs of one loaded model. It lays the state out anew where they need more room."""

    def __init__(self, interface: Interface, devices: Devices, lock: Callable[[], threading.RLock] | None) -> None:
        self.layout = CarriedPools(interface.carried, interface.held, interface.pools)
        self.devices, self._lock = devices, lock
        self._pools_at = [at for at, pool in enumerate(interface.pools) if pool.is_carried]
        self._dims_at = {each.name: at for at, each in enumerate(interface.dims)}
        self._from_inputs = {each.name for each in interface.dims if each.role == INPUT}
        self._most = compile_formulas((each.most for each in self.layout.lengths), list(self._dims_at))

    def turn(self) -> AbstractContextManager[object]:
        """The right to call the model's devices."""
        check_process(self.devices.declared)
        return self._lock() if self._lock else nullcontext()

    def complete(self, state: State, dims: list[int]) -> None:
        """Put the state's lengths in `dims`, and the capacities that this run needs. The state is left as it is."""
        store = self._adopted(state)
        held = store.held() if store else state._given and self.layout.checked(state._given)[1]
        for name, size in (held or {each.name: 0 for each in self.layout.lengths}).items():
            if name in self._from_inputs:
                check_held(name, size, dims[self._dims_at[name]])
            dims[self._dims_at[name]] = size
        for length, most in zip(self.layout.lengths, self._most(*dims), strict=True):
            if name := length.capacity or "":
                needed = max(most, dims[self._dims_at[length.name]])
                capacity = store.layout_sizes[name] if store else -1
                # By a share of its size, so that moving costs little for each step.
                dims[self._dims_at[name]] = capacity if needed <= capacity else needed + max(needed // 4, _LEAST_GROWTH)

    def lend(self, state: State, dims: list[int], addresses: Any) -> None:
        """Put the state's pools among a run's `addresses`, laid out for `dims`."""
        store, at = self._adopted(state), self._dims_at
        if store is None or any(dims[at[name]] != size for name, size in store.layout_sizes.items()):
            values = state._values() if store else state._given and self.layout.checked(state._given)[0]
            store = _Store(self, {name: dims[position] for name, position in at.items()}, values or None)
            state._store, state._given = store, None
        for position, address in zip(self._pools_at, store.addresses, strict=True):
            addresses[position] = address

    def _adopted(self, state: State) -> _Store | None:
        """The state's pools, if this model laid them out. Another's give way to their values."""
        if state._store and state._store.carrier is not self:
            state._given, state._store = state._values(), None
        return state._store

"""Works out from the inputs' shapes what a run with named sizes needs, or else why it cannot be made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple, cast

from ir.runtime.formulas import compile_formulas
from ir.runtime.inputs import check_shape
from ir.support.errors import Error, RunError
from ir.support.interface import CAPACITY, INPUT, Dim, Interface, Site, Tensor, extent_name

Shape = tuple[int, ...]


class NamesDisagree(Error):
    """The inputs' shapes give one name different values."""


class WrongAssumption(RunError):
    """The inputs may be right, but not for code that is compiled for every size."""


def site_failure(site: Site, values: dict[str, int]) -> RunError:
    return (WrongAssumption if site.assumed else RunError)(site.explain(values), status=site.status)


def bind(inputs: Sequence[Tensor], dims: Sequence[Dim], shapes: Sequence[Shape]) -> dict[str, int]:
    """The value of each of the inputs' names. It is slow, but says what is wrong."""
    from ir.core.sizes import Dimension, bind_names, parse_size

    for port, shape in zip(inputs, shapes, strict=True):
        check_shape(port, shape)
    declared = {port.name: [cast(int, parse_size(str(size))) for size in port.shape] for port in inputs}
    given = dict(zip(declared, shapes, strict=True))
    try:
        bind_names(declared, given)
    except Error as failure:
        raise NamesDisagree(str(failure)) from None
    return bind_names(
        declared,
        given,
        [Dimension(each.name, each.low, each.high, sizes=each.sizes) for each in dims if each.role == INPUT],
    )


class Demand(NamedTuple):
    """What a run takes."""

    dims: list[Any]
    pools: Shape
    """In bytes."""
    outputs: list[Shape]
    """Flat room for those whose shapes depend on data."""


class Sizing:
    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self.names = [each.name for each in interface.dims]
        self._given = [each for each in interface.dims if each.role == INPUT]
        self._capacities_at = [at for at, each in enumerate(interface.dims) if each.role == CAPACITY]
        inputs, outputs = interface.inputs, interface.outputs
        extents = [extent_name(at, axis) for at, port in enumerate(inputs) for axis in range(len(port.shape))]
        self._ranks = [len(port.shape) for port in inputs]
        self._solve = compile_formulas((each.formula for each in self._given), extents)
        declared = list(chain.from_iterable(port.shape for port in inputs))
        self._open_axes = [at for at, size in enumerate(declared) if size == -1]
        self._extents = compile_formulas(declared, self.names)
        self._checks = [site for site in interface.sites if site.condition]
        self._holds = compile_formulas((site.condition for site in self._checks), self.names)
        self._pools = compile_formulas((pool.bytes for pool in interface.pools), self.names)
        self._rooms = [
            compile_formulas(port.shape if port.room is None else [port.room], self.names) for port in outputs
        ]
        self.found_shapes = [
            (at, compile_formulas(port.shape, self.names)) for at, port in enumerate(outputs) if port.room is not None
        ]
        """For each output whose shape depends on data, its position, and its shape from the dims after the run."""

    def demand(
        self, shapes: Sequence[Shape], capacities: Sequence[int], complete: Callable[[list[int]], None] | None = None
    ) -> Demand:
        """`complete` adds what a carried state gives the dims."""
        dims = self._dims(shapes)
        if dims is None:
            bind(self._interface.inputs, self._given, shapes)
            raise NamesDisagree(f"the inputs' shapes, {list(shapes)}, do not suit the model")
        for at, capacity in zip(self._capacities_at, capacities, strict=True):
            dims[at] = capacity
        if complete:
            complete(dims)
        if not all(holds := self._holds(*dims)):
            site = self._checks[holds.index(False)]
            raise site_failure(site, dict(zip(self.names, dims, strict=True)))
        outputs = [room(*dims) for room in self._rooms]
        for port, shape in zip(self._interface.outputs, outputs, strict=True):
            if shape and min(shape) < 0 and not port.has_descriptor:
                raise RunError(f"output '{port.name}' would have a negative size, where {self.describe(dims)}")
        return Demand(dims, self._pools(*dims), outputs)

    def _dims(self, shapes: Sequence[Shape]) -> list[int] | None:
        if list(map(len, shapes)) != self._ranks:
            return None
        extents = list(chain.from_iterable(shapes))
        dims = [*self._solve(*extents), *[0] * (len(self.names) - len(self._given))]
        for at in self._open_axes:
            extents[at] = -1
        for each, value in zip(self._given, dims, strict=False):
            if value < each.low or (each.high is not None and value > each.high):
                return None
            if each.sizes and value not in each.sizes:
                return None
        return dims if list(self._extents(*dims)) == extents else None

    def describe(self, dims: Sequence[int]) -> str:
        """The values that are known on entry."""
        known = (each for each in zip(self._interface.dims, dims, strict=True) if each[0].role in (INPUT, CAPACITY))
        return " and ".join(f"'{each.name}' is {value}" for each, value in known)

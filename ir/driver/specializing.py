"""A model that is compiled for the inputs that it is called with."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ir.driver.model import FixedModel, Model, Report, by_position
from ir.driver.source import Shapes
from ir.runtime.inputs import check_count, device_of, in_order, shape_of
from ir.support.errors import Error
from ir.support.forking import postponing_forks, process_lock

MAX_VERSIONS = 16
"""The one that has gone unused for longest makes way."""

Specialize = Callable[[Shapes, Mapping[str, str]], FixedModel]
"""Takes the inputs' shapes, and the device of each one that is not on the host."""

_ShapeList = tuple[tuple[int, ...], ...]


class SpecializingModel(Model):
    """Has a version for each set of input shapes, and of devices that hold the inputs. They share equal weights."""

    def __init__(
        self, names: Sequence[str], specialize: Specialize, inputs_may_move: bool, on_host: FixedModel | None
    ) -> None:
        """`on_host` is given where the shapes are fixed."""
        self._names, self._specialize, self._inputs_may_move = tuple(names), specialize, inputs_may_move
        self._on_host = self._latest = on_host
        self._versions: OrderedDict[tuple[_ShapeList, tuple[tuple[str, str], ...]], FixedModel] = OrderedDict()
        self._built_from = dict(on_host.built_from if on_host else {})
        self._compiling = process_lock()
        self._short_cut: tuple[_ShapeList, FixedModel] | None = None
        """The last call's shapes and version, if shapes alone chose it: a tiny model runs in microseconds."""

    def _version(self, shapes: _ShapeList, devices: Mapping[str, str]) -> FixedModel:
        key = shapes, tuple(devices.items())
        try:
            self._versions.move_to_end(key)
            return self._versions[key]
        except KeyError:
            pass
        with postponing_forks(), self._compiling():
            version = self._versions.get(key) or self._specialize(dict(zip(self._names, shapes, strict=False)), devices)
            for path, state in version.built_from.items():
                if self._built_from.setdefault(path, state) != state:
                    raise Error(f"'{path}' has changed since the model was first compiled; compile it again")
            self._versions[key] = version
            if len(self._versions) > MAX_VERSIONS:
                self._versions.popitem(last=False)
            return version

    def _version_for(self, values: Sequence[Any]) -> FixedModel:
        check_count(self._names, values)
        shapes = () if self._on_host else tuple(map(shape_of, self._names, values))
        version = self._on_host or self._version(shapes, {})
        if self._inputs_may_move and (known := version.dlpack_devices):
            places = zip(self._names, (device_of(value, known) for value in values), strict=True)
            if devices := {name: known[place] for name, place in places if place in known}:
                version = self._version(shapes, devices)
            self._short_cut = None
        else:
            self._short_cut = shapes, version
        self._latest = version
        return version

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        try:
            shapes = tuple([inputs[name].shape for name in self._names])
        except (LookupError, AttributeError, TypeError):
            shapes = None
        if (last := self._short_cut) and last[0] == shapes:
            return last[1].run(inputs)
        return self._version_for(in_order(self._names, inputs)).run(inputs)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        values = by_position(self._names, inputs, named) if named else inputs
        try:
            shapes = tuple([value.shape for value in values])
        except (AttributeError, TypeError):
            shapes = None
        if (last := self._short_cut) and last[0] == shapes:
            return last[1](*values)
        return self._version_for(values)(*values)

    @property
    def report(self) -> Report:
        """That of the version that was called last."""
        if self._latest is None:
            raise Error("the model has open dimensions, so it has no report until it is called or given shapes=")
        return self._latest.report

    def __reduce__(self) -> tuple[Any, ...]:
        return SpecializingModel, (self._names, self._specialize, self._inputs_may_move, self._on_host)

    def __repr__(self) -> str:
        if self._on_host:
            return repr(self._on_host)
        return f"<ir.Model ({', '.join(self._names)}), compiled for {len(self._versions)} shapes>"

"""A model that takes its inputs where the caller has them: on the host, or on a device that DLPack can name."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ir.driver.model import FixedModel, Model, Report, by_position
from ir.driver.options import Options
from ir.runtime.inputs import check_count, device_of, in_order
from ir.support.interface import DLPACK_CPU, DLPACK_OTHER

Build = Callable[[Options], FixedModel]


def following(model: FixedModel, build: Build, options: Options) -> Model:
    """`model` itself, unless it runs on such a device and its target leaves open where the inputs are."""
    if options.target is None or all(device.dlpack_type == DLPACK_OTHER for device in model.interface.devices):
        return model
    from ir.target.parsing import parse_target

    target = parse_target(options.target)
    return model if target.rules.inputs else FollowingModel(model, build, replace(options, target=target.to_json()))


class FollowingModel(Model):
    """Compiles a version for each new placement of the inputs. Outputs go to the first device that holds one."""

    def __init__(self, on_host: FixedModel, build: Build, options: Options) -> None:
        self._on_host = self._latest = on_host
        self._build, self._options = build, options
        self._names = tuple(port.name for port in on_host.interface.inputs)
        self._devices = {
            (device.dlpack_type, device.index): device.instance
            for device in on_host.interface.devices
            if device.dlpack_type not in (DLPACK_CPU, DLPACK_OTHER)
        }
        self._versions: dict[tuple[str | None, ...], FixedModel] = {(None,) * len(self._names): on_host}
        self._compiling = threading.Lock()

    def _version_for(self, values: Sequence[Any]) -> FixedModel:
        check_count(self._names, values)
        places = tuple(self._devices.get(device_of(value, self._devices)) for value in values)
        if places not in self._versions:
            with self._compiling:
                if places not in self._versions:
                    self._versions[places] = self._compile(places)
        version = self._latest = self._versions[places]
        return version

    def _compile(self, places: Sequence[str | None]) -> FixedModel:
        from ir.target.parsing import parse_target

        assert self._options.target is not None
        target = parse_target(self._options.target)
        inputs = {name: place for name, place in zip(self._names, places, strict=True) if place}
        rules = replace(target.rules, inputs=inputs, outputs=target.rules.outputs or {"*": next(iter(inputs.values()))})
        return self._build(replace(self._options, target=replace(target, rules=rules).to_json()))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return self._version_for(in_order(self._names, inputs)).run(inputs)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        values = by_position(self._names, inputs, named) if named else inputs
        return self._version_for(values)(*values)

    @property
    def report(self) -> Report:
        """That of the version that was called last."""
        return self._latest.report

    def __reduce__(self) -> tuple[Any, ...]:
        return FollowingModel, (self._on_host, self._build, self._options)

    def __repr__(self) -> str:
        return repr(self._on_host)

"""A model that is compiled for the inputs that it is called with, where one compilation will not do for them all."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ir.driver.dims import Declared
from ir.driver.model import FixedModel, Model, Port, Report, by_position, in_run_order, ports_of, wrong_call
from ir.driver.source import Shapes
from ir.runtime.inputs import check_count, device_of, in_order, shape_of
from ir.runtime.sizing import NamesDisagree, WrongAssumption, bind
from ir.runtime.state import State
from ir.support.diagnostics import remark
from ir.support.errors import Error, counted
from ir.support.forking import postponing_forks, process_lock

MAX_VERSIONS = 16
"""The one that has gone unused for longest makes way."""

Specialize = Callable[[Shapes | None, Mapping[str, str]], FixedModel]
"""Takes the inputs' shapes, or None for the general version, and the device of each input that is not on the host."""

_ShapeList = tuple[tuple[int, ...], ...]


class SpecializingModel(Model):
    """Has a version for each set of input shapes, and of devices that hold the inputs. They share equal weights."""

    def __init__(
        self, declared: Declared, specialize: Specialize, inputs_may_move: bool, general: FixedModel | None, reason: str
    ) -> None:
        """`general` takes inputs on the host, of all shapes that suit what it assumes; or `reason` says why not."""
        super().__init__(declared.carried)
        self._declared, self._specialize, self._inputs_may_move = declared, specialize, inputs_may_move
        self._names = tuple(port.name for port in declared.inputs)
        self._general = self._latest = general
        self._direct = None if general is None or (inputs_may_move and general.dlpack_devices) else general
        """The general version, if there is no need to look where the inputs are."""
        self._refusals = (WrongAssumption,) if declared.is_binding else (WrongAssumption, NamesDisagree)
        self._versions: OrderedDict[tuple[_ShapeList | None, tuple[tuple[str, str], ...]], FixedModel] = OrderedDict()
        self._built_from = dict(general.built_from if general else {})
        self._compiling = process_lock()
        self._reason = reason
        self._short_cut: tuple[_ShapeList, FixedModel] | None = None
        """The last call's shapes and version, if shapes alone chose it: a tiny model runs in microseconds."""

    def _version(self, shapes: _ShapeList | None, devices: Mapping[str, str]) -> FixedModel:
        key = shapes, tuple(devices.items())
        try:
            self._versions.move_to_end(key)
            return self._versions[key]
        except KeyError:
            pass
        by_name = None if shapes is None else dict(zip(self._names, shapes, strict=True))
        if by_name and self._declared.is_binding:
            ranked = [port for port in self._declared.inputs if port.shape is not None]
            bind(ranked, self._declared.dims, [by_name[port.name] for port in ranked])
        with postponing_forks(), self._compiling():
            version = self._versions.get(key) or self._specialize(by_name, devices)
            for path, state in version.built_from.items():
                if self._built_from.setdefault(path, state) != state:
                    raise Error(f"'{path}' has changed since the model was first compiled; compile it again")
            self._versions[key] = version
            if len(self._versions) > MAX_VERSIONS:
                self._versions.popitem(last=False)
            return version

    def _placed(self, version: FixedModel, shapes: _ShapeList | None, values: Sequence[Any]) -> FixedModel:
        """`version` is for inputs on the host."""
        self._short_cut = None
        if self._inputs_may_move and (known := version.dlpack_devices):
            places = zip(self._names, (device_of(value, known) for value in values), strict=True)
            if devices := {name: known[place] for name, place in places if place in known}:
                version = self._version(shapes, devices)
        elif shapes is not None:
            self._short_cut = shapes, version
        self._latest = version
        return version

    def _exact(self, values: Sequence[Any], refusal: Error | None = None) -> FixedModel:
        """`refusal` is the general version's. It names the dimension, so it leads if the inputs are really wrong."""
        shapes = tuple(map(shape_of, self._names, values))
        try:
            version = self._version(shapes, {})
        except Error as failure:
            if refusal is None or (isinstance(refusal, NamesDisagree) and str(failure).startswith("dimension")):
                raise failure from None
            refusal.args = (f"{refusal}; nor can the model be compiled for these shapes: {failure}",)
            raise refusal from None
        if refusal and not self._reason:
            self._reason = str(refusal)
            remark(f"compiling the model again for these shapes: {refusal}")
        return self._placed(version, shapes, values)

    def _call(self, values: Sequence[Any], invoke: Callable[[FixedModel], Any]) -> Any:
        check_count(self._names, values)
        if self._general is None:
            return invoke(self._exact(values))
        try:
            return invoke(self._placed(self._general, None, values))
        except self._refusals as refusal:
            return invoke(self._exact(values, refusal))

    def run(self, inputs: Any = None, state: State | None = None, *more: object, **named: object) -> dict[str, Any]:
        if more or named:
            raise wrong_call()
        state = self._state_for(state)
        if last := self._short_cut:
            try:
                shapes = tuple([inputs[name].shape for name in self._names])
            except (LookupError, AttributeError, TypeError):
                shapes = None
            if last[0] == shapes:
                return last[1].run(inputs, state)
        elif self._direct:
            try:
                return self._direct.run(inputs, state)
            except self._refusals as refusal:
                return self._exact(in_order(self._names, inputs), refusal).run(inputs, state)
        values = in_run_order(self._names, inputs, state)
        outputs: dict[str, Any] = self._call(values, lambda version: version.run(inputs, state))
        return outputs

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        state = self._take_state(named) if named or self.carried else None
        values = by_position(self._names, inputs, named) if named else inputs
        if state:
            return self._call(values, lambda version: version(*values, state=state))
        if last := self._short_cut:
            try:
                shapes = tuple([value.shape for value in values])
            except (AttributeError, TypeError):
                shapes = None
            if last[0] == shapes:
                return last[1](*values)
        return self._call(values, lambda version: version(*values))

    @property
    def inputs(self) -> tuple[Port, ...]:
        return ports_of(self._declared.inputs)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return ports_of(self._declared.outputs)

    @property
    def latest(self) -> FixedModel | None:
        """The version that was called last."""
        return self._latest

    @property
    def report(self) -> Report:
        """That of the version that was called last."""
        if self._latest is None:
            raise Error("the model has open dimensions, so it has no report until it is called or given shapes=")
        return self._latest.report

    def __reduce__(self) -> tuple[Any, ...]:
        return SpecializingModel, (self._declared, self._specialize, self._inputs_may_move, self._general, self._reason)

    def __sizeof__(self) -> int:
        """The versions share their weights, so one stands for all."""
        version = self._general or self._latest
        return super().__sizeof__() + self._specialize.__sizeof__() + (version.__sizeof__() if version else 0)

    def __repr__(self) -> str:
        if self._general and not self._reason:
            return repr(self._general)
        reason = f": {self._reason}" * bool(self._reason)
        return f"<ir.Model ({', '.join(self._names)}), compiled for {counted(len(self._versions), 'shape')}{reason}>"

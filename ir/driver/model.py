"""Compiled models."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ir.driver.files import Shapes
from ir.driver.module import Frozen, freeze, thaw
from ir.runtime.executable import Executable
from ir.runtime.inputs import check_count, in_order, shape_of
from ir.runtime.program import Program
from ir.runtime.weights import settle
from ir.support.errors import Error
from ir.support.interface import Interface

Report = dict[str, Any]

MAX_VERSIONS = 16
"""Of a model with open dimensions. The one that has gone unused for longest makes way."""


class Model:
    """A compiled model. Several threads may call it at once, and it can be pickled."""

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name, in declared order. An input is a NumPy array or a DLPack tensor."""
        raise NotImplementedError

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Like `run`, by position. Gives the only output, or else a tuple."""
        raise NotImplementedError

    @property
    def report(self) -> Report:
        """Where each op runs and why, the copies, and the pools."""
        raise NotImplementedError


def by_position(names: Sequence[str], inputs: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
    if len(inputs) > len(names):
        check_count(names, inputs)
    if twice := [name for name in names[: len(inputs)] if name in named]:
        raise Error(f"input '{twice[0]}' is given both by position and by name")
    return in_order(names, {**dict(zip(names, inputs, strict=False)), **named})


class FixedModel(Model):
    """For one set of shapes."""

    def __init__(self, executable: Executable, report: Report | None, recipe: Callable[[], tuple[Any, ...]]) -> None:
        """`recipe` gives what `__reduce__` does."""
        self._executable, self._report, self._recipe = executable, report, recipe
        self._names, self._output_names = executable.input_names, executable.output_names

    @property
    def interface(self) -> Interface:
        return self._executable.interface

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        try:
            values = [inputs[name] for name in self._names] if type(inputs) is dict else None
        except KeyError:
            values = None
        if values is None or len(values) != len(inputs):
            values = in_order(self._names, inputs)
        return dict(zip(self._output_names, self._executable.run(values)))  # noqa: B905  # the keyword is slow

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        outputs = self._executable.run(by_position(self._names, inputs, named) if named else inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    @property
    def report(self) -> Report:
        if self._report is None:
            raise Error("a shared library has no report; ask ir-compile for one, with --report")
        return self._report

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports)
            for ports in (self.interface.inputs, self.interface.outputs)
        )
        return f"<ir.Model ({inputs}) -> ({outputs})>"


def from_program(program: Program, report: Report) -> FixedModel:
    def recipe() -> tuple[Any, ...]:
        offloaded = freeze(program.offloaded) if program.offloaded else None
        return _unpickled, (replace(program, offloaded=None), offloaded, report)

    return FixedModel(program.load(), report, recipe)


def _unpickled(program: Program, offloaded: Frozen | None, report: Report) -> FixedModel:
    data = settle(dict(program.data))
    return from_program(replace(program, data=data, offloaded=thaw(offloaded) if offloaded else None), report)


def from_library(content: bytes, label: str) -> FixedModel:
    from ir.runtime.library import load_library

    return FixedModel(load_library(content, label), None, lambda: (from_library, (content, label)))


class OpenModel(Model):
    """Compiles a version for each new set of shapes. The versions share equal weights.

    A call with the same shapes as the last one takes a short cut, since a tiny model runs in microseconds.
    """

    def __init__(self, names: Sequence[str], specialise: Callable[[Shapes], Model]) -> None:
        self._names, self._specialise = tuple(names), specialise
        self._versions: OrderedDict[tuple[tuple[int, ...], ...], Model] = OrderedDict()
        self._latest: Model | None = None
        self._compiling = threading.Lock()

    def _version_for(self, values: Sequence[Any]) -> Model:
        check_count(self._names, values)
        shapes = tuple(map(shape_of, self._names, values))
        try:
            self._versions.move_to_end(shapes)
            version = self._versions[shapes]
        except KeyError:
            with self._compiling:
                version = self._versions.get(shapes) or self._specialise(dict(zip(self._names, shapes, strict=True)))
                self._versions[shapes] = version
                if len(self._versions) > MAX_VERSIONS:
                    self._versions.popitem(last=False)
        self._latest = version
        return version

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        try:
            version = self._versions.get(tuple([inputs[name].shape for name in self._names]))
        except (LookupError, AttributeError, TypeError):
            version = None
        if version is None or version is not self._latest:
            version = self._version_for(in_order(self._names, inputs))
        return version.run(inputs)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        values = by_position(self._names, inputs, named) if named else inputs
        try:
            version = self._versions.get(tuple([value.shape for value in values]))
        except (AttributeError, TypeError):
            version = None
        if version is None or version is not self._latest:
            version = self._version_for(values)
        return version(*values)

    @property
    def report(self) -> Report:
        """That of the version that was called last."""
        if self._latest is None:
            raise Error("the model has open dimensions, so it has no report until it is called or given shapes=")
        return self._latest.report

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenModel, (self._names, self._specialise)

    def __repr__(self) -> str:
        return f"<ir.Model ({', '.join(self._names)}), compiled for {len(self._versions)} shapes>"

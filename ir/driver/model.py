"""Compiled models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ir.driver.source import Frozen, freeze, thaw, weight_bytes
from ir.runtime.dlpack import numpy_dtype
from ir.runtime.executable import Executable
from ir.runtime.image import ModelImage
from ir.runtime.inputs import check_count, in_order
from ir.runtime.state import State
from ir.runtime.weights import settle
from ir.support.cache import digest
from ir.support.errors import Error
from ir.support.forking import postponing_forks
from ir.support.interface import DLPACK_CPU, DLPACK_OTHER, Interface, Tensor
from ir.support.out_of_band import OutOfBand
from ir.support.processor import check_host, check_jit

Report = dict[str, Any]


class Port(NamedTuple):
    """An input or an output. What a model that is compiled for each shape leaves unsaid is None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    """Numbers, names, expressions of names, and "?" for a size without one."""


def ports_of(tensors: Sequence[Tensor]) -> tuple[Port, ...]:
    def shown(size: int | str) -> int | str:
        """A name that is no identifier has quotes only within an expression."""
        if isinstance(size, str) and size[0] == size[-1] == "'" and size.count("'") == 2:
            return size[1:-1]
        return "?" if size == -1 else size

    return tuple(
        Port(each.name, numpy_dtype(each.dtype) if each.dtype else None, each.shape and tuple(map(shown, each.shape)))
        for each in tensors
    )


class Model:
    """A compiled model. Several threads may call it at once, and it can be pickled."""

    def __init__(self, carried: Sequence[str] = ()) -> None:
        self.state = State(carried)
        """The one that is used where a run is given none."""
        self.carried = tuple(carried)
        """The names of the inputs that a state holds."""

    def run(self, inputs: Mapping[str, Any], state: State | None = None) -> dict[str, Any]:
        """The outputs by name, in declared order. An input is a NumPy array or a DLPack tensor."""
        raise NotImplementedError

    def new_state(self, values: Mapping[str, Any] | None = None) -> State:
        """The carried values start as `values`, by input name; or else as zeros, or empty along an axis that grows."""
        return State(self.carried, values)

    def _state_for(self, state: State | None) -> State | None:
        return self.state if state is None and self.carried else state

    def _take_state(self, named: dict[str, Any]) -> State | None:
        """An input may be called "state" too."""
        return self._state_for(named.pop("state") if isinstance(named.get("state"), State) else None)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Like `run`, by position. Gives the only output, or else a tuple."""
        raise NotImplementedError

    @property
    def inputs(self) -> tuple[Port, ...]:
        """In declared order, each with a `name`, a `dtype` and a `shape` of numbers and names."""
        raise NotImplementedError

    @property
    def outputs(self) -> tuple[Port, ...]:
        raise NotImplementedError

    @property
    def report(self) -> Report:
        """Where each op runs and why, the copies, and the pools."""
        raise NotImplementedError

    def __dask_tokenize__(self) -> str:
        """Dask would otherwise pickle the model and load it again, twice, for each task that names it."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        import pickle

        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(self, protocol=5, buffer_callback=buffers.append)
        return digest(repr([digest(rest), *(digest(each.raw()) for each in buffers)]))


def by_position(names: Sequence[str], inputs: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
    if len(inputs) > len(names):
        check_count(names, inputs)
    if twice := [name for name in names[: len(inputs)] if name in named]:
        raise Error(f"input '{twice[0]}' is given both by position and by name")
    return in_order(names, {**dict(zip(names, inputs, strict=False)), **named})


def wrong_call() -> Error:
    """`run` takes any arguments, only so that it can say this."""
    return Error(
        "run takes a dictionary of inputs and at most a state, as in model.run(feed), and gives the outputs by name; "
        "for ONNX Runtime's run(output_names, feed), load the model with ir.InferenceSession"
    )


def in_run_order(names: Sequence[str], inputs: Mapping[str, Any], state: object) -> list[Any]:
    """The inputs of `Model.run`, in order."""
    if isinstance(state, Mapping) and not isinstance(inputs, Mapping):
        raise wrong_call()
    return in_order(names, inputs)


class FixedModel(Model):
    """One compilation: for one set of shapes, or for any values of their names."""

    def __init__(
        self, executable: Executable, report: Report | None, recipe: Callable[[], tuple[Any, ...]], byte_size: int
    ) -> None:
        """`recipe` gives what `__reduce__` does, and `byte_size` is that of the code and the weights."""
        super().__init__(executable.carried_names)
        self._executable, self._report, self._recipe, self._byte_size = executable, report, recipe, byte_size
        self.input_names, self._output_names = executable.input_names, executable.output_names
        self.built_from = executable.built_from
        self.dlpack_devices = {
            (device.dlpack_type, device.index): device.instance
            for device in executable.interface.devices
            if device.dlpack_type not in (DLPACK_CPU, DLPACK_OTHER)
        }
        """Those of its devices on which a caller's tensor can lie, by DLPack's type code and index."""

    @property
    def interface(self) -> Interface:
        return self._executable.interface

    @property
    def inputs(self) -> tuple[Port, ...]:
        return ports_of(self.interface.inputs)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return ports_of(self.interface.outputs)

    def run(self, inputs: Any = None, state: State | None = None, *more: object, **named: object) -> dict[str, Any]:
        if more or named:
            raise wrong_call()
        try:
            values = [inputs[name] for name in self.input_names] if type(inputs) is dict else None
        except KeyError:
            values = None
        if values is None or len(values) != len(inputs):
            values = in_run_order(self.input_names, inputs, state)
        outputs = self._executable.run(values, self._state_for(state))
        return dict(zip(self._output_names, outputs))  # noqa: B905  # the keyword is slow

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        state = self._take_state(named) if named or self.carried else None
        outputs = self._executable.run(by_position(self.input_names, inputs, named) if named else inputs, state)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    @property
    def report(self) -> Report:
        if self._report is None:
            raise Error("a shared library has no report; ask ir-compile for one, with --report")
        return self._report

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe()

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self._byte_size

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {port.dtype}[{', '.join(map(str, port.shape))}]" for port in ports)
            for ports in (self.interface.inputs, self.interface.outputs)
        )
        return f"<ir.Model ({inputs}) -> ({outputs})>"


def from_image(image: ModelImage, report: Report) -> FixedModel:
    def recipe() -> tuple[Any, ...]:
        offloaded = freeze(image.offloaded) if image.offloaded else None
        return _unpickled, (image._replace(offloaded=None), offloaded, report)

    offloaded_bytes = weight_bytes(image.offloaded) if image.offloaded else 0
    return FixedModel(image.load(), report, recipe, image.byte_size + offloaded_bytes)


@postponing_forks()
def _unpickled(image: ModelImage, offloaded: Frozen | None, report: Report) -> FixedModel:
    check_jit()
    data = settle(dict(image.data))
    return from_image(image._replace(data=data, offloaded=thaw(offloaded) if offloaded else None), report)


@postponing_forks()
def from_library(content: bytes, label: str) -> FixedModel:
    check_host()
    from ir.runtime.library import load_library

    recipe = from_library, (OutOfBand(content), label)
    return FixedModel(load_library(content, label), None, lambda: recipe, len(content))

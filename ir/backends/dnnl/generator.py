"""Writes a region as a table of layers, which runtime.c turns into primitives at load, and plans its buffers.

oneDNN chooses layouts only at load, for the CPU that it finds. So a result gets room for the largest layout, and a
row-major copy as well only where something needs one.
"""

from __future__ import annotations

import math
import platform
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from ir import api
from ir.backends.dnnl import library
from ir.backends.dnnl.layers import Primitive, layer_of

_CHANNEL_BLOCK = 16
"""The most that a blocked layout rounds channels up to."""


@cache
def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _runtime() -> api.CSource:
    found = library.find()
    return api.CSource(
        _read("runtime.h") + _read("runtime.c"),
        includes=["pthread.h", "stdlib.h", "oneapi/dnnl/dnnl.h"],
        include_dirs=[found.headers],
        libraries=[library.FILE, "libgomp.so.1", "pthread"],
        library_dirs=[found.libraries],
    )


def _room(value: api.Value) -> int:
    batch, channels, *spatial = value.shape
    return 4 * batch * (channels + -channels % _CHANNEL_BLOCK) * math.prod(spatial)


def _braces(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def _c_float(number: float) -> str:
    largest = float(np.finfo(np.float32).max)
    return number.hex() if abs(number) <= largest else "NAN" if math.isnan(number) else f"{'-' * (number < 0)}INFINITY"


class TableWriter:
    def __init__(self, region: api.Region) -> None:
        if not region.machine.triple.startswith(platform.machine()):
            raise api.Error(f"back end 'dnnl' links this machine's oneDNN, which is not for {region.machine.cpu}")
        self._region = region
        self._layers: list[Primitive] = []
        for step in region.steps:
            layer = layer_of(step)
            assert isinstance(layer, Primitive)
            self._layers.append(layer)
        self._times = {layer.result: time for time, layer in enumerate(self._layers)}
        self._slots: dict[str, int] = {}
        """The function's parameters, by name, from 1."""
        inside = set(region.ops)
        self._wanted_dense = {result for result in self._times if not inside.issuperset(result.users)}
        """At first the outputs, and what a reshape renames."""
        self._last_uses = dict(self._times)
        for time, layer in enumerate(self._layers):
            in_any_layout = (layer.source, layer.residual) if layer.chooses_layout else ()
            row_major = (layer.weights, layer.bias, *(() if in_any_layout else (layer.source, layer.residual)))
            self._wanted_dense.update(filter(None, row_major))
            self._last_uses |= dict.fromkeys(filter(None, in_any_layout), time)
        self._native = self._plan_results()

    def _plan_results(self) -> dict[api.Value, api.Buffer]:
        """Where results lie in oneDNN's layouts. A sum accumulates in its residual, if nothing reads that later."""
        chains: dict[api.Value, list[api.Value]] = {}
        for time, layer in enumerate(self._layers):
            if layer.chooses_layout:
                old = layer.residual
                is_spent = old is not None and old is not layer.source and self._last_uses[old] == time
                chains[layer.result] = chains.get(old, []) if old and is_spent else []
                chains[layer.result].append(layer.result)
        places: dict[api.Value, api.Buffer] = {}
        # The largest go first, and the others fill the gaps.
        for first in sorted((value for value in chains if chains[value][0] is value), key=_room, reverse=True):
            live = (self._times[first], self._last_uses[chains[first][-1]])
            places |= dict.fromkeys(chains[first], self._region.scratch(_room(first), live))
        return places

    def _place(self, buffer: api.Buffer) -> str:
        return _braces((self._slots.setdefault(buffer.name, 1 + len(self._slots)), buffer.offset))

    def _operand(self, value: api.Value, shape: Sequence[int], in_any_layout: bool = False) -> str:
        fields = [f".rank = {len(shape)}", f".shape = {_braces(shape)}"]
        if in_any_layout and value in self._native:
            fields.append(f".producer = {1 + self._times[value]}")
        elif value.shaped.count < math.prod(shape) and (number := value.constant) is not None:
            # One number, as the bias of every channel.
            fields.append(f".dense = {self._place(self._region.constant(np.resize(number, shape)))}")
        else:
            fields.append(f".dense = {self._place(self._region.buffer(value))}")
        return _braces(fields + [".is_constant = 1"] * (value.constant is not None))

    def _fields(self, time: int, layer: Primitive) -> dict[str, object]:
        shape, chooses = layer.result.shape, layer.chooses_layout

        def full(sizes: Sequence[int]) -> list[int]:
            return [1] * (len(shape) - len(sizes)) + list(sizes)

        fields: dict[str, object] = {"kind": f"GRAFT_{layer.kind}"}
        fields["source"] = self._operand(layer.source, full(layer.source.shape), chooses)
        if layer.weights:
            fields["weights"] = self._operand(layer.weights, layer.grouped_weights_shape)
        if layer.bias:
            fields["bias"] = self._operand(layer.bias, shape[1:2] if chooses else full(shape[-1:]))
        if layer.residual:
            fields["residual"] = self._operand(layer.residual, shape, chooses)
        result = [f".rank = {len(shape)}", f".shape = {_braces(shape)}"]
        if layer.result in self._wanted_dense or not chooses:
            result.append(f".dense = {self._place(self._region.buffer(layer.result))}")
        fields["result"] = _braces(result)
        if chooses:
            fields["native"] = _braces((self._place(self._native[layer.result]), _room(layer.result)))
        if layer.kind == "CONVOLUTION":
            spare = self._region.scratch(_room(layer.source), (time, time))
            fields["spare"] = _braces((self._place(spare), _room(layer.source)))
        if window := layer.window:
            rank = len(window.sizes)
            fields["window"] = _braces(map(_braces, (window.sizes, window.strides, window.gaps)))
            fields["pads"] = _braces(map(_braces, (window.pads[:rank], window.pads[rank:])))
        if activation := layer.activation:
            fields["activation"] = _braces((f"GRAFT_{activation.name}", *map(_c_float, map(float, activation[1:]))))
        return fields

    def _run(self) -> list[str]:
        """All the layers in one call, unless each is being timed."""
        marks = [self._region.mark(*step.ops) for step in self._region.steps]
        if not any(marks):
            return [f"return graft_dnnl_run(state, slots, 0, {len(marks)});"]
        call = "{} if ((status = graft_dnnl_run(state, slots, {}, {}))) return status;"
        return ["int32_t status;", *(call.format(mark, at, at + 1) for at, mark in enumerate(marks))]

    def source(self) -> api.CSource:
        region = self._region
        table = "".join(
            "    {\n" + "".join(f"        .{key} = {text},\n" for key, text in self._fields(*each).items()) + "    },\n"
            for each in enumerate(self._layers)
        )
        # As data, the statuses leave a model's repeated blocks with equal code, which is compiled once.
        statuses = [
            region.failure(step.ops[0], "oneDNN cannot run it, or has no memory for it") for step in region.steps
        ]
        numbers = region.constant(np.array(statuses, np.int32)).name
        constants = {buffer.name for buffer in region.parameters if buffer.role == "constant"}
        at_load = _braces(["NULL", *(name if name in constants else "NULL" for name in self._slots)])
        function = region.c_function(
            [f"const void *slots[] = {_braces(['NULL', *self._slots])};", *self._run()],
            init=[
                f"return graft_dnnl_load(layers, {len(self._layers)}, {numbers}, (const void *[]){at_load}, "
                f"{region.threads}, state);"
            ],
            deinit=["graft_dnnl_unload(state);"],
        )
        text = f"{_read('runtime.h')}\nstatic const graft_dnnl_layer layers[] = {{\n{table}}};\n\n{function}"
        return api.CSource(text, includes=["math.h"], needs=[_runtime()])

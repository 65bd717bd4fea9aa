"""`--per-layer`: each layer's own error and the error so far, and the first layer at fault."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ir.analysis.report import kinds_of
from ir.core.module import ModuleOp
from ir.core.operation import Value
from ir.core.sizing import names_used_by
from ir.dialects import nn
from ir.driver.options import Options
from ir.support.lazy import Array
from ir.support.location import short_name
from ir.support.progress import doing

from .layers import Layer, LayeredModel
from .limits import LAYER_LIMITS, OUTPUT_LIMITS, compare, error_of, is_float, largest, limit_for, precision_of
from .reference import Reference
from .rounding import BYTE_STEP, Rounder, misrounding, rounds

_GREATEST = float(np.finfo(np.float32).max)
"""Stands for an infinite error, which JSON cannot hold."""
_CANCELLATION = 100
"""A sum is judged on its own size, unless that is this many times less than the sum of its terms' sizes."""


class PerLayerCheck:
    """Runs `partitioned` with every layer's result as an output. `records` are the report's `layers`."""

    def __init__(
        self,
        given: ModuleOp,
        partitioned: ModuleOp,
        options: Options,
        inputs: Mapping[str, Any],
        tolerance: float | None,
    ) -> None:
        self._model, self._inputs, self._tolerance = LayeredModel(partitioned, options), inputs, tolerance
        self._rows: dict[Layer, dict[str, Any]] = {}
        self._values: Mapping[Value, Array] = {}
        if layers := self._model.layers:
            self._values = self._model.compiled([y for layer in layers for y in layer.root.results], inputs)
        self._model.judged(self._values, inputs, self._judge)
        doing("comparing each layer with the model as it was given")
        so_far = Reference(LayeredModel(given, options), inputs, options.entry).errors(self._model, self._values)
        for layer, row in self._rows.items():
            if errors := [so_far[y] for y in layer.root.results if y in so_far]:
                row["error_so_far"] = min(max(errors), _GREATEST)

    @property
    def records(self) -> list[dict[str, Any]]:
        return list(self._rows.values())

    def _judge(self, layer: Layer, operands: Sequence[Array], found: Array, expected: Array) -> None:
        error = error_of(found, expected)
        limit = limit_for(expected, precision_of(*layer.ops), self._tolerance, LAYER_LIMITS)
        if isinstance(layer.root, Rounder):
            fault = misrounding(layer, operands, found, expected, self._tolerance)
            limit = max(BYTE_STEP if is_float(expected) else 1 / largest(expected), 0 if fault else error)
        else:
            if rounds(*layer.ops):
                limit = max(limit, BYTE_STEP if is_float(expected) else 1 / largest(expected))
            if error > limit > 0 and _is_sum(layer):
                terms = largest(layer.root.evaluate(*map(np.abs, operands)))
                limit *= max(1, terms / _CANCELLATION / largest(expected))
            is_close, text = compare(found, expected, limit)
            fault = None if is_close else text
        row: dict[str, Any] = {"name": layer.name, "op": kinds_of(layer.ops)}
        row |= {"backend": layer.backend, "device": layer.device}
        row |= {"region": layer.region} if layer.region else {}
        row |= {"dtype": found.dtype.name, "own_error": min(error, _GREATEST), "limit": limit}
        row |= {"error_so_far": None, "fault": fault}
        # A layer with several results shows its worst.
        self._rows[layer] = max(self._rows.get(layer, row), row, key=lambda row: (bool(row["fault"]), row["own_error"]))

    def own_fault(self) -> str | None:
        """The first layer that is wrong on the inputs that it was given."""
        faults = (f"{_subject(row)}: its result {row['fault']}" for row in self._rows.values() if row["fault"])
        return next((f"The first node at fault is {fault}" for fault in faults), None)

    def cause(self, precision: str) -> str:
        """Why the outputs are wrong, although each layer is right when its result is stored."""
        return self._fault_in_company() or self._drift(precision)

    def _fault_in_company(self) -> str | None:
        """Storing a result undoes fusion and the reuse of memory, so the model is cut short instead, by bisection."""
        layers, faults = self._model.layers, dict[int, str]()
        precision = precision_of(self._model.module)
        is_rounded = rounds(self._model.module)

        def departs(count: int) -> bool:
            doing(f"compiling the first {count} layers together")
            values = self._model.live_after(count)
            for value, found in self._model.compiled(values, self._inputs).items() if values else ():
                limit = limit_for(found, precision, self._tolerance)
                is_close, text = compare(found, self._values[value], max(limit, OUTPUT_LIMITS["int8"] * is_rounded))
                if not is_close:
                    assert value.producer is not None
                    owner = "its result" if value.producer is layers[count - 1].root else f"'{value.producer.label}'"
                    faults[count] = f"{owner} {text}"
            return count in faults

        if not layers or not departs(len(layers)):
            return None
        count = bisect.bisect_left(range(len(layers)), True, lo=1, key=departs)
        row = self._rows[layers[count - 1]]
        row["fault"] = f"is right by itself, but once it is compiled together with the nodes before it, {faults[count]}"
        return f"The first node at fault is {_subject(row)}: it {row['fault']}"

    def _drift(self, precision: str) -> str:
        limit = OUTPUT_LIMITS[precision] if self._tolerance is None else self._tolerance
        beyond = (row for row in self._rows.values() if (row["error_so_far"] or 0) > limit)
        where = next((f" The error so far first exceeds {limit:g} at {_subject(row)}." for row in beyond), "")
        return f"Each layer is within its own limit.{where}"


def _is_sum(layer: Layer) -> bool:
    """Whether it ends in a sum, which can be evaluated without the run's sizes."""
    op = layer.root
    is_static = not names_used_by(op)
    return is_static and (
        isinstance(op, nn.MatMul | nn.Conv) or (isinstance(op, nn.Reduce) and op.kind in ("add", "mean"))
    )


def _subject(row: Mapping[str, Any]) -> str:
    place = f"in region @{row['region']} of back end '{row['backend']}'" if "region" in row else "on the host"
    return f"'{short_name(row['name'])}' ({row['op']}), {place}"

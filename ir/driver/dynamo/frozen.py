"""Compiles a graph with its weights as constants: again for other weights, and without those that keep changing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ir.driver.compiling import compile
from ir.driver.dynamo.caller import Caller
from ir.driver.dynamo.settings import Settings
from ir.driver.dynamo.weights import Watch
from ir.driver.model import Model
from ir.driver.module import load
from ir.driver.pytorch import ExportedModel
from ir.importers.pytorch import Translation
from ir.importers.pytorch.names import joined
from ir.support.errors import Error, UnsupportedError
from ir.support.forking import process_lock

MAX_CHANGES = 3
"""A weight that has changed so often becomes an input."""
LONG_LIFE = 100
"""A change doesn't count after so many calls, as from one epoch's validation to the next."""
MAX_INSTANCES = 64
"""Modules of one class share a graph. With more of them, all weights become inputs."""


class _Instance:
    def __init__(self, weights: Sequence[Any], model: Model, inputs: Sequence[int]) -> None:
        self.calls = 0
        self.compiled: tuple[Model, Sequence[int]] | None = model, inputs
        self.watch = Watch(weights, self._release)

    def _release(self, _: object) -> None:
        self.compiled = None


class FrozenModels:
    def __init__(self, translation: Translation, weights: Sequence[int], settings: Settings) -> None:
        """`weights` are positions among the graph's inputs."""
        self._translation, self._settings = translation, settings
        self._state: tuple[Sequence[int], dict[tuple[int, ...], _Instance]] = weights, {}
        """The weights that are constants, and the instances by their addresses. Other threads see both or neither."""
        self._changes: Counter[int] = Counter()
        self._compiling = process_lock()

    def for_inputs(self, inputs: Sequence[Any]) -> tuple[Model, Sequence[int]]:
        """A model that has these inputs' weights, and the positions of the inputs that it takes."""
        while True:
            if compiled := self._find(inputs):
                return compiled
            with self._compiling():
                if not self._find(inputs):
                    self._forget_stale(inputs)
                    self._add(inputs)

    def _find(self, inputs: Sequence[Any]) -> tuple[Model, Sequence[int]] | None:
        positions, instances = self._state
        weights = [inputs[at] for at in positions]
        instance = instances.get(_addresses(weights))
        if instance is None or instance.compiled is None or instance.watch.changed(weights):
            return None
        instance.calls += 1
        return instance.compiled

    def _forget_stale(self, inputs: Sequence[Any]) -> None:
        positions, instances = self._state
        weights = [inputs[at] for at in positions]
        current = _addresses(weights)
        for addresses, instance in list(instances.items()):
            if stale := instance.watch.freed() or (addresses == current and instance.watch.changed(weights)):
                del instances[addresses]
                self._changes.update(positions[at] for at in stale if instance.calls < LONG_LIFE)
        steady = [at for at in positions if self._changes[at] < MAX_CHANGES and len(instances) < MAX_INSTANCES]
        if len(steady) < len(positions):
            self._state = steady, {}
            Caller().warn_once(
                "weights", "some weights keep changing, so Graft reads them at each call, which is slower"
            )

    def _add(self, inputs: Sequence[Any]) -> None:
        (positions, instances), translation, caller = self._state, self._translation, Caller()
        constants = {name: inputs[at] for name, at in translation.inputs.items() if at in positions}
        source = ExportedModel(translation.file(constants, caller.layer), typical=translation.sizes.typical)
        nodes = {joined(caller.layer, node.name) for node in translation.model.graph.node}
        target = self._settings.target_for(nodes, caller.layers)
        try:
            model = compile(source, target, self._settings.threads)
        except Error as failure:
            if target is None or not _can_import(source, target):  # Then it is the graph's fault, and not the user's.
                raise UnsupportedError(str(failure)) from None
            raise
        weights = [inputs[at] for at in positions]
        instance = _Instance(weights, model, [at for at in translation.inputs.values() if at not in positions])
        instances[_addresses(weights)] = instance  # Only now, since watching may move them.


def _can_import(source: ExportedModel, target: str) -> bool:
    try:
        load(source, target=target)
    except Error:
        return False
    return True


def _addresses(weights: Sequence[Any]) -> tuple[int, ...]:
    return tuple([weight.const_data_ptr() for weight in weights])

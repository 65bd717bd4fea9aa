"""Compiles a module for several targets, checks their answers against the host's, and times them in turns."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ir.core.module import ModuleOp
from ir.driver.compiling import compile_fixed
from ir.driver.options import Options
from ir.driver.source import ModuleSource
from ir.support.lazy import Array
from ir.target.target import Target

from ..limits import compare, limit_for
from .isolation import Failed, Isolated

_LEAST_PATIENCE, _PATIENCE = 60, 20
"""How long a trial may take to answer: in seconds, and as a multiple of the time that the host's took to start."""
_OUT_OF_THE_RACE = 2
"""A trial that is this many times slower than the best gets no further turns."""
_SETTLING_SECONDS = 0.005
"""Between turns, for spinning threads to fall idle."""


class _Runner:
    def __init__(self, module: ModuleOp, options: Options, inputs: Sequence[Array], target: Target) -> None:
        self._model = compile_fixed(ModuleSource(module), {}, replace(options, target=target.to_json()))
        self._inputs = {port.name: array for port, array in zip(self._model.interface.inputs, inputs, strict=True)}

    def outputs(self) -> dict[str, Any]:
        if self._model.carried:
            self._model.state.reset()
        return self._model.run(self._inputs)

    def times(self, seconds: float) -> list[float]:
        """Of runs for about that long. The first only warms the caches, unless it takes all the time."""
        marks = [time.perf_counter()]
        while len(marks) < 2 or marks[-1] - marks[0] < seconds:
            self.outputs()
            marks.append(time.perf_counter())
        spans = [end - start for start, end in pairwise(marks)]
        return spans[1:] or spans


class Trial:
    """One target's code for a module. Only the host's runs in this process."""

    def __init__(self, target: Target, runner: _Runner | Isolated[_Runner], precision: str) -> None:
        self.target, self.precision, self._runner = target, precision, runner
        self.samples: list[float] = []
        self.failure: str | None = None

    @property
    def seconds(self) -> float:
        """The lower quartile, since whatever else the machine does can only add time."""
        return float(np.percentile(self.samples, 25)) if self.samples and not self.failure else np.inf

    def call(self, method: Any, *arguments: Any) -> Any:
        runner = self._runner
        return runner.call(method, *arguments) if isinstance(runner, Isolated) else method(runner, *arguments)

    def close(self) -> None:
        if isinstance(self._runner, Isolated):
            self._runner.close()


class Race:
    """The trials of one module on one set of inputs. Use it in a `with`, which ends their processes."""

    def __init__(
        self, module: ModuleOp, inputs: Sequence[Array], options: Options, host: Target, tolerance: float | None
    ) -> None:
        self._tolerance = tolerance
        self._make = partial(_Runner, module, options, inputs)
        start = time.perf_counter()
        self.host = Trial(host, self._make(host), "float64")
        self._expected: Mapping[str, Array] = self.host.call(_Runner.outputs)
        self.patience = max(_LEAST_PATIENCE, _PATIENCE * (time.perf_counter() - start))
        self._trials = {host.to_json(): self.host}

    def __enter__(self) -> Race:
        return self

    def __exit__(self, *unused: object) -> None:
        for trial in self._trials.values():
            trial.close()

    def enter(self, target: Target, precision: str) -> Trial:
        """`precision` is the coarsest that the target computes in, which sets how far its answer may be off."""
        if (key := target.to_json()) not in self._trials:
            self._trials[key] = Trial(target, Isolated(partial(self._make, target), self.patience), precision)
            self._turn(self._trials[key], None)
        return self._trials[key]

    def run(self, trials: Sequence[Trial], turns: int, seconds: float) -> None:
        """Time `trials` afresh, in turns of `seconds`. Afterwards each must still give the right answer."""
        racing = trials = list(dict.fromkeys(trials))
        for trial in trials:
            trial.samples = []
        for turn in range(turns):
            for trial in racing:
                time.sleep(_SETTLING_SECONDS)
                self._turn(trial, seconds)
            best = min(trial.seconds for trial in trials)
            racing = [trial for trial in racing if not turn or trial.seconds <= _OUT_OF_THE_RACE * best]
        for trial in trials:
            if trial is not self.host:
                self._turn(trial, None)

    def _turn(self, trial: Trial, seconds: float | None) -> None:
        """Without `seconds`, it checks the answer."""
        if trial.failure:
            return
        try:
            if seconds is None:
                self._check(trial.call(_Runner.outputs), trial.precision)
            else:
                trial.samples += trial.call(_Runner.times, seconds)
        except Failed as failure:
            trial.failure = str(failure)
            trial.close()

    def _check(self, outputs: Mapping[str, Array], precision: str) -> None:
        for name, expected in self._expected.items():
            is_close, text = compare(outputs[name], expected, limit_for(expected, precision, self._tolerance))
            if not is_close:
                raise Failed(f"its answer is wrong: '{name}' {text}")

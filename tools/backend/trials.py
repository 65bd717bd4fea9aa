"""Runs one graph on a back end, in a process of its own: the code under test may crash or hang."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple, TypeVar

import ir
from ir import text
from ir.core.module import ModuleOp
from ir.core.operation import Value
from ir.dialects import dev
from ir.passes.compile_regions import CompileRegions
from ir.passes.partition import Partition
from ir.passes.place_devices import PlaceDevices
from ir.rewrite import manager
from ir.runtime.regions import RegionRunner
from ir.runtime.tracing import tracing
from ir.support.errors import Error
from ir.support.lazy import Array
from ir.support.plugins import load_plugin

from .cases import Expected
from .hooks import hook_fault

T = TypeVar("T")


class Run(NamedTuple):
    sizes: dict[str, int]
    inputs: Sequence[Array]
    outputs: Sequence[Expected]
    values: dict[tuple[str, int], Expected]
    """Every op's results, by its node's name and their place; the inputs have no name."""


class Trial(NamedTuple):
    """A module, which is compiled once for all its runs."""

    text: str
    runs: Sequence[Run]


def _known(run: Run, value: Value) -> Expected:
    """What the interpreter has for a value of the partitioned module."""
    producer = value.producer
    if isinstance(producer, dev.Call):
        return _known(run, producer.region.block.terminator.operands[value.index])
    return run.values[producer.label if producer else "", value.index]


def _region_fault(module: ModuleOp, trial: Trial) -> str | None:
    """Each region by itself, between guard bytes."""
    calls = module.find_all(dev.Call)
    jobs = [(run, call, [_known(run, value).array for value in call.inputs]) for run in trial.runs for call in calls]
    manager.run(module, [PlaceDevices(), CompileRegions()])
    runner = RegionRunner(module)
    for run, call, arrays in jobs:
        results = runner.run(call.region, arrays, run.sizes)
        for value, found in zip(call.region.block.terminator.operands, results, strict=True):
            if difference := _known(run, value).difference(found):
                return f"the result of '{value.producer.label if value.producer else ''}' {difference}"
    return None


def _model_fault(module: ModuleOp, trial: Trial) -> str | None:
    """The whole model, twice over, with a second one alive beside it."""
    with tracing() as events:
        model = ir.compile(module, threads=1)
    twin = ir.compile(module, threads=1)
    first = trial.runs[0]
    for when, run in (*(("", run) for run in trial.runs), ("in a second model, ", first), ("on a second run, ", first)):
        inputs = {f"arg{position}": array.copy() for position, array in enumerate(run.inputs)}
        outputs = (twin if "model" in when else model).run(inputs)
        if "model" in when:
            del twin
            gc.collect(1)
        for (name, found), expected in zip(outputs.items(), run.outputs, strict=True):
            if difference := expected.difference(found):
                return f"{when}output '{name}' {difference}"
    del model
    gc.collect()
    return next(filter(None, (hook_fault(device, events) for device in dev.declared_devices(module).values())), None)


def graph_fault(trial: Trial) -> str | None:
    module = text.parse(trial.text)
    manager.run(module, [Partition()])
    return _region_fault(module, trial) or _model_fault(module, trial)


def _serve(connection: Connection, plugins: Sequence[str], cache: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["IR_CACHE_DIR"] = cache
    for plugin in plugins:
        load_plugin(plugin)
    gc.freeze()
    connection.send(None)
    while True:
        try:
            find_fault, subject = connection.recv()
        except EOFError:
            return
        try:
            fault = find_fault(subject)
        except Error as failure:
            fault = str(failure)
        connection.send(fault)


class Worker:
    """Starts afresh after a crash or a hang."""

    def __init__(self, plugins: Sequence[str], timeout: float) -> None:
        self._plugins, self._timeout = plugins, timeout
        self._cache = tempfile.TemporaryDirectory(prefix="graft-check-")
        self._running: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def fault_of(self, find_fault: Callable[[T], str | None], subject: T) -> str | None:
        process, connection = self._running or self._start()
        try:
            connection.send((find_fault, subject))
            if connection.poll(self._timeout):
                fault: str | None = connection.recv()
                return fault
            fault = f"it did not finish in {self._timeout} s"
        except (EOFError, OSError):
            process.join()
            code = process.exitcode or 0
            fault = f"it crashed with {signal.Signals(-code).name}" if code < 0 else f"it exited with status {code}"
        self._stop()
        return fault

    def _start(self) -> tuple[multiprocessing.process.BaseProcess, Connection]:
        # A driver that this process has loaded would not survive a fork.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._plugins, self._cache.name), daemon=True)
        process.start()
        theirs.close()
        self._running = process, ours
        try:
            ours.recv()
        except EOFError:
            raise Error("the process that runs the graphs could not start") from None
        return self._running

    def _stop(self) -> None:
        if self._running:
            process, connection = self._running
            process.kill()
            process.join()
            connection.close()
        self._running = None

    def close(self) -> None:
        self._stop()
        self._cache.cleanup()

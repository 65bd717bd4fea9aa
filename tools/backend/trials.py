"""Runs one graph on a back end, in a process of its own: the code under test may crash or hang."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

import ir
from ir import text
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.dialects import dev, func
from ir.driver.interpreting import run_entry
from ir.interp import Interpreter
from ir.passes.compile_regions import CompileRegions
from ir.passes.partition import Partition
from ir.passes.place_devices import PlaceDevices
from ir.rewrite import manager
from ir.runtime.boards import BOARDS
from ir.runtime.regions import RegionRunner
from ir.runtime.tracing import tracing
from ir.support.errors import Error
from ir.support.lazy import Array
from ir.support.plugins import load_plugin
from ir.target.compiled import compiled_of
from ir.target.host import host_of

from .emulation import run_on_board
from .expectations import Expected, expectations
from .hooks import hook_fault

T = TypeVar("T")


class Run(NamedTuple):
    sizes: dict[str, int]
    inputs: Sequence[Array]

    @property
    def named_inputs(self) -> dict[str, Array]:
        return {f"arg{position}": array.copy() for position, array in enumerate(self.inputs)}


class Trial(NamedTuple):
    """A module, which is compiled once for all its runs."""

    text: str
    runs: Sequence[Run]
    tolerance: float
    precision: str | None
    """The float type that the back end converts ops to, by NumPy's name."""
    timeout: float


class _RegionChecker(Interpreter):
    """Also runs each region by itself, between guard bytes. Its ops are as the back end saw them, after `prepare`."""

    def __init__(self, module: ModuleOp, tolerance: float) -> None:
        super().__init__(module)
        self._runner, self._tolerance = RegionRunner(module), tolerance

    def call(self, function: Op, arguments: Sequence[Any]) -> Sequence[Any]:
        if not (isinstance(function, func.Func) and compiled_of(function)):
            return super().call(function, arguments)

        def run(interpreter: Interpreter) -> Sequence[Any]:
            interpreter.sizes = self.sizes
            return interpreter.call(function, arguments)

        results, expected = (
            self._runner.run(function, arguments, self.sizes),
            expectations(self.module, run, self._tolerance),
        )
        for value, found, wanted in zip(function.block.terminator.operands, results, expected, strict=True):
            if difference := wanted.difference(found):
                raise Error(f"the result of '{value.producer.label if value.producer else ''}' {difference}")
        return [each.array for each in expected]


def _output_fault(outputs: Iterable[Array], expected: Sequence[Expected]) -> str | None:
    differences = (wanted.difference(found) for found, wanted in zip(outputs, expected, strict=True))
    return next((f"output 'out{at}' {text}" for at, text in enumerate(differences) if text), None)


def _model_fault(module: ModuleOp, runs: Sequence[tuple[Run, Sequence[Expected]]]) -> str | None:
    """The whole model, twice over, with a second one alive beside it."""
    with tracing() as events:
        model = ir.compile(module, threads=1)
    twin = ir.compile(module, threads=1)
    again = (("in a second model, ", runs[0]), ("on a second run, ", runs[0]))
    for when, (run, expected) in (*(("", each) for each in runs), *again):
        outputs = (twin if "model" in when else model).run(run.named_inputs)
        if "model" in when:
            del twin
            gc.collect(1)
        if fault := _output_fault(outputs.values(), expected):
            return when + fault
    del model
    gc.collect()
    return next(filter(None, (hook_fault(device, events) for device in dev.declared_devices(module).values())), None)


def graph_fault(trial: Trial) -> str | None:
    module = text.parse(trial.text)

    def outputs_of(run: Run) -> list[Expected]:
        def interpret(interpreter: Interpreter) -> list[Array]:
            return list(run_entry(interpreter, run.named_inputs).values())

        return expectations(module, interpret, trial.tolerance, trial.precision)

    runs = [(run, outputs_of(run)) for run in trial.runs]
    if host_of(module).cpu in BOARDS:
        ((run, expected),) = runs
        return _output_fault(run_on_board(module, run.inputs, trial.timeout), expected)
    manager.run(module, [Partition(), PlaceDevices(), CompileRegions()])
    checker = _RegionChecker(module, trial.tolerance)
    for run in trial.runs:
        run_entry(checker, run.named_inputs)
    return _model_fault(module, runs)


def _serve(connection: Connection, plugins: Sequence[str], cache: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    text.parse("")  # The parser's tables come from the user's cache, which the graphs are then kept out of.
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

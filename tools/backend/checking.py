"""`ir-backend check`."""

from __future__ import annotations

import argparse
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ir import text
from ir.core import metadata
from ir.core.dtypes import to_dtype
from ir.core.operation import Op
from ir.core.types import HOST, FloatType
from ir.dialects import dev, nn
from ir.passes.partition import Partition
from ir.runtime.boards import BOARDS
from ir.support.errors import Error, counted
from ir.support.files import write_atomically
from ir.support.progress import doing, showing_progress
from ir.target.backend import missing_for
from ir.target.contract import requests_of
from ir.target.host import host_of
from ir.target.instances import Engine
from ir.target.parsing import parse_target
from ir.target.target import Rules, Target

from ..model_flags import shapes_of
from ..run.arrays import write_arrays
from ..run.limits import LAYER_LIMITS
from .cases import Case
from .emulation import check_emulator
from .graphs import Graphs
from .memory import memory_fault
from .models import model_cases
from .offers import offer
from .shrinking import shrink
from .sizes import opened
from .trials import Run, Trial, Worker, graph_fault

_LEAST_GRAPHS, _MOST_GRAPHS = 100, 300
"""Without `--graphs`, it goes on from the first to the second while the search finds something new."""


class _Checker:
    def __init__(self, target: Target, worker: Worker, options: argparse.Namespace) -> None:
        self.engine = Engine.of(target.entries[0])
        self._target, self._worker, self._timeout = target, worker, options.timeout
        halves = (each for each in requests_of(self.engine.backend).precisions if isinstance(each, FloatType))
        self._precision = next((np.dtype(to_dtype(each)).name for each in halves), None)
        self.tolerance = LAYER_LIMITS[self._precision or "float32"] if options.tolerance is None else options.tolerance
        self.is_emulated = target.host.cpu in BOARDS
        self.failed: dict[Case, Trial] = {}
        self.sized_runs = 0

    def _claimed(self, case: Case) -> set[Op]:
        return {op for claim in offer(self.engine, case.module, case.ops).claims for op in claim.ops}

    def text_of(self, case: Case) -> str | None:
        """The module says that it is canonical and pins what is claimed, so that the graph reaches the back end.

        None if even so it doesn't.
        """
        metadata.write(case.module, metadata.STAGE, "canonicalize")
        claimed = self._claimed(case)
        labels = [op.label for op in case.ops if op in claimed]
        # The back end may hand some back when it sees the whole region, or take only the products in an op.
        for selectors in (labels, [nn.MatMul.name], []):
            rules = Rules(dict.fromkeys(selectors, self.engine.entry.kind))
            metadata.write(case.module, metadata.TARGET, replace(self._target, rules=rules).to_json())
            with suppress(Error):
                Partition().run(partitioned := case.module.clone())
                return text.to_text(case.module) if partitioned.find_all(dev.Call) else None
        return text.to_text(case.module)

    def fault_of(self, case: Case) -> str | None:
        source = self.text_of(case)
        fault = source and self._try(case, self._trial(source, [Run({}, case.inputs)]))
        is_sized = source and self.engine.backend.takes_runtime_sizes and not self.is_emulated
        return fault or (self._sized_fault(case) if is_sized else None)

    def _trial(self, source: str, runs: Sequence[Run]) -> Trial:
        return Trial(source, runs, self.tolerance, self._precision, self._timeout)

    def _sized_fault(self, case: Case) -> str | None:
        found = opened(case, lambda graph: len(self._claimed(graph)))
        runs = [Run(sizes, instance.inputs) for sizes, instance in found.instances()] if found else []
        if not found or not runs or not (source := self.text_of(found.graph)):
            return None
        self.sized_runs += len(runs)
        trial = self._trial(source, runs)
        if (fault := self._try(case, trial)) is None:
            return None
        for run in runs:
            if alone := self._try(case, trial._replace(runs=[run])):
                return f"with {', '.join(f'{name} = {size}' for name, size in run.sizes.items())}, {alone}"
        return f"when its sizes change from run to run, {fault}"

    def _try(self, case: Case, trial: Trial) -> str | None:
        if fault := self._worker.fault_of(graph_fault, trial):
            self.failed[case] = trial
        return fault


def _target_of(options: argparse.Namespace) -> Target:
    """Also refuses bad options, before any work."""
    target = parse_target(options.name)
    if target.has_onnxruntime:
        raise Error("'onnxruntime' takes none of Graft's own ops, so there is nothing to check it on")
    if len(target.entries) != 1:
        raise Error(f"'{options.name}' must name one back end to check; see ir-backend list")
    if not 0 <= (options.tolerance or 0) < 1:
        raise Error(f"--tolerance must be at least 0 and less than 1, not {options.tolerance}")
    if options.output and (options.output.suffix != ".mlir" or not options.output.parent.is_dir()):
        raise Error(f"-o needs a file that ends in .mlir, in a folder that exists, not '{options.output}'")
    if options.shape and not options.model:
        raise Error("--shape fixes the inputs of a --model, and there is none")
    if options.host or target.host.machine.is_microcontroller:
        check_emulator(host := options.host or target.host.cpu)
        target = replace(target, host=replace(target.host, cpu=host))
    name = target.entries[0].kind
    if reason := missing_for(target.entries[0].backend()):
        raise Error(f"back end '{name}' can't run here: {reason}")
    if not Engine.of(target.entries[0]).backend.patterns:
        raise Error(f"back end '{name}' claims nothing: give it `patterns`")
    return target


def _cases(options: argparse.Namespace, engine: Engine, graphs: Graphs) -> Iterator[Case]:
    """The models' layers, and then the graphs of the search."""
    yield from [case for path in options.model for case in model_cases(path, shapes_of(options), engine, options.seed)]
    for number, case in enumerate(graphs, 1):
        yield case
        if number == (options.graphs or _MOST_GRAPHS):
            return
        if not options.graphs and number >= _LEAST_GRAPHS and graphs.is_exhausted:
            return


def check(options: argparse.Namespace) -> int:
    target = _target_of(options)
    name, plugins = target.entries[0].kind, [os.path.abspath(plugin) for plugin in options.plugin]
    # QEMU is stopped by the worker that started it, which must outlast it.
    patience = options.timeout * (2 if target.host.cpu in BOARDS else 1)
    with closing(Worker(plugins, patience)) as worker, showing_progress():
        checker, passed, failure = _Checker(target, worker, options), 0, None
        has_memory = checker.engine.memory != HOST and not checker.is_emulated
        if has_memory and (fault := worker.fault_of(memory_fault, target.to_json())):
            print(f"{name}: FAILED at the memory hooks of {checker.engine.instance}: {fault}")
            return 1
        graphs = Graphs(checker.engine, options.seed, options.graphs or _MOST_GRAPHS)
        for case in _cases(options, checker.engine, graphs):
            doing(f"graph {passed + 1}")
            if fault := checker.fault_of(case):
                doing("shrinking a failure")
                failure = (case, fault) if "did not finish" in fault else shrink(case, fault, checker.fault_of)
                break
            if checker.text_of(case):
                graphs.record(case)
                passed += 1
    if failure:
        case, fault = failure
        _report_failure(options, name, f"graph {passed + 1}: {fault}", case, checker.failed[case], checker.is_emulated)
        return 1
    print(*(line for search in graphs.searches for line in search.coverage.lines(search.pattern.name)), sep="\n")
    if not passed:
        raise Error(f"back end '{name}' accepted none of the graphs that were made from its patterns")
    if checker.engine.backend.takes_runtime_sizes:
        print(f"With named dimensions: {counted(checker.sized_runs, 'run') if checker.sized_runs else 'NOT TESTED'}")
    where = f" on {target.host.cpu}, under QEMU" * checker.is_emulated
    print(f"{name}: passed {counted(passed, 'graph')} (seed {options.seed}){where}")
    return 0


def _report_failure(
    options: argparse.Namespace, name: str, fault: str, case: Case, trial: Trial, is_emulated: bool
) -> None:
    path: Path = options.output or Path(f"{name}-failure.mlir")
    inputs = path.with_suffix(".npz")
    flags = [flag for plugin in options.plugin for flag in ("--plugin", plugin)]
    # Without these, `ir-run` would compile for just the inputs' shapes.
    flags += [f"--dim={name}=0.." for name in trial.runs[0].sizes]
    command = shlex.join(["ir-run", str(path), "--inputs", str(inputs), *flags, "--check"])
    if is_emulated:
        again = ["--host", host_of(case.module).cpu, "--model", str(path), "--graphs", "1"]
        command = shlex.join(["ir-backend", "check", options.name, *flags, *again])
    comments = "".join(f"// {line}\n" for line in (*fault.splitlines(), command))
    print(f"{name}: FAILED at {fault}")
    write_arrays(str(inputs), trial.runs[0].named_inputs)
    write_atomically(path, comments + trial.text)
    for op in case.ops:
        print(f"  {op.label}: {op.name}({', '.join(str(value.type) for value in op.operands)})")
    print(f"Wrote the smallest graph that fails to {path}. To see it again:\n  {command}")

"""`ir-backend check`."""

from __future__ import annotations

import argparse
import itertools
import os
import shlex
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ir import text
from ir.analysis.report_text import table
from ir.core import metadata
from ir.core.types import HOST
from ir.passes.partition import Partition
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import Error, counted
from ir.support.files import write_atomically
from ir.support.progress import doing, showing_progress
from ir.target.backend import missing_for
from ir.target.claims import Claims
from ir.target.instances import Engine
from ir.target.parsing import parse_target
from ir.target.patterns import Match
from ir.target.target import Rules, Target

from ..run.arrays import write_arrays
from .cases import Case
from .graphs import Graphs
from .memory import memory_fault
from .shrinking import shrink
from .sizes import opened
from .trials import Run, Trial, Worker, graph_fault


class _Checker:
    def __init__(self, target: Target, worker: Worker, tolerance: float) -> None:
        self.engine = Engine.of(target.entries[0])
        self._target, self._worker, self._tolerance = target, worker, tolerance
        self.failed: dict[Case, Trial] = {}
        self.sized_runs = 0

    def matches(self, case: Case) -> list[Match]:
        return Claims(self.engine.backend, self.engine.device).cover(case.ops)

    def text_of(self, case: Case) -> str:
        """The module says that it is canonical and pins what is claimed, so that the graph reaches the back end."""
        metadata.write(case.module, metadata.STAGE, "canonicalize")
        pins = {op.label: self.engine.entry.kind for match in self.matches(case) for op in match.ops}
        metadata.write(case.module, metadata.TARGET, replace(self._target, rules=Rules(pins)).to_json())
        try:
            Partition().run(case.module.clone())
        except DiagnosticError:
            # The back end hands some back when it sees the whole region.
            metadata.write(case.module, metadata.TARGET, replace(self._target, rules=Rules()).to_json())
        return text.to_text(case.module)

    def fault_of(self, case: Case) -> str | None:
        fault = self._try(case, Trial(self.text_of(case), [self._run_of(case, {})]))
        return fault or (self._sized_fault(case) if self.engine.backend.takes_runtime_sizes else None)

    def _sized_fault(self, case: Case) -> str | None:
        found = opened(case, lambda graph: sum(len(match.ops) for match in self.matches(graph)))
        runs = [self._run_of(instance, sizes) for sizes, instance in found.instances()] if found else []
        if not found or not runs:
            return None
        self.sized_runs += len(runs)
        trial = Trial(self.text_of(found.graph), runs)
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

    def _run_of(self, case: Case, sizes: dict[str, int]) -> Run:
        expected = case.expectations(self._tolerance)
        values = (*case.function.block.arguments, *(value for op in case.ops for value in op.results))
        named = {(value.producer.label if value.producer else "", value.index): expected[value] for value in values}
        outputs = [expected[value] for value in case.end.operands]
        return Run(sizes, case.inputs, outputs, named)


def check(options: argparse.Namespace) -> int:
    target = parse_target(options.name)
    if len(target.entries) != 1:
        raise Error(f"'{options.name}' must name one back end to check; see ir-backend list")
    if not 0 <= options.tolerance < 1:
        raise Error(f"--tolerance must be at least 0 and less than 1, not {options.tolerance}")
    if options.output and (options.output.suffix != ".mlir" or not options.output.parent.is_dir()):
        raise Error(f"-o needs a file that ends in .mlir, in a folder that exists, not '{options.output}'")
    name = target.entries[0].kind
    if reason := missing_for(target.entries[0].backend()):
        raise Error(f"back end '{name}' can't run here: {reason}")
    if not Engine.of(target.entries[0]).backend.patterns:
        raise Error(f"back end '{name}' claims nothing: give it `patterns`")
    plugins, fault = [os.path.abspath(plugin) for plugin in options.plugin], None
    with closing(Worker(plugins, options.timeout)) as worker, showing_progress():
        checker = _Checker(target, worker, options.tolerance)
        if checker.engine.memory != HOST and (fault := worker.fault_of(memory_fault, target.to_json())):
            print(f"{name}: FAILED at the memory hooks of {checker.engine.instance}: {fault}")
            return 1
        graphs, matched, number = Graphs(checker.engine, options.seed), Counter[str](), 0
        for number, case in enumerate(itertools.islice(graphs, options.graphs), 1):
            doing(f"graph {number} of {options.graphs}")
            matched.update({match.name for match in checker.matches(case)})
            if fault := checker.fault_of(case):
                doing("shrinking a failure")
                if "did not finish" not in fault:
                    case, fault = shrink(case, fault, checker.fault_of)
                break
    if fault:
        _report_failure(options, name, f"graph {number}: {fault}", case, checker.failed[case])
        return 1
    rows = []
    for pattern, refusals in graphs.refusals.items():
        why = refusals.most_common(1)[0][0] if refusals else "try more --graphs"
        rows.append((pattern, f"in {counted(matched[pattern], 'graph')}" if matched[pattern] else f"NOT TESTED: {why}"))
    print(*table(rows), sep="\n")
    if not number:
        raise Error(f"back end '{name}' accepted none of the graphs that were made from its patterns")
    if checker.engine.backend.takes_runtime_sizes:
        print(f"With named dimensions: {counted(checker.sized_runs, 'run') if checker.sized_runs else 'NOT TESTED'}")
    print(f"{name}: passed {counted(number, 'graph')} (seed {options.seed})")
    return 0


def _report_failure(options: argparse.Namespace, name: str, fault: str, case: Case, trial: Trial) -> None:
    path: Path = options.output or Path(f"{name}-failure.mlir")
    inputs = path.with_suffix(".npz")
    flags = [flag for plugin in options.plugin for flag in ("--plugin", plugin)]
    # Without these, `ir-run` would compile for just the inputs' shapes.
    flags += [f"--dim={name}=0.." for name in trial.runs[0].sizes]
    command = shlex.join(["ir-run", str(path), "--inputs", str(inputs), *flags, "--check"])
    comments = "".join(f"// {line}\n" for line in (*fault.splitlines(), command))
    print(f"{name}: FAILED at {fault}")
    write_arrays(str(inputs), {f"arg{position}": array for position, array in enumerate(trial.runs[0].inputs)})
    write_atomically(path, comments + trial.text)
    for op in case.ops:
        print(f"  {op.label}: {op.name}({', '.join(str(value.type) for value in op.operands)})")
    print(f"Wrote the smallest graph that fails to {path}. To see it again:\n  {command}")

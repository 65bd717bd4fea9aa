"""Imports and compiles random graphs with open dimensions once, and compares them with ONNX Runtime at several sizes.

`python -m tests.support.random_open_graphs FIRST LAST [STAGE...]` checks those seeds. A stage is a pass, or "jit".
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import ir
from ir.driver.lowering import lower
from ir.driver.options import Options
from ir.importers.onnx import import_model
from ir.support import diagnostics

from . import isolation
from .guards import guarded
from .onnx_graphs import run_peer
from .open_graphs import random_open_graph
from .open_node_tests import is_assumption

STAGES = ("canonicalize", "fuse", "jit")


def _peer_outputs(model, all_feeds):
    """None where ONNX Runtime fails. It refuses many empty tensors, and some crash it."""
    return [outputs for _, outputs, _ in isolation.outcomes(lambda feeds: run_peer(model, feeds), all_feeds)]


def _when_fixed(model, feeds):
    try:
        return list(ir.interpret(import_model(model, {name: x.shape for name, x in feeds.items()}), feeds).values())
    except ir.Error:
        return None


def _compare(who, run, model, feeds, expected):
    """Whether there were results to compare."""
    try:
        found = list(run(feeds).values())
    except ir.Error as failure:
        assert expected is None or is_assumption(failure) or not _when_fixed(model, feeds), f"{who}: {failure}"
        return False
    expected = expected or _when_fixed(model, feeds)
    if expected is None:
        return False
    for got, wanted in zip(found, expected, strict=True):
        assert got.shape == wanted.shape, f"{who}: shape {got.shape}, not {wanted.shape}"
        # ONNX Runtime gives 0 for the mean of nothing, where Graft gives NaN.
        if all(x.size for x in feeds.values()) or not np.isnan(got).any():
            scale = abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(got, wanted, 0, 2e-4 * scale, err_msg=who)
    return True


def check(seed, stages=STAGES):
    """Two seeds in five have bounds. Gives the number of sizes at which the imported module's results were compared."""
    g, model, trials = random_open_graph(seed)
    all_feeds = [g.feeds_for(**sizes) for sizes in trials]
    cases = list(zip(trials, all_feeds, _peer_outputs(model, all_feeds), strict=True))
    names = [size for edge in g.inputs for size in edge.shape if isinstance(size, str)] * (seed % 5 < 2)
    dims = {name: (min(sizes[name] for sizes in trials), max(sizes[name] for sizes in trials)) for name in names}
    try:
        module = import_model(model, dims=dims)
    except ir.Error:
        assert not any(expected for sizes, _, expected in cases if min(sizes.values()) > 1)
        return 0

    def compare_all(who, run):
        return [_compare(f"{who} at {sizes}", run, model, feeds, expected) for sizes, feeds, expected in cases]

    compared = compare_all("import", lambda feeds: ir.interpret(module, feeds))
    for stage in (each for each in stages if each != "jit"):
        stored = ir.parse(str(ir.Module(lower(module, Options(), until=stage))))
        compare_all(stage, lambda feeds, stored=stored: ir.interpret(stored, feeds))
    if "jit" in stages:
        _check_compiled(seed, model, dims, cases, compared)
    return sum(compared)


def _check_compiled(seed, model, dims, cases, compared):
    remarks = []
    with tempfile.TemporaryDirectory() as folder, guarded() as guards, diagnostics.handling(remarks.append):
        onnx.save(model, path := Path(folder, "model.onnx"))
        compiled = ir.compile(path, threads=1 + seed // 2 % 3, dims=dims or None)
        # The smallest first, so that each pool is as tight as it can be. Those that may compile again come last.
        order = sorted(zip(compared, cases, strict=True), key=lambda each: (not each[0], each[1][1]["x0"].size))
        for is_general, (sizes, feeds, expected) in order:
            inputs = {name: guards.copy(array) for name, array in feeds.items()}
            _compare(f"JIT at {sizes}", compiled.run, model, inputs, expected)
            again = [each.message for each in remarks if "compil" in each.message]
            assert not (is_general and again), again[0]


def main(first, last, *stages):
    os.environ["IR_CACHE_BYTES"] = "0"
    failures, total, seeds = 0, 0, range(int(first), int(last) + 1)
    for seed, compared, failure in isolation.outcomes(lambda seed: check(seed, stages or STAGES), seeds):
        total += compared or 0
        if failure:
            failures += 1
            ops = " ".join(dict.fromkeys(node.op_type for node in random_open_graph(seed)[1].graph.node))
            print(f"seed {seed} ({ops}): {type(failure).__name__}: {' '.join(str(failure).split())[:400]}", flush=True)
    print(f"{failures} of {len(seeds)} graphs failed; {total} sizes were compared")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

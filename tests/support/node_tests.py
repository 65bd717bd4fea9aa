"""ONNX's own node tests, through `ir.onnx_backend`.

`python -m tests.support.node_tests` runs them all, and writes the list of those that pass and the support table.
With a regular expression, it takes the list's word for the other tests that passed, and runs the rest.
"""

import importlib
import os
import pkgutil
import re
import sys
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case import node as cases
from onnx.backend.test.runner import Runner

import ir
from ir.importers.onnx.functions import is_function
from ir.importers.onnx.ops import CONVERTERS

from . import isolation

ROOT = Path(__file__).parents[2]
PASSING = ROOT / "tests" / "onnx_import" / "passing_node_tests.txt"
TABLE = ROOT / "docs" / "onnx-ops.md"
RANDOM_DRAWS = "test_bernoulli"
"""ONNX says that their expected values are only an example."""


def load_cases(skip=()):
    """The tests by name. Importing one of ONNX's modules builds its tests, which for a few takes seconds."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for module in pkgutil.walk_packages(cases.__path__, f"{cases.__name__}."):
            if module.name.rpartition(".")[2] not in skip:
                importlib.import_module(module.name)
    return {case.name: case for case in sorted(cases._NodeTestCases, key=lambda case: case.name)}


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def run_case(case, target=None):
    """Raises `ir.UnsupportedError` for a test that Graft turns down, and `AssertionError` for a wrong value."""
    prepared = ir.onnx_backend.prepare(case.model, target=target, threads=1)
    for inputs, expected in case.data_sets:
        outputs = prepared.run([as_array(each) for each in inputs])
        if case.name.startswith(RANDOM_DRAWS):
            assert [(y.shape, y.dtype) for y in outputs] == [(y.shape, y.dtype) for y in expected]
            assert set(outputs[0].tolist()) <= {0, 1}
            continue
        Runner.assert_similar_outputs([as_array(each) for each in expected], outputs, case.rtol, case.atol)


def _outcome(failure):
    if isinstance(failure, ir.UnsupportedError):
        heading, *lines = str(failure).splitlines()
        last = [heading.partition("; cut the graph")[0], *(line for line in lines if line.startswith(" "))][-1]
        reason = re.sub(r"^\s*(\S+), \d+ nodes? \(.*'( and \d+ more)?\)", r"\1", last)
        return "unsupported", re.sub(r"^.*?: ", "", reason)
    if failure:
        return "failed", f"{type(failure).__name__}: {' '.join(str(failure).split())[:300]}"
    return "passed", ""


def _op_of(case, everything):
    """An expanded test counts for the op that it spells out."""
    nodes = everything.get(re.sub(r"_expanded.*", "", case.name), case).model.graph.node
    return nodes[-1].op_type


def _table(everything, outcomes):
    by_op = defaultdict(list)
    for name, outcome in outcomes.items():
        by_op[_op_of(everything[name], everything)].append(outcome)
    functions = {schema.name for schema in onnx.defs.get_all_schemas() if is_function(schema)}
    totals = Counter(state for state, _ in outcomes.values())
    lines = [
        "# ONNX ops",
        "",
        "<!-- Written by `python -m tests.support.node_tests`. -->",
        "",
        f"Of the {len(outcomes):,} node tests in onnx {onnx.__version__}, {totals['passed']:,} pass through the JIT",
        f'and {totals["unsupported"]} end in "not supported". `python -m tests.support.node_tests` runs them.',
        "",
        "Graft imports an op *directly*, or else as a *function*: it expands ONNX's own definition in other ops.",
        "The last column says what the other tests need that Graft lacks. [ONNX Runtime or a plug-in](custom-ops.md)",
        "can run a node that Graft refuses.",
        "The Bernoulli tests hold one random draw, so only their results' shapes, types and ranges are checked.",
        "",
        "| Op | Imported | Tests passed | Why the others stop |",
        "|---|---|---|---|",
    ]
    missing = []
    for op in sorted({*by_op, *(name for name in CONVERTERS if "." not in name)}):
        results = by_op[op]
        passed = sum(state == "passed" for state, _ in results)
        if op not in CONVERTERS and not passed:
            missing.append(op)
            continue
        reasons = (why.removesuffix(" is not supported").removesuffix(" are not supported") for _, why in results)
        stops = {re.sub("element type .*", "an element type", why) for why in reasons if why and "Error" not in why}
        how = "function" if op in functions and op not in CONVERTERS else "directly"
        count = f"{passed} of {len(results)}" if results else "no tests"
        lines.append(f"| {op} | {how} | {count} | {'; '.join(sorted(stops))} |")
    others = ", ".join(name.rpartition(".")[2] for name in sorted(CONVERTERS) if "." in name)
    return "\n".join([*lines, "", f"From `com.microsoft`: {others}.", "", f"Not supported: {', '.join(missing)}.", ""])


def main(pattern=""):
    os.environ["IR_CACHE_BYTES"] = "0"
    everything = load_cases()
    trusted = {name for name in PASSING.read_text().split() if not re.search(pattern, name)} if pattern else set()
    outcomes = dict.fromkeys(everything, ("passed", ""))
    names = [name for name in everything if name not in trusted]
    for name, _, failure in isolation.outcomes(lambda name: run_case(everything[name]), names):
        outcomes[name] = state, reason = _outcome(failure)
        if state == "failed":
            print(f"{name}: {reason}", flush=True)
    print(", ".join(f"{count} {state}" for state, count in Counter(state for state, _ in outcomes.values()).items()))
    PASSING.write_text("".join(f"{name}\n" for name, (state, _) in outcomes.items() if state == "passed"))
    TABLE.write_text(_table(everything, outcomes))
    return any(state == "failed" for state, _ in outcomes.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

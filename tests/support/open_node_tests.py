"""ONNX's node tests with their inputs' axes made open, in the interpreter.

Each model is imported once. It must give the test's own results, and at other sizes those of an import for just these.
`python -m tests.support.open_node_tests [REGEX]` runs them all.
"""

import copy
import re
import sys
import traceback
import zlib
from collections import Counter

import numpy as np
from onnx.backend.test.runner import Runner

import ir
from ir.core.sizes import UnknownSize
from ir.dialects.size import BadSize
from ir.importers.onnx import declared_inputs, import_model

from .node_tests import PASSING, as_array, load_cases


def _opened(model, arrays):
    """A copy with a name for each size; and the inputs that must be constants, as those that fix shapes are."""
    shapes, fixing = {name: array.shape for name, array in arrays.items()}, []
    while True:
        try:
            import_model(model, shapes, {name: arrays[name] for name in fixing})
            break
        except ir.UnsupportedError as refusal:
            assert refusal.shape_inputs
            fixing += refusal.shape_inputs
    resizes = model.graph.node[0].op_type in ("Resize", "Upsample")
    lists = [name for name, array in arrays.items() if (array.dtype == np.int64 or resizes) and array.ndim == 1]
    values = {name: arrays[name] for name in (*fixing, *lists) if name in fixing or name != next(iter(arrays))}
    model = copy.deepcopy(model)
    nodes = model.graph.node
    weights = [node.input[1 + 2 * (node.op_type == "QLinearConv")] for node in nodes if "Conv" in node.op_type]
    weights += [name for node in nodes if node.op_type in ("RNN", "GRU", "LSTM") for name in node.input[1:4]]
    for info in model.graph.input:
        for axis in () if info.name in (*values, *weights) else info.type.tensor_type.shape.dim:
            if axis.dim_value > 1:
                axis.dim_param = f"n{axis.dim_value}"
    return model, values


def _run(module, arrays):
    return list(ir.interpret(module, arrays).values())


def is_assumption(failure):
    cause = failure.__context__
    return isinstance(cause, BadSize) and getattr(cause.diagnostic.op, "assumed", False)


def check(case, tries=3):
    """How it went. Raises `AssertionError` for a wrong result."""
    inputs, expected = ([as_array(each) for each in side] for side in case.data_sets[0])
    arrays = {each.name: np.asarray(array) for each, array in zip(declared_inputs(case.model), inputs, strict=True)}
    model, values = _opened(case.model, arrays)
    arrays = {name: array for name, array in arrays.items() if name not in values}
    try:
        imported = ir.Module(import_model(model, values=values, dims={}))
    except UnknownSize as refusal:
        return f"needs fixed shapes: {str(refusal).splitlines()[:2][-1].strip()}"
    stages = [imported, ir.parse(str(ir.run_passes(imported, "builtin.module(canonicalize)")))]
    outcome = "passed"
    try:
        Runner.assert_similar_outputs(expected, _run(stages[-1], arrays), case.rtol, case.atol)
    except ir.RunError as failure:
        assert is_assumption(failure), failure
        outcome = f"assumed otherwise: {failure}"
    random = np.random.default_rng(zlib.crc32(case.name.encode()))
    sizes = sorted({size for array in arrays.values() for size in array.shape if size > 1})
    for _ in range(tries if sizes else 0):
        new = {size: int(random.choice([size, size, 0, 1, size + 1, 2 * size, size + 3])) for size in sizes}
        _compare(model, values, stages, {k: np.resize(x, [new.get(n, n) for n in x.shape]) for k, x in arrays.items()})
    return outcome


def _compare(model, values, stages, arrays):
    shapes = {name: array.shape for name, array in arrays.items()}
    try:
        expected = _run(ir.Module(import_model(model, shapes, values)), arrays)
    except ir.Error:
        expected = None
    for module in stages:
        try:
            found = _run(module, arrays)
        except ir.Error as failure:
            is_empty = any(0 in shape for shape in shapes.values())
            assert expected is None or is_assumption(failure) or is_empty, f"{shapes}: {failure}"
        else:
            # Without elements, there is room to be more lenient than an import for those shapes is.
            assert expected is not None or any(0 in shape for shape in shapes.values()), f"{shapes} must fail"
            for wanted, got in zip(expected or found, found, strict=True):
                assert wanted.shape == got.shape, f"{shapes}: {got.shape}, not {wanted.shape}"
                tolerance = 1e-4 if wanted.itemsize > 2 else 1e-2
                np.testing.assert_allclose(
                    got.astype(float), wanted.astype(float), tolerance, tolerance, err_msg=str(shapes)
                )


def main(pattern=""):
    cases, tally = load_cases(), Counter()
    for name in filter(re.compile(pattern).search, PASSING.read_text().split()):
        try:
            outcome = check(cases[name])
        except Exception as failure:
            place = traceback.extract_tb(failure.__traceback__)[-1]
            outcome = f"FAILED: {type(failure).__name__} in {place.name}: {' '.join(str(failure).split())[:300]}"
        tally[outcome.partition(":")[0]] += 1
        if outcome != "passed":
            print(f"{name}: {outcome}", flush=True)
    print(dict(tally))
    return "FAILED" in tally


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""ONNX's node tests in the element types and the older opsets that they leave out.

`python -m tests.support.node_variants [REGEX]` checks a few tests of each op whose name matches.
"""

import os
import re
import sys
import warnings
from collections import Counter, defaultdict

import numpy as np
import onnx
from onnx import TensorProto, helper

import ir
from ir.importers.onnx import import_model

from . import isolation
from .node_tests import PASSING, as_array, load_cases
from .onnx_graphs import run_peer

TYPES = (
    "float16",
    "bfloat16",
    "double",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
)
TOLERANCES = {"float16": 1e-2, "bfloat16": 8e-2}
FIXED_TYPES = ("BitCast", "Loop", "Scan")
"""An attribute of these ops ties them to their inputs' types."""

PEER_OPSET = 25
"""ONNX Runtime loads no model of ONNX's newest opset, so it gets the same node under this one."""

PEER_DIFFERS = {
    "test_mvn_zero_variance": "it leaves out the epsilon of ONNX's definition",
    "test_onehot_negative_indices": "it counts from the end in opset 9 too",
    "test_resize_downsample_sizes_cubic_antialias": "it rounds bytes after each axis",
    "test_scatter_elements_mean": "it takes a reduction that it doesn't know for none",
    "test_scatternd_mean": "the same",
}


def _schema(model):
    return onnx.defs.get_schema(model.graph.node[0].op_type, model.opset_import[0].version)


def _prepared(case):
    """A copy of the model that declares no types for its outputs, and its inputs."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.ir_version = 10
    feeds = {
        info.name: np.asarray(as_array(x)) for info, x in zip(model.graph.input, case.data_sets[0][0], strict=True)
    }
    for output in model.graph.output:
        output.ClearField("type")
    return model, feeds


def _retyped(case, name):
    """The case with `name` for the `f32` of its op's main type, or None where ONNX doesn't allow that."""
    (model, feeds), code = _prepared(case), TensorProto.DataType.Value(name.upper())
    schema, node = _schema(model), model.graph.node[0]
    formals = [schema.inputs[min(at, len(schema.inputs) - 1)] for at in range(len(node.input))]
    main = next((formal for formal, x in zip(formals, node.input, strict=True) if x and feeds[x].dtype == "f4"), None)
    if main is None or f"tensor({name})" not in main.types or node.op_type in FIXED_TYPES:
        return None
    # Attention's values have a type of their own, but its definition multiplies them by the scores.
    kinds = {main.type_str, "T2"} if node.op_type == "Attention" else {main.type_str}
    changed = {x for formal, x in zip(formals, node.input, strict=True) if x and formal.type_str in kinds}
    for info in model.graph.input:
        if info.name in changed:
            x = (
                feeds[info.name]
                if name in ("double", *TOLERANCES)
                else np.nan_to_num(feeds[info.name] * 3).clip(-99, 99)
            )
            feeds[info.name] = np.asarray(abs(x) if name[0] == "u" else x).astype(helper.tensor_dtype_to_np_dtype(code))
            info.type.tensor_type.elem_type = code
    return model, feeds


def _ask_peer(model, feeds):
    """None where ONNX Runtime turns the model down. Its errors share no narrower class."""
    try:
        return run_peer(model, feeds)
    except Exception:
        return None


def _in_opset(case, version):
    """The case's node as it stands, under an older opset, or None where that is not a valid model."""
    model, feeds = _prepared(case)
    model.opset_import[0].version = version
    return _ask_peer(model, feeds) and (model, feeds)


def _compare(who, found, expected):
    for result, wanted in zip(found, expected, strict=True):
        tolerance = TOLERANCES.get(wanted.dtype.name, 1e-4 * (wanted.dtype.kind == "f"))
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), f"{who} has the wrong type"
        result, wanted = result.astype("f8"), wanted.astype("f8")
        scale = abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(result, wanted, 0, tolerance * scale, err_msg=who)


def check(case, variant):
    """`variant` is a type's name or an opset. ONNX Runtime has a say where it has a kernel."""
    with np.errstate(all="ignore"):
        made = _retyped(case, variant) if variant in TYPES else _in_opset(case, variant)
    if made is None:
        return "invalid"
    model, feeds = made
    try:
        prepared = ir.onnx_backend.prepare(model, threads=1)
        found = prepared.run(feeds)
    except ir.UnsupportedError:
        return "unsupported"
    fixed = {name: feeds.pop(name) for name in prepared._shape_inputs}
    module = import_model(model, {name: x.shape for name, x in feeds.items()}, fixed)
    _compare("the interpreter", found, ir.interpret(module, feeds).values())
    model.opset_import[0].version = min(model.opset_import[0].version, PEER_OPSET)
    expected = None if case.name in PEER_DIFFERS else _ask_peer(model, feeds | fixed)
    if expected is None:
        return "agreed with the interpreter"
    _compare("ONNX Runtime", found, expected)
    return "agreed with ONNX Runtime"


def _trials(cases):
    """Each op meets every type, and every version of itself, with its tests taking turns."""
    by_op = defaultdict(list)
    for case in cases:
        if len(case.model.graph.node) == 1 and not case.model.graph.node[0].domain and case.model.graph.input:
            by_op[case.model.graph.node[0].op_type].append(case)
    versions = defaultdict(set)
    for schema in onnx.defs.get_all_schemas_with_history():
        versions[schema.name].add(max(schema.since_version, 7))
    for op, tests in by_op.items():
        yield from ((tests[turn * 7 % len(tests)], name) for turn, name in enumerate(TYPES))
        yield from ((test, version) for version in sorted(versions[op])[:-1] for test in tests[:: len(tests) // 4 + 1])


def main(pattern=""):
    os.environ["IR_CACHE_BYTES"] = "0"
    warnings.simplefilter("ignore")
    passing, totals = set(PASSING.read_text().split()), Counter()
    cases = [case for name, case in load_cases().items() if name in passing and "expanded" not in name]
    trials = [trial for trial in _trials(cases) if re.search(pattern, trial[0].name)]
    for (case, variant), outcome, failure in isolation.outcomes(lambda trial: check(*trial), trials):
        totals[outcome or "failed"] += 1
        if failure:
            print(
                f"{case.name}, {variant}: {type(failure).__name__}: {' '.join(str(failure).split())[:400]}", flush=True
            )
    print(", ".join(f"{count} {outcome}" for outcome, count in totals.items()))
    return "failed" in totals


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

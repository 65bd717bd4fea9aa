"""Compares the JIT, the interpreter and ONNX Runtime on seeded random graphs.

`python -m tests.support.random_graphs FIRST LAST [TARGET...]` checks those seeds, and saves each graph that fails
as `graph-SEED.onnx` in the temporary folder.
"""

import json
import os
import platform
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import ir
from ir.importers.onnx import import_model
from ir.target.host import MACHINES

from . import isolation
from .guards import guarded
from .onnx_graphs import run_peer
from .random_blocks import random_network
from .random_nodes import random_graph

TOLERANCES = {"float32": 1e-4, "float64": 1e-11, "float16": 1e-2, "bfloat16": 8e-2}
TARGETS = ("llvm", "llvm", "llvm", "x86-64-v2" if platform.machine() == "x86_64" else "llvm", "c")
"""CPUs, and back ends by name or in JSON. The seeds take turns, so only an odd number meets both kinds of graph."""

_OTHER_FLOATS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.DOUBLE)


def case(seed):
    return (random_network if seed % 2 else random_graph)(seed)


def _retype(model, feeds, code):
    """Give a model of floats alone another type for them. Gives its new inputs."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.elem_type = code
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype), tensor.name))
    return {name: array.astype(dtype) for name, array in feeds.items()}


def _target(name, winograd):
    is_cpu = name in MACHINES
    host = {"kind": "llvm", "cpu": name if is_cpu else "native", "winograd": winograd}
    device = json.loads(name) if name.startswith("{") else {"kind": name}
    return {"kind": "composite", "host": host, "devices": [] if is_cpu or name == "llvm" else [device]}


def _with_special_values(feeds, random):
    first = feeds["x0"].copy()
    for value in random.choice([np.nan, np.inf, -np.inf, -0.0], 2):
        first.flat[random.integers(first.size)] = value
    return feeds | {"x0": first}


def _compare(who, found, expected, module, feeds):
    """Against the interpreter. Where a graph magnifies a small change to its inputs, it magnifies rounding too."""
    for (name, wanted), result in zip(expected.items(), found, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), f"{who}: {name} has the wrong type"
        tolerance, result, wanted = TOLERANCES[wanted.dtype.name], result.astype("f8"), wanted.astype("f8")
        tolerance *= max(abs(wanted[np.isfinite(wanted)]).max(initial=0), 1)
        if np.allclose(result, wanted, 0, tolerance, equal_nan=True):
            continue
        noise = np.random.default_rng(0).standard_normal
        nudged = {
            key: x * np.asarray(1 + 1e-6 * noise(x.shape), x.dtype) if x.dtype == np.float32 else x
            for key, x in feeds.items()
        }
        with np.errstate(invalid="ignore"):
            drift = np.nan_to_num(abs(ir.interpret(module, nudged)[name] - wanted), posinf=0).max()
        np.testing.assert_allclose(result, wanted, 0, tolerance + 10 * drift, err_msg=f"{who}: {name}")


def check(seed, targets=TARGETS):
    model, feeds = case(seed)
    random = np.random.default_rng(seed)
    module, winograd = import_model(model), bool(random.integers(2))
    target, threads = _target(targets[seed % len(targets)], winograd), int(random.choice([1, 2, 2, 3, 5]))
    expected = ir.interpret(module, feeds)
    _compare("ONNX Runtime", run_peer(model, feeds), expected, module, feeds)
    if seed % 8 == 7 and all(array.dtype == np.float32 for array in feeds.values()):
        feeds = _retype(model, feeds, _OTHER_FLOATS[seed // 8 % len(_OTHER_FLOATS)])
        module = import_model(model)
        expected = ir.interpret(module, feeds)
    # Winograd's method mixes a tile's inputs, so one infinity spoils more outputs than its window covers.
    trials = [feeds] if winograd else [feeds, _with_special_values(feeds, random)]
    with guarded() as guards:
        compiled = ir.compile(module, target, threads)
        for trial, given in enumerate(trials):
            inputs = {name: guards.copy(array) for name, array in given.items()}
            who = f"{json.dumps(target)}, {threads} threads" + ", with NaN or infinity" * trial
            expected = ir.interpret(module, given) if trial else expected
            _compare(who, compiled.run(inputs).values(), expected, module, given)
            assert all(inputs[name].tobytes() == given[name].tobytes() for name in given), f"{who}: an input changed"


def main(first, last, *targets):
    os.environ["IR_CACHE_BYTES"] = "0"
    failures, seeds = 0, range(int(first), int(last) + 1)
    for seed, _, failure in isolation.outcomes(lambda seed: check(seed, targets or TARGETS), seeds):
        if failure:
            failures += 1
            onnx.save(case(seed)[0], Path(tempfile.gettempdir(), f"graph-{seed}.onnx"))
            print(f"seed {seed}: {type(failure).__name__}: {' '.join(str(failure).split())[:500]}", flush=True)
        if seed % 100 == 99 or seed == seeds[-1]:
            print(f"up to seed {seed}: {failures} failed", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""From an ONNX file to the first result, in a fresh process: cold, with a warm cache, and by ONNX Runtime.

Also the peak memory of the cold run, the cost of a shared library,
and how the time grows with ten times the layers, inputs or outputs.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.models import model_inputs, model_path
from ir.support.processor import usable_cores

# The clock starts after NumPy's import, which both need, and before the import of the run time.
SCRIPT = """
import sys, time, numpy
path, inputs = sys.argv[1], dict(numpy.load(sys.argv[2]))
start = time.perf_counter()
{}
seconds = time.perf_counter() - start
print(seconds, next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""
_GRAFT = SCRIPT.format("import ir; ir.compile(path).run(inputs)")
_ONNX_RUNTIME = SCRIPT.format("import onnxruntime; onnxruntime.InferenceSession(path).run(None, inputs)")


class Cost(NamedTuple):
    process_seconds: float
    """From the interpreter's start to its exit."""
    seconds: float
    megabytes: float


def first_result(script: str, model: Path, inputs: Path, cache: str) -> Cost:
    environment = os.environ | {"IR_CACHE_DIR": cache, "ORT_DISABLE_TELEMETRY": "1"}
    start = time.perf_counter()
    seconds, kilobytes = subprocess.check_output([sys.executable, "-c", script, model, inputs], env=environment).split()
    return Cost(time.perf_counter() - start, float(seconds), int(kilobytes) * 1024 / 1e6)


def cold_cost(model: Path, inputs: Path) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        return first_result(_GRAFT, model, inputs, cache)


def _medians(rounds: Sequence[Sequence[Cost]]) -> list[Cost]:
    return [Cost(*map(statistics.median, zip(*column, strict=True))) for column in zip(*rounds, strict=True)]


def costs(model: Path, inputs: Path, rounds: int) -> list[Cost]:
    """The medians for cold, warm and ONNX Runtime, which take turns."""
    samples = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            samples.append([first_result(script, model, inputs, cache) for script in (_GRAFT, _GRAFT, _ONNX_RUNTIME)])
    return _medians(samples)


def loading(name: str, inputs: Path, rounds: int) -> str:
    """A row for the model as a shared library, from the cache, and by ONNX Runtime."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--name", "model", "-o", folder, "--shared", "--threads", str(usable_cores())]
        flags += [f"--shape={port}={'x'.join(map(str, array.shape))}" for port, array in np.load(inputs).items()]
        subprocess.run([sys.executable, "-m", "ir.tools.compile", model_path(name), *flags], check=True)
        ways = (_GRAFT, Path(folder, "libmodel.so")), (_GRAFT, model_path(name)), (_ONNX_RUNTIME, model_path(name))
        # The first round fills the cache.
        samples = [[first_result(*way, inputs, folder) for way in ways] for _ in range(1 + rounds)][1:]
    cells = (f"{cost.seconds * 1e3:.0f} ms, {cost.megabytes:.0f} MB" for cost in _medians(samples))
    return f"| {name} | {' | '.join(cells)} |"


def _model(nodes: list[onnx.NodeProto], inputs: Mapping[str, Sequence[int]], outputs: list[str], **weights: np.ndarray):
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in inputs.items()]
    constants = [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "graph", ports, list(map(helper.make_empty_tensor_value_info, outputs)), constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def _names(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(count)]


def distinct_layers(count: int) -> onnx.ModelProto:
    """Dense layers of widths that all differ, so that no two share a kernel."""
    random, nodes, weights = np.random.default_rng(0), [], {}
    for layer in range(count):
        weights[f"w{layer}"] = random.standard_normal((16 + layer, 17 + layer)) / (16 + layer)
        nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"product{layer}"]))
        nodes.append(helper.make_node("Relu", [f"product{layer}"], [f"x{layer + 1}"]))
    return _model(nodes, {"x0": [8, 16]}, [f"x{count}"], **weights)


def chained_ops(count: int) -> onnx.ModelProto:
    nodes = [helper.make_node(("Softmax", "Tanh")[at % 2], [f"x{at}"], [f"x{at + 1}"]) for at in range(count)]
    return _model(nodes, {"x0": [8, 16]}, [f"x{count}"])


def model_outputs(count: int) -> onnx.ModelProto:
    nodes = [helper.make_node("Add", ["x", f"w{at}"], [f"y{at}"]) for at in range(count)]
    return _model(nodes, {"x": [8, 16]}, _names("y", count), **{f"w{at}": np.arange(16) + at for at in range(count)})


def summed_inputs(count: int) -> onnx.ModelProto:
    return _model(
        [helper.make_node("Sum", _names("x", count), ["y"])], dict.fromkeys(_names("x", count), (8, 16)), ["y"]
    )


def split_and_joined_parts(count: int) -> onnx.ModelProto:
    nodes = [
        helper.make_node("Split", ["x"], _names("part", count), axis=1, num_outputs=count),
        *(helper.make_node("Softmax", [f"part{at}"], [f"share{at}"]) for at in range(count)),
        helper.make_node("Concat", _names("share", count), ["y"], axis=1),
    ]
    return _model(nodes, {"x": [8, 16 * count]}, ["y"])


GRAPHS = {
    graph.__name__: (graph, count)
    for graph, count in [
        (distinct_layers, 30),
        (chained_ops, 500),
        (model_outputs, 500),
        (summed_inputs, 500),
        (split_and_joined_parts, 100),
    ]
}


def growth(name: str, folder: Path, rounds: int) -> str:
    """A row for the graph at its first size, and at ten times that."""
    (graph, count), seconds = GRAPHS[name], []
    for model in map(graph, (count, 10 * count)):
        onnx.save(model, folder / "graph.onnx")
        shapes = {port.name: [size.dim_value for size in port.type.tensor_type.shape.dim] for port in model.graph.input}
        np.savez(folder / "inputs.npz", **{name: np.ones(shape, np.float32) for name, shape in shapes.items()})
        colds = (cold_cost(folder / "graph.onnx", folder / "inputs.npz") for _ in range(rounds))
        seconds.append(statistics.median(cold.seconds for cold in colds))
    figures = f"{seconds[0]:.2f} | {seconds[1]:.2f} | {seconds[1] / seconds[0]:.1f}"
    return f"| {name.replace('_', ' ').capitalize()} | {count} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "minilm"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--graphs", nargs="*", default=list(GRAPHS), choices=GRAPHS, help="to grow tenfold")
    parser.add_argument("--libraries", nargs="*", default=["mobilenetv2"], help="to load as shared libraries")
    options = parser.parse_args()
    print("| Model | Cold, whole process, s | Warm, s | ONNX Runtime, s | Warm / ONNX Runtime | Peak, MB | File, MB |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.npz")
        for name in options.models:
            np.savez(inputs, **model_inputs(name))
            cold, warm, peer = costs(model_path(name), inputs, options.rounds)
            print(
                f"| {name} | {cold.process_seconds:.2f} | {warm.seconds:.2f} | {peer.seconds:.2f} "
                f"| {warm.seconds / peer.seconds:.2f} | {cold.megabytes:.0f} "
                f"| {model_path(name).stat().st_size / 1e6:.0f} |"
            )
        print("\n| Model | Shared library | Warm cache | ONNX Runtime |\n|---|---|---|---|")
        for name in options.libraries:
            np.savez(inputs, **model_inputs(name))
            print(loading(name, inputs, options.rounds), flush=True)
        print("\n| Graph with many | Number | Cold, s | With ten times as many, s | Ratio |\n|---|--:|--:|--:|--:|")
        for name in options.graphs:
            print(growth(name, Path(folder), options.rounds), flush=True)


if __name__ == "__main__":
    main()

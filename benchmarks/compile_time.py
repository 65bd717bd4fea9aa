"""From an ONNX file to the first result, in a fresh process: cold, with a warm cache, and by ONNX Runtime.

Also the peak memory of the cold run, and how the time grows with ten times the layers.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.models import model_inputs, model_path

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


def costs(model: Path, inputs: Path, rounds: int) -> list[Cost]:
    """The medians for cold, warm and ONNX Runtime, which take turns."""
    samples = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            samples.append([first_result(script, model, inputs, cache) for script in (_GRAFT, _GRAFT, _ONNX_RUNTIME)])
    return [Cost(*map(statistics.median, zip(*column, strict=True))) for column in zip(*samples, strict=True)]


def write_chain(path: Path, layers: int) -> None:
    """Dense layers of widths that all differ, so that no two share a kernel."""
    random, nodes, weights = np.random.default_rng(0), [], []
    for layer in range(layers):
        shape = (16 + layer, 17 + layer)
        weights.append(numpy_helper.from_array(random.standard_normal(shape, np.float32) / shape[0], f"w{layer}"))
        nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"product{layer}"]))
        nodes.append(helper.make_node("Relu", [f"product{layer}"], [f"x{layer + 1}"]))
    ports = [helper.make_tensor_value_info(f"x{at}", onnx.TensorProto.FLOAT, [8, 16 + at]) for at in (0, layers)]
    graph = helper.make_graph(nodes, "chain", ports[:1], ports[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "minilm"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", type=int, default=30, help="of the shorter chain; 0 leaves the chains out")
    options = parser.parse_args()
    print("| Model | Cold, whole process, s | Warm, s | ONNX Runtime, s | Warm / ONNX Runtime | Peak, MB | File, MB |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        inputs, chain = Path(folder, "inputs.npz"), Path(folder, "chain.onnx")
        for name in options.models:
            np.savez(inputs, **model_inputs(name))
            cold, warm, peer = costs(model_path(name), inputs, options.rounds)
            print(
                f"| {name} | {cold.process_seconds:.2f} | {warm.seconds:.2f} | {peer.seconds:.2f} "
                f"| {warm.seconds / peer.seconds:.2f} | {cold.megabytes:.0f} "
                f"| {model_path(name).stat().st_size / 1e6:.0f} |"
            )
        if options.layers:
            np.savez(inputs, x0=np.ones((8, 16), np.float32))
            seconds = {}
            for layers in (options.layers, 10 * options.layers):
                write_chain(chain, layers)
                seconds[layers] = costs(chain, inputs, options.rounds)[0].seconds
            (few, short), (many, long) = seconds.items()
            print(f"\n{few} layers take {short:.2f} s cold, and {many} take {long:.2f} s: {long / short:.1f}x")


if __name__ == "__main__":
    main()

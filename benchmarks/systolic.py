"""Models on the simulated systolic array of examples/systolic, beside ONNX Runtime's float answers.

Exits with status 1 if a product stays on the host, or an answer in bf16 is off.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np

import ir
from benchmarks.models import model_inputs, model_path
from benchmarks.peers import onnx_runtime

PLUGIN = Path(__file__).parents[1] / "examples" / "systolic" / "graft_systolic" / "backend.py"
PRODUCTS = ("nn.matmul", "nn.conv", "nn.attention")
TOLERANCE = 1e-2


def compare(name: str, is_int8: bool) -> bool:
    inputs, random = model_inputs(name), np.random.default_rng(1)
    shapes = {key: value.shape for key, value in inputs.items()}
    samples = [{key: random.permuted(value) for key, value in inputs.items()} for _ in range(8)] if is_int8 else None
    model = ir.compile(model_path(name), "systolic", shapes=shapes, plugins=[PLUGIN], calibration=samples)
    found, expected = next(iter(model.run(inputs).values())), onnx_runtime(model_path(name), inputs, 1)()
    error = np.abs(found - expected).max() / np.abs(expected).max()
    taken = [op["backend"] == "systolic" for op in model.report["ops"] if op["op"] in PRODUCTS]
    print(f"| {name} | {'int8' if is_int8 else 'bf16'} | {sum(taken)} of {len(taken)} | {error:.1e} |", flush=True)
    return all(taken) and (is_int8 or error <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bf16", nargs="*", default=["resnet18", "minilm"], metavar="MODEL")
    parser.add_argument("--int8", nargs="*", default=["resnet18"], metavar="MODEL")
    options = parser.parse_args()
    print(
        "| Model | Precision | Products on the array | Largest difference, over the largest value |\n|---|---|---|---|"
    )
    outcomes = [compare(name, False) for name in options.bf16] + [compare(name, True) for name in options.int8]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())

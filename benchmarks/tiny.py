"""The MLPerf Tiny models beside LiteRT with XNNPACK, on one thread.

Run as `python -m benchmarks.tiny`, with IR_TEST_DATA naming the folder that holds `mlperf-tiny`.
It needs `pip install ai-edge-litert`. LiteRT is timed on `invoke` alone, and Graft on a whole call from Python.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import ir
from benchmarks.models import public_data

INT8_MODELS = ("ad_int8", "ic_int8", "kws_int8", "vww_int8")
MODELS = (*INT8_MODELS, "ic_float")
CALLS = 20


def model_path(name: str) -> Path:
    path = public_data("mlperf-tiny") / f"{name}.tflite"
    if not path.is_file():
        raise SystemExit(f"'{path}' is missing: set IR_TEST_DATA to the folder that holds mlperf-tiny/{path.name}")
    return path


def microseconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        run()
    return (time.perf_counter() - start) / CALLS * 1e6


def measure(name: str, rounds: int) -> tuple[float, float]:
    """Graft's median time and LiteRT's, over rounds in which they take turns."""
    from ai_edge_litert.interpreter import Interpreter

    path = model_path(name)
    peer = Interpreter(str(path), num_threads=1)
    peer.allocate_tensors()
    (port,) = peer.get_input_details()
    x = np.random.default_rng(0).integers(-128, 128, port["shape"]).astype(port["dtype"])
    peer.set_tensor(port["index"], x)
    model = ir.compile(path, threads=1)
    (wanted,) = ir.interpret(ir.load(path), {port["name"]: x}).values()
    np.testing.assert_allclose(model(x), wanted, rtol=0, atol=1e-4)
    times = [(microseconds(partial(model, x)), microseconds(peer.invoke)) for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    times = {name: measure(name, options.rounds) for name in options.models}
    print("| Model | Graft, µs | LiteRT, µs | Ratio |\n|---|--:|--:|--:|")
    for name, (ours, theirs) in times.items():
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")
    print(f"| Geometric mean | | | {statistics.geometric_mean(ours / theirs for ours, theirs in times.values()):.2f} |")


if __name__ == "__main__":
    main()

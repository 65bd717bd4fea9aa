"""The run times that Graft is measured beside, and a fair way to time them."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

Key = TypeVar("Key")
Runner = Callable[[], Any]
"""Runs a model on fixed inputs, and gives its first output."""

SETTLE_SECONDS = 0.12
"""Long enough for a run time's spinning threads to fall asleep."""


def onnx_runtime_session(path: Path, threads: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def onnx_runtime(path: Path, inputs: Mapping[str, Any], threads: int) -> Runner:
    session = onnx_runtime_session(path, threads)
    return lambda: session.run(None, inputs)[0]


def openvino(path: Path, inputs: Mapping[str, Any], threads: int, precision: str = "f32") -> Runner:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(value.shape) for name, value in inputs.items()})
    options = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": precision}
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def interleaved_times(runners: Mapping[Key, Runner], rounds: int, seconds: float) -> dict[Key, list[float]]:
    """The seconds of each run. The runners take turns, since a shared machine's speed drifts."""
    samples: dict[Key, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            time.sleep(SETTLE_SECONDS)
            run()
            deadline, runs = time.perf_counter() + seconds, 0
            while runs < 2 or time.perf_counter() < deadline:
                start = time.perf_counter()
                run()
                samples[name].append(time.perf_counter() - start)
                runs += 1
    return samples


def interleaved_medians(runners: Mapping[Key, Runner], rounds: int, seconds: float = 0.2) -> dict[Key, float]:
    return {name: statistics.median(times) for name, times in interleaved_times(runners, rounds, seconds).items()}


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, each row as soon as it is measured. The first is the heading."""
    for number, cells in enumerate(rows):
        print(f"| {' | '.join(cells)} |", flush=True)
        if number == 0:
            print("|---|" + "--:|" * (len(cells) - 1))
    print()

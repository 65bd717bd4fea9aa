"""Checks the GPU kernels on whole models, with no GPU: `python -m benchmarks.gpu_check [--simulate] [MODEL]...`.

Each model runs on `opencl` beside ONNX Runtime, and `ptxas` assembles its PTX. With `--simulate` it also runs on
`cuda`, against the tests' stand-in driver, which takes minutes.
"""

from __future__ import annotations

import argparse
import importlib
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import ir
from benchmarks.models import model_inputs, model_path
from ir.backends.cuda import device as cuda
from ir.tools import compile as compile_tool

TOLERANCE = 1e-4


def _test_support(name: str) -> Any:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    return importlib.import_module(f"support.{name}")


def agrees(name: str, backend: str) -> bool:
    inputs = model_inputs(name)
    target = {"kind": "composite", "devices": [backend], "fallback": False}
    model = ir.compile(model_path(name), target=target, shapes={key: value.shape for key, value in inputs.items()})
    expected = onnxruntime.InferenceSession(model_path(name)).run(None, inputs)
    error = np.max([np.abs(a - b).max() for a, b in zip(model.run(inputs).values(), expected, strict=True)])
    print(f"{name} on {backend}: largest error {error:.1e}, {len(model.report['copies'])} copies", flush=True)
    return bool(error <= TOLERANCE)


def assembles(name: str, architecture: str) -> bool:
    shapes = [f"--shape={key}={'x'.join(map(str, value.shape))}" for key, value in model_inputs(name).items()]
    target = json.dumps({"kind": "cuda", "architecture": architecture})
    with tempfile.TemporaryDirectory() as folder:
        options = ["--name=model", f"--target={target}", f"-o{folder}", f"--save-stages={folder}", *shapes]
        if compile_tool.main([str(model_path(name)), *options]):
            return False
        modules = [path.read_text() for path in Path(folder).glob("*.ptx")]
    usage = [row for ptx in modules for row in _test_support("cuda_toolkit").assemble(ptx, architecture).values()]
    registers, spilled = map(max, zip(*usage, strict=True))
    print(f"| {name} | `{architecture}` | {len(usage)} | {registers} | {spilled} |")
    return not spilled


def simulates(names: list[str]) -> bool:
    stand_in = _test_support("cuda_driver")
    with tempfile.TemporaryDirectory() as folder:
        library = stand_in.Library(Path(folder))
        library.driver, cuda.LIBRARY = stand_in.Driver(watch_races=False), str(library.path)
        verdicts = [agrees(name, "cuda") for name in names]
    print(*library.driver.faults, sep="\n", end="")
    return all(verdicts) and not library.driver.faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet18", "resnet50", "mobilenetv2", "minilm"])
    parser.add_argument("--simulate", action="store_true")
    options = parser.parse_args()
    verdicts = [agrees(name, "opencl") for name in options.models]
    print("\n| Model | Architecture | Distinct kernels | Most registers | Bytes spilled |\n|---|---|---|---|---|")
    verdicts += [assembles(name, architecture) for name in options.models for architecture in ("sm_75", "sm_90")]
    if options.simulate:
        verdicts.append(simulates(options.models))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())

"""Checks the GPU kernels on whole models, with no GPU: `python -m benchmarks.gpu_check [--simulate] [MODEL]...`.

Each model runs on `opencl` and `vulkan` beside ONNX Runtime, and is compiled for `cuda` and `rocm`, whose kernels must
not spill. With `--simulate` it also runs on `cuda`, against the tests' stand-in driver, which takes minutes.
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
RUNNABLE = ("opencl", "vulkan")
ARCHITECTURES = {"cuda": ("sm_75", "sm_90"), "rocm": ("gfx90a", "gfx942", "gfx1100")}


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


def _usage(folder: Path, architecture: str) -> list[tuple[int, int]]:
    """Each kernel's registers, and the bytes that it spills."""
    toolkit, hip = _test_support("cuda_toolkit"), _test_support("hip_runtime")
    assembled = (toolkit.assemble(path.read_text(), architecture) for path in folder.glob("*.ptx"))
    linked = (kernel for path in folder.glob("*.hsaco") for kernel in hip.metadata(path.read_bytes()).values())
    return [row for rows in assembled for row in rows.values()] + [(k["vgpr_count"], hip.spills(k)) for k in linked]


def compiles(name: str, backend: str, architecture: str) -> bool:
    shapes = [f"--shape={key}={'x'.join(map(str, value.shape))}" for key, value in model_inputs(name).items()]
    target = json.dumps({"kind": backend, "architecture": architecture})
    with tempfile.TemporaryDirectory() as folder:
        options = ["--name=model", f"--target={target}", f"-o{folder}", f"--save-stages={folder}", *shapes]
        if compile_tool.main([str(model_path(name)), *options]):
            return False
        usage = _usage(Path(folder), architecture)
    registers, spilled = map(max, zip(*usage, strict=True))
    print(f"| {name} | `{architecture}` | {len(usage)} | {registers} | {spilled} |", flush=True)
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
    parser.add_argument("--backend", action="append", choices=[*RUNNABLE, *ARCHITECTURES], help="by default, all")
    options = parser.parse_args()
    backends = options.backend or [*RUNNABLE, *ARCHITECTURES]
    verdicts = [agrees(name, backend) for backend in backends if backend in RUNNABLE for name in options.models]
    if machines := [(backend, each) for backend in backends for each in ARCHITECTURES.get(backend, ())]:
        print("\n| Model | Architecture | Distinct kernels | Most registers | Bytes spilled |\n|---|---|---|---|---|")
        verdicts += [compiles(name, *machine) for name in options.models for machine in machines]
    if options.simulate:
        verdicts.append(simulates(options.models))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())

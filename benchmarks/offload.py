"""Offloaded models beside ONNX Runtime: whether each target gives its answers, and how long `dnnl,llvm` takes.

Exits with status 1 if an answer is off, or a target can't run.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import ir
from benchmarks.models import model_inputs, model_path
from benchmarks.peers import interleaved_medians, onnx_runtime
from ir import api

NPU_PLUGIN = Path(__file__).parents[1] / "examples" / "npu" / "graft_npu" / "backend.py"
TARGETS = ("dnnl,llvm", "openvino,llvm", "opencl,llvm", "npu,dnnl,llvm", "c,llvm")
TOLERANCE = 1e-4


def _compile(name: str, target: str, threads: int | None = None) -> Any:
    shapes = {key: value.shape for key, value in model_inputs(name).items()}
    return ir.compile(model_path(name), target, shapes=shapes, threads=threads)


def compare_answers(models: Sequence[str], targets: Sequence[str]) -> bool:
    print("| Model | Target | Ops offloaded | Copies | Largest difference |\n|---|---|---|---|---|")
    all_match = True
    for name in models:
        inputs = model_inputs(name)
        expected = onnx_runtime(model_path(name), inputs, 1)()
        for target in targets:
            model = _compile(name, target)
            difference = float(np.abs(next(iter(model.run(inputs).values())) - expected).max())
            ops, matches = model.report["ops"], difference <= TOLERANCE
            share = f"{sum('region' in op for op in ops)} of {len(ops)}"
            verdict = f"{difference:.1e}{'' if matches else f', OVER {TOLERANCE}'}"
            print(f"| {name} | `{target}` | {share} | {len(model.report['copies'])} | {verdict} |", flush=True)
            all_match &= matches
    return all_match


def compare_times(models: Sequence[str], thread_counts: Sequence[int], rounds: int) -> None:
    print("| Model | Threads | `dnnl,llvm`, ms | ONNX Runtime, ms | Ratio |\n|---|---|---|---|---|")
    for name in models:
        inputs = model_inputs(name)
        for threads in thread_counts:
            model = _compile(name, "dnnl,llvm", threads)
            runners = {
                "ours": lambda model=model, inputs=inputs: model.run(inputs),
                "peer": onnx_runtime(model_path(name), inputs, threads),
            }
            ours, peer = interleaved_medians(runners, rounds).values()
            print(f"| {name} | {threads} | {ours * 1e3:.1f} | {peer * 1e3:.1f} | {ours / peer:.2f} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", nargs="*", default=["resnet18", "minilm"], metavar="MODEL", help="to compare")
    parser.add_argument("--targets", nargs="+", default=TARGETS, metavar="TARGET", help="to compare them on")
    parser.add_argument("--time", nargs="*", default=["resnet50", "resnet18", "minilm"], metavar="MODEL")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    try:
        api.load_plugin(NPU_PLUGIN)
        # Timing comes first, before other drivers have started threads of their own.
        if options.time:
            compare_times(options.time, options.threads, options.rounds)
            print()
        return 0 if not options.check or compare_answers(options.check, options.targets) else 1
    except ir.Error as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())

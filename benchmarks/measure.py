"""What `ir-run --measure` chooses, beside each of its back ends alone, and how long it takes to choose.

Exits with status 1 if the choice is over 5% slower than the best single back end, or takes over 2 minutes.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import ir
from benchmarks.models import model_inputs, model_path
from benchmarks.peers import interleaved_medians, print_table

MOST_RATIO, MOST_SECONDS = 1.05, 120


def measured(name: str, target: str, threads: int) -> tuple[dict, list[dict], float]:
    """The chosen target, the report's measurements, and the seconds that they took from an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), **model_inputs(name))
        command = [Path(sys.executable).with_name("ir-run"), model_path(name).absolute(), "--inputs", "in.npz"]
        command += ["--target", target, "--threads", str(threads), "-o", "out.npz"]
        command += ["--measure", "--save-target", "target.json", "--report", "report.json"]
        caches = {"IR_CACHE_DIR": f"{folder}/cache", "POCL_CACHE_DIR": f"{folder}/pocl"}
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=os.environ | caches, stdout=sys.stderr, check=True)
        seconds = time.perf_counter() - start
        chosen, report = (json.loads(Path(folder, file).read_text()) for file in ("target.json", "report.json"))
    return chosen, report["measurements"], seconds


def rows(options: argparse.Namespace, misses: list[str]) -> Iterator[Sequence[str]]:
    yield "Model", "Chosen", "To choose, s", "Chosen, ms", *(f"`{each}`, ms" for each in options.singles), "Ratio"
    for name in options.models:
        chosen, measurements, seconds = measured(name, options.target, options.threads)
        inputs = model_inputs(name)
        shapes = {key: value.shape for key, value in inputs.items()}
        runners = {
            at: partial(ir.compile(model_path(name), target, options.threads, shapes=shapes).run, inputs)
            for at, target in enumerate([chosen, *options.singles])
        }
        times = list(interleaved_medians(runners, options.rounds).values())
        ratio = times[0] / min(times[1:])
        misses += [name] * (ratio > MOST_RATIO or seconds > MOST_SECONDS)
        placement = next(each["placement"] for each in measurements if each["chosen"])
        yield name, placement, f"{seconds:.0f}", *(f"{each * 1e3:.1f}" for each in times), f"{ratio:.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "minilm"], metavar="MODEL")
    parser.add_argument("--target", default="openvino,dnnl,opencl,llvm")
    summary = "the back ends to time alone; add opencl where it is a GPU"
    parser.add_argument("--singles", nargs="+", default=["llvm", "openvino", "dnnl"], help=summary)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    misses: list[str] = []
    print_table(rows(parser.parse_args(), misses))
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())

"""How the time of `partition` and `place-devices` grows, and the `c` back end's speed beside the default one's."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ir
from benchmarks.models import model_inputs, model_path
from benchmarks.peers import interleaved_medians
from ir import api
from ir.support.plugins import temporary_plugin

MODELS = ("resnet18", "resnet50", "mobilenetv2", "minilm")
SIZES = (1_000, 10_000)

Steps = Iterator[tuple[str, int, int]]
"""Each op's kind and the numbers of its operands. Value 0 is the input, and the back end declines `sub`."""


def one_region(count: int) -> Steps:
    yield from (("add", at, at // 2) for at in range(count))


def ladder(count: int) -> Steps:
    """Regions alternate with host ops, and the first one's result reaches every other."""
    yield from (("sub", at, at) if at % 2 else ("add", at, min(at, 1)) for at in range(count))


def fan_out(count: int) -> Steps:
    """One region has an output for each of many host ops."""
    yield from (("sub", max(at - 1, 0), at) if at % 2 else ("add", max(at - 1, 0), 0) for at in range(count))


class Card(api.Device):
    """Only described: nothing is run on it."""

    name = "card"
    own_memory = True
    hooks = ("allocate", "free", "copy_in", "copy_out", "copy", "wait")

    def driver(self) -> api.CSource:
        return api.CSource("")


class Adder(api.Backend):
    name = "card"
    device = Card
    patterns = (api.pattern("add", api.nn.Add),)


def placing_seconds(shape: Callable[[int], Steps], count: int) -> float:
    ops = (f"%v{at} = nn.{kind} %v{a}, %v{b} : (!t, !t) -> !t" for at, (kind, a, b) in enumerate(shape(count), 1))
    lines = ["!t = tensor<4xf32>", "func.func @main(%v0: !t) -> !t {", *ops, f"return %v{count} : !t", "}"]
    module = ir.parse("\n".join(lines))
    with temporary_plugin(Adder):
        start = time.process_time()
        ir.run_passes(module, "builtin.module(partition{target=card},place-devices)")
        return time.process_time() - start


def run_seconds(name: str) -> dict[str, float]:
    inputs: dict[str, Any] = model_inputs(name)
    shapes = {key: array.shape for key, array in inputs.items()}
    models = {target: ir.compile(model_path(name), target, threads=1, shapes=shapes) for target in ("c,llvm", "llvm")}
    return interleaved_medians({target: partial(model.run, inputs) for target, model in models.items()}, rounds=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    models = parser.parse_args().models
    placing_seconds(ladder, 10)  # Imports are not counted.
    print("| Graph |", " | ".join(f"{size:,} ops" for size in SIZES), "|\n|---|---|---|")
    for shape in (one_region, ladder, fan_out):
        print(f"| {shape.__name__} |", " | ".join(f"{placing_seconds(shape, size):.2f} s" for size in SIZES), "|")
    print("\n| Model | Time of `c,llvm`, over that of `llvm` |\n|---|---|")
    for name in models:
        plain, tuned = run_seconds(name).values()
        print(f"| {name} | {plain / tuned:.1f} |")


if __name__ == "__main__":
    main()

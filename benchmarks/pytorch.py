"""PyTorch's models through `torch.compile(backend="graft")` and `ir.compile`, beside eager PyTorch and Inductor.

Run as `python -m benchmarks.pytorch [MODEL]...` on idle cores. Exits with status 1 if either route takes over 0.8 of
the faster peer's time. Inductor freezes the weights. Each peer gets images in both memory formats; the better counts.
"""

from __future__ import annotations

import argparse
import copy
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

import ir
from benchmarks.models import model_inputs
from benchmarks.peers import Runner, interleaved_medians, print_table

MOST_RATIO, TOLERANCE = 0.8, 1e-4
TITLES = {"resnet18": "ResNet-18", "minilm": "MiniLM, 128 tokens"}
PEERS, ROUTES = ("Eager", "Inductor"), ("`torch.compile`", "`ir.compile`")


def network_of(name: str) -> Any:
    if name == "resnet18":
        import timm

        return timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    from transformers import AutoModel

    return AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()


def runners_of(network: Any, inputs: Sequence[Any], threads: int) -> dict[tuple[str, str], Runner]:
    """By who runs it, and the memory format."""
    forms = {"first": (network, inputs)}
    if inputs[0].ndim == 4:
        last = {"memory_format": torch.channels_last}
        forms["last"] = copy.deepcopy(network).to(**last), [inputs[0].contiguous(**last)]
    runners: dict[tuple[str, str], Runner] = {}
    for form, (module, given) in forms.items():
        runners["Eager", form] = partial(module, *given)
        runners["Inductor", form] = partial(torch.compile(copy.deepcopy(module), options={"freezing": True}), *given)
    runners[ROUTES[0], "first"] = partial(torch.compile(network, backend="graft"), *inputs)
    runners[ROUTES[1], "first"] = partial(ir.compile(network, threads=threads, example_inputs=inputs), *inputs)
    return runners


def _first_output(outputs: Any) -> Any:
    return np.asarray(outputs if hasattr(outputs, "shape") else outputs[0])


def rows(options: argparse.Namespace, misses: list[str]) -> Iterator[Sequence[str]]:
    yield "Model", "Threads", *(f"{each}, ms" for each in (*PEERS, *ROUTES)), "Ratios", "Error"
    for name in options.models:
        network, inputs = network_of(name), tuple(map(torch.from_numpy, model_inputs(name).values()))
        for threads in options.threads:
            torch.compiler.reset()
            torch.set_num_threads(threads)
            runners = runners_of(network, inputs, threads)
            wanted, *others = (_first_output(run()) for run in runners.values())
            error = max(np.abs(found - wanted).max() for found in others[-len(ROUTES) :]) / np.abs(wanted).max()
            medians = interleaved_medians(runners, options.rounds)
            times = [min(time for key, time in medians.items() if key[0] == each) for each in (*PEERS, *ROUTES)]
            ratios = [time / min(times[: len(PEERS)]) for time in times[len(PEERS) :]]
            misses += [name] * (max(ratios) > MOST_RATIO or not error < TOLERANCE)
            shown = " / ".join(f"**{ratio:.2f}**" for ratio in ratios)
            yield TITLES[name], str(threads), *(f"{time * 1e3:.1f}" for time in times), shown, f"{error:.0e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(TITLES), metavar="MODEL", help=" or ".join(TITLES))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    misses: list[str] = []
    with torch.no_grad():
        print_table(rows(parser.parse_args(), misses))
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())

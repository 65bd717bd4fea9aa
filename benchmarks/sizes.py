"""Models with open dimensions, each compiled once: beside ONNX Runtime, and beside Graft compiled for one size.

Run as `python -m benchmarks.sizes [TABLE]...` on idle cores.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ir
from benchmarks import compile_time, models, peers
from benchmarks.open_models import model_path
from ir.support import diagnostics

Inputs = dict[str, Any]
TOLERANCE = 1e-3
RANDOM = np.random.default_rng(0)


def sentences(batch: int, tokens: int) -> Inputs:
    """Padded to the longest, as a tokenizer gives them."""
    lengths = np.append(RANDOM.integers(1, tokens + 1, batch - 1), tokens)
    mask = (np.arange(tokens) < lengths[:, None]).astype(np.int64)
    return {"input_ids": RANDOM.integers(1000, 30000, mask.shape), "attention_mask": mask, "token_type_ids": 0 * mask}


def images(name: str, batch: int, height: int, width: int) -> Inputs:
    return {name: RANDOM.standard_normal((batch, 3, height, width), np.float32)}


WORKLOADS: dict[str, Callable[[], list[Inputs]]] = {
    "minilm": lambda: [sentences(RANDOM.integers(1, 9), tokens) for tokens in RANDOM.permutation(299)[:100] + 2],
    "ssdlite": lambda: [{"image": RANDOM.random((1, 3, 320, 320), np.float32)} for _ in range(8)],
    "piper": lambda: [models.speech_inputs("piper", phonemes) for phonemes in (20, 57, 101)],
    "rapidocr-det": lambda: [images("x", 1, *size) for size in ((320, 480), (736, 544), (640, 960), (96, 800))],
    "rapidocr-rec": lambda: [images("x", n, 48, width) for n, width in ((1, 320), (6, 411), (3, 120), (2, 1003))],
}
SINGLE_SIZES: dict[str, Callable[[], list[Inputs]]] = {
    "minilm": lambda: [sentences(*size) for size in ((1, 5), (1, 19), (1, 128), (4, 77), (8, 300))],
    "resnet50-open": lambda: [images("image", batch, 224, 224) for batch in (1, 3, 8)],
    "unet": lambda: [images("image", 1, *size) for size in ((128, 128), (256, 256), (208, 336), (512, 512))],
}


def compiled_once(name: str, threads: int) -> ir.Model:
    """A model that is compiled for each shape instead says so in a remark."""
    remarks: list[diagnostics.Diagnostic] = []
    with diagnostics.handling(remarks.append):
        model = ir.compile(model_path(name), threads=threads)
    if remarks:
        raise SystemExit(f"{name} was not compiled once: {remarks[0].message}")
    return model


def error_of(name: str, found: Any, wanted: Any) -> float:
    if name == "ssdlite":  # Boxes whose scores differ only by rounding may change places.
        found, wanted = np.sort(found, 0), np.sort(wanted, 0)
    # A detector that finds nothing gives probabilities that are all close to zero.
    scale = max(np.abs(wanted).max(), 0.01)
    return float(np.abs(found - wanted).max() / scale) if found.shape == wanted.shape else np.inf


def varied(names: Sequence[str], threads: Sequence[int], rounds: int) -> Iterator[list[str]]:
    """Each round loads both anew, so that no shape has been seen before. Only the calls are timed."""
    yield ["Model", "Calls", "Threads", "Graft, ms", "ONNX Runtime, ms", "Ratio", "Error"]
    for name in filter(names.__contains__, WORKLOADS):
        work = WORKLOADS[name]()
        for count in threads:
            seconds, error = np.full((2, len(work)), np.inf), 0.0
            for _ in range(rounds):
                model, session = compiled_once(name, count), peers.onnx_runtime_session(model_path(name), count)
                runners = (lambda x, model=model: list(model.run(x).values()), partial(session.run, None))
                for first in range(0, len(work), 10):
                    outputs = [
                        _timed(run, work[first : first + 10], row[first:])
                        for run, row in zip(runners, seconds, strict=True)
                    ]
                    error = max(error, *(error_of(name, a[0], b[0]) for a, b in zip(*outputs, strict=True)))
            if not error <= TOLERANCE:
                raise SystemExit(f"{name} is off by {error:.0e}")
            ours, theirs = 1e3 * seconds.sum(1)
            yield [
                name,
                str(len(work)),
                str(count),
                f"{ours:.0f}",
                f"{theirs:.0f}",
                f"{ours / theirs:.2f}",
                f"{error:.0e}",
            ]


def _timed(run: Callable[[Inputs], Any], work: Sequence[Inputs], best: Any) -> list[Any]:
    time.sleep(peers.SETTLE_SECONDS)
    outputs = []
    for at, inputs in enumerate(work):
        start = time.perf_counter()
        outputs.append(run(inputs))
        best[at] = min(best[at], time.perf_counter() - start)
    return outputs


def single(names: Sequence[str], threads: Sequence[int], rounds: int) -> Iterator[list[str]]:
    yield ["Model", "Shape", "Threads", "Open, ms", "Fixed, ms", "Ratio"]
    for name in filter(names.__contains__, SINGLE_SIZES):
        work = SINGLE_SIZES[name]()
        for count in threads:
            model = compiled_once(name, count)
            for inputs in work:
                shapes = {key: value.shape for key, value in inputs.items()}
                pair = (model, ir.compile(model_path(name), threads=count, shapes=shapes))
                times = peers.interleaved_times(dict(enumerate(partial(m.run, inputs) for m in pair)), 2 * rounds, 0.1)
                open_, fixed = (
                    1e3 * statistics.quantiles(each, n=10, method="inclusive")[0] for each in times.values()
                )
                shape = " x ".join(map(str, next(iter(shapes.values()))))
                yield [name, shape, str(count), f"{open_:.1f}", f"{fixed:.1f}", f"{open_ / fixed:.2f}"]


def first_result(names: Sequence[str], threads: Sequence[int], rounds: int) -> Iterator[list[str]]:
    """In a fresh process with an empty cache."""
    yield ["Model", "Threads", "Open, s", "Fixed, s", "Ratio"]
    for name in filter(names.__contains__, SINGLE_SIZES):
        with tempfile.TemporaryDirectory() as folder:
            np.savez(inputs := Path(folder, "inputs.npz"), **SINGLE_SIZES[name]()[1])
            for count in threads:
                seconds = [[_cold(name, inputs, count, fixed) for fixed in (False, True)] for _ in range(rounds)]
                open_, fixed = np.median(seconds, 0)
                yield [name, str(count), f"{open_:.2f}", f"{fixed:.2f}", f"{open_ / fixed:.2f}"]


def _cold(name: str, inputs: Path, threads: int, fixed: bool) -> float:
    shapes = "{key: value.shape for key, value in inputs.items()}" if fixed else None
    script = compile_time.SCRIPT.format(f"import ir; ir.compile(path, threads={threads}, shapes={shapes}).run(inputs)")
    with tempfile.TemporaryDirectory() as cache:
        return compile_time.first_result(script, model_path(name), inputs, cache).seconds


TABLES = {"varied": varied, "single": single, "first": first_result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}")
    parser.add_argument("--models", nargs="+", default=[*WORKLOADS, *SINGLE_SIZES])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for table in options.tables or TABLES:
        peers.print_table(TABLES[table](options.models, options.threads, options.rounds))


if __name__ == "__main__":
    main()

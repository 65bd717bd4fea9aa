"""Graft beside ONNX Runtime and OpenVINO at 1 and 2 threads, and beside LiteRT on the MLPerf Tiny models.

Run as `python -m benchmarks.speed [MODEL]...` on idle cores. `--write` puts the table and its chart into docs/, which
keep one of each for every kind of CPU.
"""

from __future__ import annotations

import argparse
import re
import statistics
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import ir
from benchmarks import peers, tiny
from benchmarks.chart import draw
from benchmarks.models import model_inputs, model_path, public_data
from benchmarks.peak import peak_flops
from ir.dialects import nn
from ir.driver.lowering import lower, module_of
from ir.driver.options import Options
from ir.target.host import native_machine

DOCS = Path(__file__).parent.parent / "docs"
THREADS = (1, 2)
PEERS = {"ONNX Runtime": peers.onnx_runtime, "OpenVINO": peers.openvino}
TOLERANCES = {"f32": 1e-4, "bf16": 5e-2}
VARIANTS = {"dense": {"skip_zeros": False}, "classical": {"strassen": False}, "bf16": {"precision": "bf16"}}

TITLES = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "mobilenetv2": "MobileNetV2",
    "minilm": "MiniLM, 128 tokens",
    "vit": "ViT-base",
    "dinov2": "DINOv2-small",
    "whisper-encoder": "Whisper-tiny's encoder",
    "lstm": "LSTM, 2 layers of 256, both ways",
    "r3d18": "R3D-18",
    "deeplabv3": "DeepLabV3",
    "vit:classical": "ViT-base, `strassen` off",
    "resnet50:dense": "ResNet-50, `skip_zeros` off",
    "resnet18-batch8": "ResNet-18, batch 8",
    "resnet18-dilated": "ResNet-18, dilated",
    "resnext50": "ResNeXt-50",
    "densenet121": "DenseNet-121",
    "rexnet": "ReXNet",
    "efficientnet-b0": "EfficientNet-B0",
    "minilm-19": "MiniLM, 19 tokens",
    "minilm-384": "MiniLM, 384 tokens",
    "resnet50:bf16": "ResNet-50, `bf16`",
    "mobilenetv2:bf16": "MobileNetV2, `bf16`",
    "minilm:bf16": "MiniLM, 128 tokens, `bf16`",
    "vit:bf16": "ViT-base, `bf16`",
}


@dataclass(frozen=True)
class Result:
    title: str
    seconds: dict[tuple[str, int], float]
    """By run time and threads."""
    flops: int
    error: float
    precision: str

    def ratio(self, threads: int) -> float:
        return self.seconds["Graft", threads] / min(self.seconds[peer, threads] for peer in PEERS)

    def row(self, peak: float) -> list[str]:
        cells = [self.title]
        for threads in THREADS:
            cells.append(" / ".join(f"{self.seconds[name, threads] * 1e3:.1f}" for name in ("Graft", *PEERS)))
            cells.append(f"**{self.ratio(threads):.2f}**")
        one, two = (self.seconds["Graft", threads] for threads in THREADS)
        return [*cells, f"{one / two:.2f}", f"{self.flops / one / peak:.0%}", f"{self.error:.0e}"]


def nominal_flops(module: ir.Module) -> int:
    """Of the products, as the model defines them: before Winograd's method or skipped zeros save any."""
    canonical = lower(module_of(module), Options(), until="canonicalize")
    return sum(op.work() for op in canonical.walk() if isinstance(op, nn.Conv | nn.MatMul | nn.Attention))


def _first_output(model: ir.Model, inputs: dict[str, np.ndarray]) -> np.ndarray:
    return next(iter(model.run(inputs).values()))


def measure(case: str, rounds: int) -> Result:
    name, _, variant = case.partition(":")
    path, inputs = model_path(name), model_inputs(name)
    module = ir.load(path, shapes={key: value.shape for key, value in inputs.items()})
    target, precision = {"kind": "llvm", **VARIANTS.get(variant, {})}, "bf16" if variant == "bf16" else "f32"
    starters = PEERS | {"OpenVINO": partial(peers.openvino, precision=precision)}
    runners: dict[tuple[str, int], peers.Runner] = {}
    for threads in THREADS:
        runners["Graft", threads] = partial(_first_output, ir.compile(module, target=target, threads=threads), inputs)
        runners |= {(peer, threads): start(path, inputs, threads) for peer, start in starters.items()}
    wanted = runners["ONNX Runtime", 1]()
    error = max(np.abs(runners["Graft", threads]() - wanted).max() for threads in THREADS) / np.abs(wanted).max()
    # A shared machine's other tenants only ever add time, by up to half, so the quickest tenth of the runs counts.
    times = peers.interleaved_times(runners, rounds, seconds=0.1)
    seconds = {key: statistics.quantiles(samples, n=10, method="inclusive")[0] for key, samples in times.items()}
    return Result(TITLES[case], seconds, nominal_flops(module), float(error), precision)


def tiny_rows(rounds: int) -> tuple[list[list[str]], float]:
    times = {name: tiny.measure(name, rounds) for name in tiny.MODELS}
    mean = statistics.geometric_mean(ours / theirs for ours, theirs in times.values())
    rows = [
        [f"MLPerf Tiny `{name}`", f"{ours / 1e3:.3f} / LiteRT {theirs / 1e3:.3f}", f"**{ours / theirs:.2f}**"]
        for name, (ours, theirs) in times.items()
    ]
    return [*rows, ["MLPerf Tiny, geometric mean", "", f"**{mean:.2f}**"]], mean


def table(rows: list[list[str]], peak: float) -> str:
    head = ["Model", "1 thread, ms", "Ratio", "2 threads, ms", "Ratio", "2 over 1", "Of peak", "Error"]
    lines = [head, ["---", *["--:"] * (len(head) - 1)], *(row + [""] * (len(head) - len(row)) for row in rows)]
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{cpu[1] if cpu else 'an unnamed CPU'} ({native_machine().cpu})"
    note = f"Measured on {machine}, where one core peaks at {peak / 1e9:.0f} GFLOP/s."
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", note])


def write(text: str, ratios: dict[str, list[float]]) -> None:
    """Replace the table for this kind of CPU, or add one before the others."""
    machine, page = native_machine(), DOCS / "performance.md"
    kind = "AVX-512" if machine.has("avx512f") else "AVX2" if machine.has("avx2") else machine.triple.split("-")[0]
    chart = f"performance-{kind.lower().replace('-', '')}.svg"
    start = f"<!-- table: {kind} -->\n"
    section = f"{start}### With {kind}\n\n{text}\n\n![The ratios of the table, as bars]({chart})\n<!-- end -->\n\n"
    before = page.read_text()
    place = re.search(rf"(?s){start}.*?<!-- end -->\n\n", before) or re.search("(?=<!-- table: )", before)
    assert place is not None
    page.write_text(before[: place.start()] + section + before[place.end() :])
    draw(ratios, DOCS / chart)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"tiny, or one of {', '.join(TITLES)}")
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--write", action="store_true", help="update docs/performance.md and its chart")
    options = parser.parse_args()
    suited = [case for case in TITLES if "bf16" not in case or native_machine().has("avx512bf16")]
    cases = options.models or [*suited, *["tiny"] * public_data("mlperf-tiny").is_dir()]
    if unknown := set(cases) - {*TITLES, "tiny"}:
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")

    peak, results = peak_flops(), []
    for case in filter(TITLES.__contains__, cases):
        results.append(measure(case, options.rounds))
        peak = max(peak, peak_flops())
        print(*results[-1].row(peak), sep="  ", file=sys.stderr)
    rows = [result.row(peak) for result in results]
    ratios = {result.title.replace("`", ""): [result.ratio(threads) for threads in THREADS] for result in results}
    if "tiny" in cases:
        more, mean = tiny_rows(3 * options.rounds)
        rows, ratios["MLPerf Tiny"] = rows + more, [mean]
    print(text := table(rows, peak))
    if wrong := [result.title for result in results if not result.error <= TOLERANCES[result.precision]]:
        raise SystemExit(f"the error is over its limit on {', '.join(wrong)}")
    if options.write:
        write(text, ratios)


if __name__ == "__main__":
    main()

"""ONNX models with unsigned 8-bit activations, from ONNX Runtime's quantiser, beside ONNX Runtime.

Run as `python -m benchmarks.quantized`. The errors are against the float model, as root mean squares relative to its
output's. They are the quantiser's, and show that both run times compute the same thing.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization

import ir
from benchmarks.models import model_inputs, model_path, models_folder
from benchmarks.peers import interleaved_medians, onnx_runtime

CASES = ("resnet18:qdq", "resnet50:qdq", "mobilenetv2:qdq", "minilm:qdq", "minilm:dynamic")


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, name):
        self._samples = iter([model_inputs(name)])

    def get_next(self):
        return next(self._samples, None)


def quantized_path(name: str, form: str) -> Path:
    path = models_folder() / f"{name}-{form}.onnx"
    if not path.exists():
        source, partly = model_path(name), path.with_suffix(".partial.onnx")
        # Without the narrower range, ONNX Runtime's AVX2 kernels saturate.
        options = {"weight_type": quantization.QuantType.QInt8, "reduce_range": True}
        if form == "dynamic":
            quantization.quantize_dynamic(source, partly, per_channel=True, **options)
        else:
            # MiniLM's opset is too old for a scale on each channel.
            options |= {"op_types_to_quantize": ["MatMul"]} if name.startswith("minilm") else {"per_channel": True}
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(source, partly, Calibration(name), activation_type=unsigned, **options)
        partly.replace(path)
    return path


def measure(case: str, threads: int, rounds: int) -> str:
    name, form = case.split(":")
    path, inputs = quantized_path(name, form), model_inputs(name)
    model = ir.compile(path, threads=threads, shapes={key: value.shape for key, value in inputs.items()})
    runners = {"ours": partial(model, *inputs.values()), "theirs": onnx_runtime(path, inputs, threads)}
    exact = onnx_runtime(model_path(name), inputs, threads)()
    errors = [f"{np.linalg.norm(run() - exact) / np.linalg.norm(exact):.3f}" for run in runners.values()]
    ours, theirs = (1000 * seconds for seconds in interleaved_medians(runners, rounds).values())
    return f"| {name}, {form} | {threads} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} | {' | '.join(errors)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="MODEL:FORM", help="FORM is qdq or dynamic")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    print("| Model | Threads | Graft, ms | ONNX Runtime, ms | Ratio | Graft's error | ONNX Runtime's |")
    print("|---|" + "--:|" * 6)
    for case in options.cases:
        for threads in options.threads:
            print(measure(case, threads, options.rounds), flush=True)


if __name__ == "__main__":
    main()

"""Quantised ONNX models beside ONNX Runtime, OpenVINO, and Graft on the float model.

Run as `python -m benchmarks.quantized`. The errors are against the float model, as root mean squares relative to its
output's. They are the quantiser's, so one that stands out shows that a run time's sums saturate.
"""

import argparse
import importlib.util
import logging
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import ir
from benchmarks.models import MINILM, model_inputs, model_path, models_folder
from benchmarks.peers import interleaved_medians, onnx_runtime, openvino, print_table

CASES = ("resnet50:qdq", "mobilenetv2:qdq", "efficientnet-b0:qdq", "minilm:published", "t5-encoder:dynamic")

# Without the narrower range, ONNX Runtime's AVX2 kernels saturate.
_WEIGHTS = {"weight_type": QuantType.QInt8, "per_channel": True, "reduce_range": True}
_STATIC = {
    "qdq": {},
    "qdq-signed": {"activation_type": QuantType.QInt8},
    "qdq-per-tensor": {"per_channel": False},
    "qdq-8-bit": {"reduce_range": False},
    "operators": {"quant_format": QuantFormat.QOperator},
}
_OWN = {
    "own": {"scheme": "int8"},
    "own-7-bit": {"scheme": "int8", "constraints": ir.api.Quantization(unsigned=True, reduce_range=True)},
    "own-dynamic": {"scheme": "int8-dynamic"},
}
"""Graft runs what `ir.quantize` makes, and the peers run ONNX Runtime's file of the same kind."""
FORMS = (*_STATIC, "dynamic", "published", *_OWN)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, name):
        self._samples = iter([model_inputs(name)])

    def get_next(self):
        return next(self._samples, None)


def quantized_path(name: str, form: str) -> Path:
    if form in _OWN:
        form = "dynamic" if form == "own-dynamic" else "qdq"
    path = models_folder() / f"{name}-{form}.onnx"
    if not path.exists():
        source, partly = model_path(name), path.with_suffix(".partial.onnx")
        if form == "published":
            from huggingface_hub import hf_hub_download

            shutil.copyfile(hf_hub_download({"minilm": MINILM}[name], "onnx/model_quantized.onnx"), partly)
        elif form == "dynamic":
            quantization.quantize_dynamic(source, partly, **_WEIGHTS)
        else:
            options = _WEIGHTS | {"activation_type": QuantType.QUInt8} | _STATIC[form]
            if name.startswith("minilm"):  # Its opset is too old for a scale on each channel.
                options |= {"op_types_to_quantize": ["MatMul"], "per_channel": False}
            quantization.quantize_static(source, partly, Calibration(name), **options)
        partly.replace(path)
    return path


def measure(case: str, threads: int, options: argparse.Namespace) -> list[str]:
    name, form = case.split(":")
    path, inputs = quantized_path(name, form), model_inputs(name)
    shapes = None if options.open else {key: value.shape for key, value in inputs.items()}

    def graft(source):
        return partial(ir.compile(source, options.target, threads=threads, shapes=shapes), *inputs.values())

    samples = None if form == "own-dynamic" else [inputs]
    source = ir.quantize(model_path(name), samples, **_OWN[form]) if form in _OWN else path
    runners = {"ours": graft(source), "theirs": onnx_runtime(path, inputs, threads)}
    if importlib.util.find_spec("openvino"):
        runners["openvino"] = openvino(path, inputs, threads)
    exact = onnx_runtime(model_path(name), inputs, threads)()
    errors = [f"{np.linalg.norm(run() - exact) / np.linalg.norm(exact):.3f}" for run in runners.values()]
    times = interleaved_medians(runners | {"float": graft(model_path(name))}, options.rounds)
    shown = [f"{1000 * times[key]:.1f}" if key in times else "" for key in ("ours", "theirs", "openvino", "float")]
    return [f"{name}, {form}", str(threads), *shown, f"{times['ours'] / times['theirs']:.2f}", " / ".join(errors)]


def rows(options: argparse.Namespace):
    yield ["Model", "Threads", "Graft, ms", "ONNX Runtime", "OpenVINO", "Graft in float", "Ratio", "Errors"]
    for case in options.cases:
        for threads in options.threads:
            yield measure(case, threads, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="MODEL:FORM", help=f"forms: {', '.join(FORMS)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--target", help="for Graft only, such as x86-64-v3")
    parser.add_argument("--open", action="store_true", help="compile once for every size that the model allows")
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    print_table(rows(parser.parse_args()))


if __name__ == "__main__":
    main()

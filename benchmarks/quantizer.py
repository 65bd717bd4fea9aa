"""How close `ir.quantize` keeps trained models to their float selves, beside ONNX Runtime's quantiser.

Run as `python -m benchmarks.quantizer`; it needs scikit-image, scikit-learn and tokenizers. Both quantisers see the
same samples, and are judged on others: crops of other photographs, and other sentences of Python's reference manual.
An error is the root mean square of the output's difference from the float model's, relative to that output's.
"""

import argparse
import logging
import re
import tempfile
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

import ir
from benchmarks.models import MINILM, model_path

CASES = ("resnet18", "resnet50", "mobilenetv2-trained", "minilm", "minilm:int8-dynamic", "minilm:int4")
METHODS = ("MinMax", "Percentile")
PHOTOGRAPHS = {
    "calibration": ("astronaut", "coffee", "china.jpg", "immunohistochemistry"),
    "evaluation": ("chelsea", "rocket", "flower.jpg", "stereo_motorcycle"),
}
TOKENS = 32


def photograph(name):
    import skimage.data
    from sklearn.datasets import load_sample_image

    pixels = load_sample_image(name) if name.endswith(".jpg") else getattr(skimage.data, name)()
    return pixels[0] if isinstance(pixels, tuple) else pixels


@cache
def crops(purpose, count):
    from PIL import Image

    random, samples = np.random.default_rng(0), []
    photographs = [photograph(name) for name in PHOTOGRAPHS[purpose]]
    for number in range(count):
        pixels = photographs[number % len(photographs)]
        side = int(min(pixels.shape[:2]) * random.uniform(0.6, 1))
        top, left = (random.integers(size - side + 1) for size in pixels.shape[:2])
        square = np.asarray(Image.fromarray(pixels[top : top + side, left : left + side]).resize((224, 224))) / 255
        image = (square - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        samples.append({"image": image.transpose(2, 0, 1)[None].astype(np.float32, order="C")})
    return samples


@cache
def sentences(purpose, count):
    """All of one length, which ONNX Runtime's histograms need."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(MINILM)
    tokenizer.enable_truncation(TOKENS)
    tokenizer.no_padding()
    found = sorted(set(re.findall(r"[A-Z][A-Za-z ,-]{130,400}\.", " ".join(" ".join(topics.values()).split()))))
    encoded = [ids for sentence in found if len(ids := tokenizer.encode(sentence).ids) == TOKENS]
    chosen = [np.array([ids]) for ids in encoded[purpose == "evaluation" :: 2][:count]]
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids} for ids in chosen]


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._samples = iter(samples)

    def get_next(self):
        return next(self._samples, None)


def peer_models(name, scheme, samples, folder, methods):
    """ONNX Runtime's, with a scale for each channel and all eight bits of the weights."""
    source, path = folder / "float.onnx", folder / "quantized.onnx"
    model = onnx.load(model_path(name))
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, source)
    weights = {"weight_type": quantization.QuantType.QInt8, "per_channel": True}
    if scheme == "int8-dynamic":
        quantization.quantize_dynamic(source, path, op_types_to_quantize=["MatMul"], **weights)
        yield path
    elif scheme == "int4":
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        peer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
        peer.process()
        onnx.save(peer.model.model, path)
        yield path
    else:
        options = {"activation_type": quantization.QuantType.QUInt8, **weights}
        if name == "minilm":
            # As Graft does: only the products with weights, whose results stay floats.
            exact = {"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]}
            options |= {"op_types_to_quantize": ["MatMul"], "extra_options": exact}
        for method in methods:
            calibration = quantization.CalibrationMethod[method]
            quantization.quantize_static(source, path, Reader(samples), calibrate_method=calibration, **options)
            yield path


def peer_outputs(path, samples):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Otherwise its AVX2 kernels saturate, which is no fault of its quantiser.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    return np.stack([session.run(None, sample)[0] for sample in samples])


def measure(case, count, methods):
    name, _, scheme = case.partition(":")
    scheme, draw = scheme or "int8", sentences if name == "minilm" else crops
    seen, unseen = draw("calibration", count), draw("evaluation", count)
    exact = peer_outputs(model_path(name), unseen)

    def error(outputs):
        return f"{np.linalg.norm(outputs - exact) / np.linalg.norm(exact):.3f}"

    model = ir.compile(ir.quantize(model_path(name), seen if scheme == "int8" else None, scheme=scheme), threads=1)
    ours = error(np.stack([next(iter(model.run(sample).values())) for sample in unseen]))
    with tempfile.TemporaryDirectory() as folder:
        peers = peer_models(name, scheme, seen, Path(folder), methods) if methods else ()
        theirs = [error(peer_outputs(path, unseen)) for path in peers]
    return f"| {name} | {scheme} | {ours} | {' / '.join(theirs)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="MODEL[:SCHEME]")
    parser.add_argument("--samples", type=int, default=16, help="to calibrate on, and as many to judge on")
    parser.add_argument("--methods", nargs="*", default=METHODS, help="ONNX Runtime's; none leaves it out")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    print(f"| Model | Scheme | Graft | ONNX Runtime: {' / '.join(options.methods)} |\n|---|---|--:|--:|")
    for case in options.cases:
        print(measure(case, options.samples, options.methods), flush=True)


if __name__ == "__main__":
    main()

"""The products of a decoder alone, with weights in each format, beside ONNX Runtime.

Run as `python -m benchmarks.weights`. The weights are random, in the shapes of SmolLM2-135M. One compilation serves
every number of rows. For one row, the last column is the rate at which Graft reads the weights.
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import ir
from benchmarks.models import models_folder
from benchmarks.peers import interleaved_medians, onnx_runtime_session

WIDTH, PROJECTIONS, HIDDEN, VOCABULARY, LAYERS, BLOCK = 576, 960, 1536, 49152, 30, 32
BLOCK_FORMATS = {"int4": (4, 4), "int8": (8, 4), "int4-exact": (4, 0)}
"""The bits and the `accuracy_level` of each."""
FORMATS = (*BLOCK_FORMATS, "f16", "f32")


class Products:
    def __init__(self, format):
        self.format, self.random, self.nodes, self.weights = format, np.random.default_rng(0), [], []

    def node(self, op, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.weight(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weight(self, array):
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def layer(self, x, depth, columns):
        size = 0.3 / depth**0.5
        if self.format not in BLOCK_FORMATS:
            matrix = (self.random.random((depth, columns), np.float32) - 0.5) * size
            if self.format == "f16":
                matrix = self.node("Cast", matrix.astype(np.float16), to=TensorProto.FLOAT)
            return self.node("MatMul", x, matrix)
        bits, level = BLOCK_FORMATS[self.format]
        codes = self.random.integers(0, 256, (columns, depth // BLOCK, BLOCK * bits // 8), np.uint8)
        scales = (self.random.random(codes.shape[:2], np.float32) - 0.5) * size / 2 ** (bits - 2)
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": BLOCK, "accuracy_level": level}
        return self.node("MatMulNBits", x, codes, scales, domain="com.microsoft", **sizes)

    def model(self):
        x = "x"
        for _ in range(LAYERS):
            heads = self.node("Slice", self.layer(x, WIDTH, PROJECTIONS), *np.array([[0], [WIDTH], [1]]))
            x = self.node("Add", x, self.layer(heads, WIDTH, WIDTH))
            gate, up = self.layer(x, WIDTH, HIDDEN), self.layer(x, WIDTH, HIDDEN)
            gated = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
            x = self.node("Add", x, self.layer(gated, HIDDEN, WIDTH))
        ports = (("x", WIDTH), (self.layer(x, WIDTH, VOCABULARY), VOCABULARY))
        ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", size])] for name, size in ports)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "products", *ends, self.weights)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def model_path(format) -> Path:
    path = models_folder() / f"products-{format}.onnx"
    if not path.exists():
        onnx.save(Products(format).model(), path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 128])
    parser.add_argument("--target", default="llvm")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print("| Weights | Threads | Rows | Graft, ms | ONNX Runtime, ms | Ratio | GB/s |\n" + "|---|" + "--:|" * 6)
    for format, threads in itertools.product(arguments.formats, arguments.threads):
        path = model_path(format)
        model, peer = ir.compile(path, arguments.target, threads=threads), onnx_runtime_session(path, threads)
        for rows in arguments.rows:
            inputs = {"x": np.random.default_rng(1).standard_normal((rows, WIDTH), np.float32)}
            (found,), (wanted,) = model.run(inputs).values(), peer.run(None, inputs)
            np.testing.assert_allclose(found, wanted, atol=0.02 * abs(wanted).max())
            runners = {"ours": partial(model.run, inputs), "peer": partial(peer.run, None, inputs)}
            ours, theirs = interleaved_medians(runners, arguments.rounds).values()
            rate = f"{path.stat().st_size / ours / 1e9:.0f}" * (rows == 1)
            figures = f"{ours * 1e3:.2f} | {theirs * 1e3:.2f} | {ours / theirs:.2f} | {rate}"
            print(f"| {format} | {threads} | {rows} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

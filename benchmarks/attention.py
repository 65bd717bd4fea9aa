"""Attention alone, for SmolLM2's 30 layers, beside ONNX Runtime's `GroupQueryAttention` on a cache that it updates.

Run as `python -m benchmarks.attention` on idle cores.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import ir
from benchmarks import peers

LAYERS, HEADS, KEY_HEADS, DEPTH, ROOM = 30, 9, 3, 64, 2304
CACHES = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
WIDTH = (HEADS + 2 * KEY_HEADS) * DEPTH


def _model() -> onnx.ModelProto:
    """The layers are independent, and read one packed input."""
    info, angles = helper.make_tensor_value_info, np.random.default_rng(0).random((ROOM, DEPTH // 2), np.float32)
    tables = [numpy_helper.from_array(turn(angles), turn.__name__) for turn in (np.cos, np.sin)]
    options = {"domain": "com.microsoft", "num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1}
    nodes = [
        helper.make_node(
            "GroupQueryAttention",
            ["packed", "", "", f"past.{layer}.key", f"past.{layer}.value", "last", "total", "cos", "sin"],
            [f"y{layer}", f"present.{layer}.key", f"present.{layer}.value"],
            **options,
        )
        for layer in range(LAYERS)
    ]
    inputs = [info("packed", TensorProto.FLOAT, [1, "sequence", WIDTH])]
    inputs += [info("last", TensorProto.INT32, [1]), info("total", TensorProto.INT32, [])]
    inputs += [info(f"past.{name}", TensorProto.FLOAT, [1, KEY_HEADS, "past", DEPTH]) for name in CACHES]
    outputs = [info(name, TensorProto.FLOAT, None) for node in nodes for name in node.output]
    graph = helper.make_graph(nodes, "attention", inputs, outputs, tables)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class _Peer:
    """Its past and its present are one buffer, as in ONNX Runtime GenAI."""

    def __init__(self, path: Path, threads: int) -> None:
        self.session = peers.onnx_runtime_session(path, threads)
        self.binding = self.session.io_binding()
        self.rooms = [np.zeros((1, KEY_HEADS, ROOM, DEPTH), np.float32) for _ in CACHES]

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        self.binding.clear_binding_outputs()
        for name, array in inputs.items():
            self.binding.bind_cpu_input(name, array)
        for layer in range(LAYERS):
            self.binding.bind_output(f"y{layer}")
        for name, room in zip(CACHES, map(onnxruntime.OrtValue.ortvalue_from_numpy, self.rooms), strict=True):
            self.binding.bind_ortvalue_input(f"past.{name}", room)
            self.binding.bind_ortvalue_output(f"present.{name}", room)
        self.session.run_with_iobinding(self.binding)
        return {"y0": self.binding.get_outputs()[0].numpy()}


def _measure(runners: list[Any], start: int, count: int, calls: int) -> list[list[float]]:
    """The seconds that each runner takes for `calls` of `count` tokens, after `start` of them."""
    packed = np.random.default_rng(start).standard_normal((calls, 1, count, WIDTH), np.float32)
    seconds, results = [[] for _ in runners], []
    for own, runner in zip(seconds, runners, strict=True):
        time.sleep(peers.SETTLE_SECONDS)
        for number, tokens in enumerate(packed, 1):
            total = start + number * count
            inputs = {"packed": tokens, "last": np.array([total - 1], np.int32), "total": np.array(total, np.int32)}
            began = time.perf_counter()
            result = runner.run(inputs)["y0"]
            own.append(time.perf_counter() - began)
        results.append(result)
    np.testing.assert_allclose(*results, atol=1e-4)
    return seconds


def table(path: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    yield ["Work", "Threads", "Graft, ms", "ONNX Runtime, ms", "Ratio"]
    for threads in options.threads:
        model = ir.compile(path, options.target, threads, carry={"present.*": "past.*"})
        runners, prompts = [model, _Peer(path, threads)], []
        for _ in range(5):
            model.state.reset()
            prompts.append(_measure(runners, 0, 128, 1))
        samples = {"A prompt of 128": np.hstack(prompts), "A token after it": _measure(runners, 128, 1, 32)}
        _measure(runners, 160, 236, 8)
        samples["A token at 2,048"] = np.hstack([_measure(runners, 2048 + 12 * turn, 1, 12) for turn in range(4)])
        for work, seconds in samples.items():
            ours, theirs = 1e3 * np.median(seconds, 1)
            yield [work, str(threads), f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--target")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(_model(), path := Path(folder, "attention.onnx"))
        peers.print_table(table(path, parser.parse_args()))


if __name__ == "__main__":
    main()

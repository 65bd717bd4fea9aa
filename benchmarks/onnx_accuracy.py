"""Whole models against ONNX Runtime: ONNX's light models, exports by both PyTorch exporters, and one over 2 GB.

`python -m benchmarks.onnx_accuracy [NAME...]` checks them all, or those named. Exports are made on first use into
`IR_BENCH_MODELS`, which needs `torch`, `transformers` and `onnxscript`; `--export` only makes them.
"""

from __future__ import annotations

import math
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks.models import models_folder

TOLERANCE = 1e-4
"""For the greatest error, as a share of the greatest value, or of 1 if that is less."""

LIGHT = {path.stem: path for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/light_*.onnx"))}
CHECKPOINTS = {
    "distilbert": "distilbert/distilbert-base-uncased",
    "distilgpt2": "distilbert/distilgpt2",
    "vit": "google/vit-base-patch16-224",
    "whisper": "openai/whisper-tiny",
}
EXPORTS = [f"{name}-{exporter}" for name in CHECKPOINTS for exporter in ("torchscript", "dynamo")]
LARGE = "over-2-gb"
NAMES = [*LIGHT, *EXPORTS, LARGE]


def _example(name: str) -> dict[str, Any]:
    random = np.random.default_rng(0)
    if name == "vit":
        return {"pixel_values": random.standard_normal((1, 3, 224, 224), np.float32)}
    if name == "whisper":
        return {"input_features": random.uniform(-1, 1, (1, 80, 3000)).astype(np.float32)}
    return {"input_ids": random.integers(1000, 30000, (2, 40)), "attention_mask": 1 * (np.arange(40) < [[40], [29]])}


def _export(name: str, exporter: str, path: Path) -> None:
    import torch
    import transformers

    kinds = {"distilgpt2": transformers.AutoModelForCausalLM, "vit": transformers.AutoModelForImageClassification}
    network = kinds.get(name, transformers.AutoModel).from_pretrained(CHECKPOINTS[name])
    network.config.use_cache = False
    example = _example(name)

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = network.encoder if name == "whisper" else network

        def forward(self, *inputs: Any) -> Any:
            return self.network(**dict(zip(example, inputs, strict=True)))[0]

    tensors = tuple(map(torch.from_numpy, example.values()))
    torch.onnx.export(FirstOutput().eval(), tensors, path, input_names=list(example), dynamo=exporter == "dynamo")


def exported(name: str) -> Path:
    folder = models_folder() / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=folder.parent))
        model, exporter = name.split("-")
        _export(model, exporter, partial / "model.onnx")
        partial.replace(folder)
    return folder / "model.onnx"


def _with_random_weights(path: Path) -> onnx.ModelProto:
    """The light models fill their weights with one number, and end in a softmax; both would hide an error."""
    model, random = onnx.load(path), np.random.default_rng(0)
    graph = model.graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    factors = {name for node in graph.node if node.op_type == "BatchNormalization" for name in node.input[1::3]}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, name = stored[node.input[0]].tolist(), node.output[0]
        weights = random.standard_normal(shape, np.float32)
        weights *= math.sqrt(2 / math.prod(shape[1:])) if len(shape) > 1 else 0.2
        graph.initializer.append(onnx.numpy_helper.from_array(abs(weights) + 0.7 if name in factors else weights, name))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.output.append(onnx.helper.make_tensor_value_info(graph.node[-1].input[0], onnx.TensorProto.FLOAT, None))
        del graph.output[0]
    model.ir_version = max(model.ir_version, 4)
    return model


def _save_large(path: Path) -> dict[str, Any]:
    """A language model's tied embedding and head, in one tensor of 2.2 GB. Gives inputs that reach both its ends."""
    words, depth, helper, types = 135_001, 4096, onnx.helper, onnx.TensorProto
    block = np.random.default_rng(0).standard_normal(10_000_019, np.float32) / 8
    with path.with_name("weights.bin").open("wb") as file:
        for start in range(0, words * depth, block.size):
            block[: words * depth - start].tofile(file)
    table = types(name="table", data_type=types.FLOAT, dims=[words, depth], data_location=types.EXTERNAL)
    table.external_data.add(key="location", value="weights.bin")
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["vectors"]),
        helper.make_node("Gemm", ["vectors", "table"], ["logits"], transB=1),
    ]
    ids = helper.make_tensor_value_info("ids", types.INT64, [3])
    logits = helper.make_tensor_value_info("logits", types.FLOAT, None)
    graph = helper.make_graph(nodes, "large", [ids], [logits], [table])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10), path)
    return {"ids": np.array([0, words // 2, words - 1])}


def _error(path: Path, inputs: dict[str, Any] | None) -> float:
    import onnxruntime

    import ir

    onnxruntime.set_default_logger_severity(3)
    peer = onnxruntime.InferenceSession(path)
    random = np.random.default_rng(0)
    inputs = inputs or {each.name: random.standard_normal(each.shape, np.float32) for each in peer.get_inputs()}
    (expected,), (found,) = peer.run(None, inputs), ir.compile(path).run(inputs).values()
    return float(abs(found - expected).max() / max(abs(expected).max(), 1))


def main(*arguments: str) -> int:
    names = [name for name in arguments if name != "--export"] or NAMES
    if unknown := set(names) - set(NAMES):
        sys.exit(f"unknown model '{unknown.pop()}'; choose from {', '.join(NAMES)}")
    if "--export" in arguments:
        print(*(exported(name) for name in names if name in EXPORTS), sep="\n")
        return 0
    os.environ["IR_CACHE_BYTES"] = "0"
    failures = 0
    print("| Model | Difference |\n|---|---|")
    for name in names:
        if name in EXPORTS:
            error = _error(exported(name), _example(name.split("-")[0]))
        else:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "model.onnx")
                if name in LIGHT:
                    onnx.save(_with_random_weights(LIGHT[name]), path)
                error = _error(path, _save_large(path) if name == LARGE else None)
        failures += not error <= TOLERANCE
        print(f"| {name} | {error:.1e}{'' if error <= TOLERANCE else ', TOO LARGE'} |", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

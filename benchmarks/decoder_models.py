"""Decoders with a cache of keys and values, built or exported on first use into `IR_BENCH_MODELS`.

Each takes `input_ids` and `past_key_values.*`, and gives `logits` and `present.*`. Whisper and T5 also take the keys
and values of their encoder's output as `past_key_values.N.encoder.*`, which the model `NAME-encoder` gives.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.models import models_folder

REPOSITORIES = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilgpt2": "distilbert/distilgpt2",
    "whisper-tiny": "openai/whisper-tiny",
    "t5-small": "google-t5/t5-small",
}
_PARTS = ("key", "value")


def decoder_path(name: str) -> Path:
    """The ONNX file of one of `REPOSITORIES`, as PyTorch's dynamo exporter writes it.

    A suffix asks for another form: `-torchscript` for the older exporter's, `-int4` or `-fp32` for ONNX Runtime
    GenAI's, and `-encoder` for the other half of Whisper or T5.
    """
    folder = models_folder() / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            partial = Path(scratch, name)
            partial.mkdir()
            _make(name, partial / "model.onnx")
            partial.replace(folder)
    return folder / "model.onnx"


def _make(name: str, path: Path) -> None:
    model, form = (name, "dynamo") if name in REPOSITORIES else name.rsplit("-", 1)
    if form in ("int4", "fp32"):
        _build_for_genai(model, form, path.parent)
    elif form == "encoder":
        _export_encoder(model, path)
    else:
        export_decoder(_network(model), path, dynamo=form == "dynamo")


def _build_for_genai(model: str, precision: str, folder: Path) -> None:
    from huggingface_hub import snapshot_download

    source = snapshot_download(REPOSITORIES[model], allow_patterns=["*.json", "*.txt", "*.safetensors"])
    options = ["-i", source, "-o", str(folder), "-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"]
    subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True, cwd=folder.parent)


def _network(model: str) -> Any:
    import torch
    import transformers

    loaders = {"whisper-tiny": "AutoModelForSpeechSeq2Seq", "t5-small": "AutoModelForSeq2SeqLM"}
    loader = getattr(transformers, loaders.get(model, "AutoModelForCausalLM"))
    return loader.from_pretrained(REPOSITORIES[model], dtype=torch.float32).eval()


def _cache_names(prefix: str, layers: int, side: str = "") -> list[str]:
    return [f"{prefix}.{layer}.{side}{part}" for layer in range(layers) for part in _PARTS]


def _flattened(cache: Any) -> list[Any]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def _cache_of(tensors: Any) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys[:, :, :0], values[:, :, :0], layer)
        cache.layers[layer].keys, cache.layers[layer].values = keys, values
    return cache


def _export(
    network: Any,
    forward: Any,
    inputs: dict[str, tuple[Any, dict[int, str]]],
    outputs: list[str],
    path: Path,
    dynamo: bool,
) -> None:
    """`inputs` has an example of each, and the names of its open axes."""
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *tensors: Any) -> Any:
            return forward(*tensors)

    examples, axes = zip(*inputs.values(), strict=True)
    options = {"dynamic_shapes": (axes,)} if dynamo else {"dynamic_axes": dict(zip(inputs, axes, strict=True))}
    names = {"input_names": list(inputs), "output_names": outputs}
    with torch.no_grad():
        torch.onnx.export(Wrapper().eval(), examples, path, opset_version=18, dynamo=dynamo, **names, **options)


def export_decoder(network: Any, path: Path, dynamo: bool = True) -> None:
    """Export one of `transformers`' language models, or the decoder of one that has an encoder."""
    import torch
    from transformers import EncoderDecoderCache

    config, has_encoder = network.config, network.config.is_encoder_decoder
    layers, heads = config.num_hidden_layers, config.num_attention_heads
    depth = getattr(config, "head_dim", None) or config.hidden_size // heads
    heads = getattr(config, "num_key_value_heads", None) or heads
    side = "decoder." if has_encoder else ""

    def cache(names: list[str], length: int, label: str) -> dict[str, Any]:
        return {name: (torch.randn(2, heads, length, depth), {0: "batch_size", 2: label}) for name in names}

    def decode(ids: Any, mask: Any, *past: Any) -> Any:
        result = network(input_ids=ids, attention_mask=mask, past_key_values=_cache_of(past))
        return result.logits, *_flattened(result.past_key_values)

    def decode_with_encoder(ids: Any, *past: Any) -> Any:
        both = EncoderDecoderCache(_cache_of(past[: 2 * layers]), _cache_of(past[2 * layers :]))
        both.is_updated = dict.fromkeys(range(layers), True)
        encoded = past[-1].transpose(1, 2).flatten(2)  # Only its shape is used.
        result = network(decoder_input_ids=ids, encoder_outputs=(encoded,), past_key_values=both)
        return result.logits, *_flattened(result.past_key_values.self_attention_cache)

    inputs = {"input_ids": (torch.randint(100, (2, 3)), {0: "batch_size", 1: "sequence_length"})}
    if not has_encoder:
        inputs["attention_mask"] = torch.ones(2, 8, dtype=torch.int64), {0: "batch_size", 1: "total_sequence_length"}
    inputs |= cache(_cache_names("past_key_values", layers, side), 5, "past_sequence_length")
    if has_encoder:
        inputs |= cache(_cache_names("past_key_values", layers, "encoder."), 7, "encoder_sequence_length")
    outputs = ["logits", *_cache_names("present", layers, side)]
    _export(network, decode_with_encoder if has_encoder else decode, inputs, outputs, path, dynamo)


def _export_encoder(model: str, path: Path) -> None:
    import torch

    network = _network(model)
    if model == "whisper-tiny":
        inputs = {"input_features": (torch.randn(2, 80, 3000), {0: "batch_size"})}
        projections = [(each.encoder_attn.k_proj, each.encoder_attn.v_proj) for each in network.model.decoder.layers]
    else:
        inputs = {"input_ids": (torch.randint(100, (2, 7)), {0: "batch_size", 1: "encoder_sequence_length"})}
        crossings = [block.layer[1].EncDecAttention for block in network.decoder.block]
        projections = [(each.k, each.v) for each in crossings]

    def encode(source: Any) -> Any:
        encoded, heads = network.get_encoder()(source)[0], network.config.num_attention_heads
        return tuple(each(encoded).unflatten(2, (heads, -1)).transpose(1, 2) for pair in projections for each in pair)

    _export(network, encode, inputs, _cache_names("past_key_values", len(projections), "encoder."), path, dynamo=True)


if __name__ == "__main__":
    for requested in sys.argv[1:]:
        print(decoder_path(requested))

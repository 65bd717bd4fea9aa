"""Graft and its peers as decoders with one interface: `reset`, and `feed`, which takes tokens and gives logits."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import ir
from benchmarks import peers
from benchmarks.decoder_models import REPOSITORIES
from benchmarks.models import models_folder

CARRY = {"present.*": "past_key_values.*"}
LONGEST = 2560


class Graft:
    def __init__(self, path: Path, threads: int, target: str | None = None, extra: dict[str, Any] | None = None):
        """`extra` are further inputs: the keys and values of an encoder's output."""
        self.model, self._extra = ir.compile(path, target, threads, carry=CARRY), extra or {}
        self._names, self.length = [port.name for port in self.model.inputs], 0

    def reset(self) -> None:
        self.model.state.reset()
        self.length = 0

    def feed(self, tokens: Sequence[int]) -> Any:
        self.length += len(tokens)
        inputs = _step(tokens, self.length) | self._extra
        return self.model.run({name: inputs[name] for name in self._names})["logits"][0]


class OnnxRuntime:
    """A plain session, whose presents are fed back."""

    def __init__(self, path: Path, threads: int, extra: dict[str, Any] | None = None):
        self._session, self._extra = peers.onnx_runtime_session(path, threads), extra or {}
        self._names = [each.name for each in self._session.get_inputs()]
        self._pasts = [each.name.replace("present", "past_key_values") for each in self._session.get_outputs()[1:]]
        self.reset()

    def reset(self) -> None:
        shape = next(each.shape for each in self._session.get_inputs() if each.name == self._pasts[0])
        depth = shape[3] if isinstance(shape[3], int) else self._head_size()
        self._past, self.length = dict.fromkeys(self._pasts, np.zeros((1, shape[1], 0, depth), np.float32)), 0

    def _head_size(self) -> int:
        config = json.loads(Path(self._session._model_path).with_name("genai_config.json").read_text())
        return config["model"]["decoder"]["head_size"]

    def feed(self, tokens: Sequence[int]) -> Any:
        self.length += len(tokens)
        inputs = _step(tokens, self.length) | self._extra | self._past
        logits, *presents = self._session.run(None, {name: inputs[name] for name in self._names})
        self._past = dict(zip(self._pasts, presents, strict=True))
        return logits[0]


def _step(tokens: Sequence[int], length: int) -> dict[str, Any]:
    return {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, length), np.int64)}


class GenAi:
    """ONNX Runtime GenAI, which updates its cache in place."""

    def __init__(self, path: Path, threads: int):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime_genai as genai

        config = genai.Config(str(path.parent))
        config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
        self._model = genai.Model(config)
        parameters = genai.GeneratorParams(self._model)
        parameters.set_search_options(max_length=LONGEST)
        self._generator = genai.Generator(self._model, parameters)

    def reset(self) -> None:
        self._generator.rewind_to(0)

    def feed(self, tokens: Sequence[int]) -> None:
        self._generator.append_tokens(np.array(tokens, np.int32))

    def last_logits(self) -> Any:
        return self._generator.get_logits().ravel()


class LlamaCpp:
    def __init__(self, threads: int, flash_attention: bool):
        import llama_cpp

        if b"AVX2 = 1" not in (features := llama_cpp.llama_print_system_info()) and b"NEON = 1" not in features:
            raise SystemExit("llama.cpp has no vector code; install it with CMAKE_ARGS=-DGGML_NATIVE=ON")
        options = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": flash_attention, "verbose": False}
        self._llama = llama_cpp.Llama(str(gguf_path()), n_ctx=LONGEST, **options)
        self.reset, self.feed = self._llama.reset, self._llama.eval

    def last_logits(self) -> Any:
        import llama_cpp

        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self._llama.ctx, -1), [self._llama.n_vocab()])


def gguf_path() -> Path:
    """SmolLM2 with every matrix in Q4_0, and no tokenizer."""
    path = models_folder() / "smollm2-q4_0.gguf"
    if not path.exists():
        _write_gguf(partial := path.with_suffix(".partial"))
        partial.replace(path)
    return path


def _write_gguf(path: Path) -> None:
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    config = json.loads(Path(hf_hub_download(REPOSITORIES["smollm2"], "config.json")).read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(REPOSITORIES["smollm2"], "model.safetensors")).items():
        array = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, where the model rotates halves.
            array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        kind = gguf.GGMLQuantizationType.Q4_0 if array.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(array, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

"""The benchmarks' models, downloaded or exported on first use into `IR_BENCH_MODELS`."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MINILM = "Xenova/all-MiniLM-L6-v2"

# Name: timm's architecture, whether its trained weights are used, batch size, and options.
VISION: dict[str, tuple[str, bool, int, dict[str, Any]]] = {
    "resnet18": ("resnet18.a1_in1k", True, 1, {}),
    "resnet50": ("resnet50.a1_in1k", True, 1, {}),
    "mobilenetv2": ("mobilenetv2_100", False, 1, {}),
    "mobilenetv2-trained": ("mobilenetv2_100.ra_in1k", True, 1, {}),
    "resnet18-batch8": ("resnet18.a1_in1k", True, 8, {}),
    "resnet18-dilated": ("resnet18", False, 1, {"output_stride": 8}),
    "resnext50": ("resnext50_32x4d", False, 1, {}),
    "densenet121": ("densenet121", False, 1, {}),
    "rexnet": ("rexnet_100", False, 1, {}),
    "efficientnet-b0": ("efficientnet_b0", False, 1, {}),
}
# Name: the repository and the file on Hugging Face.
SPEECH = {
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
# Name: the shape of the input, where it is not one image of 224 x 224.
INPUT_SHAPES = {
    "whisper-encoder": (1, 80, 3000),
    "lstm": (100, 1, 256),
    "r3d18": (1, 3, 16, 112, 112),
    "deeplabv3": (1, 3, 320, 320),
}
SEQUENCE_LENGTHS = {"minilm": 128, "minilm-19": 19, "minilm-384": 384}


def models_folder() -> Path:
    return Path(os.environ.get("IR_BENCH_MODELS") or Path.home() / ".cache" / "graft-models")


def public_data(name: str) -> Path:
    """A folder of files that are published elsewhere, and so are no part of the project."""
    return Path(os.environ.get("IR_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data", name)


def model_path(name: str) -> Path:
    """The ONNX file of the model `name`."""
    folder = models_folder()
    path = folder / f"{'minilm' if name in SEQUENCE_LENGTHS else name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        _fetch(name, partial)
        partial.replace(path)
    return path


def model_inputs(name: str) -> dict[str, Any]:
    """Seeded inputs for the model `name`."""
    random = np.random.default_rng(0)
    if name in SEQUENCE_LENGTHS:
        shape = (1, SEQUENCE_LENGTHS[name])
        return {
            "input_ids": random.integers(1000, 30000, shape),
            "attention_mask": np.ones(shape, np.int64),
            "token_type_ids": np.zeros(shape, np.int64),
        }
    if name == "t5-encoder":
        return {"input_ids": random.integers(1000, 30000, (1, 128)), "attention_mask": np.ones((1, 128), np.int64)}
    if name in SPEECH:
        return speech_inputs(name, 64)
    if name == "ssdlite":
        return {"image": random.random((1, 3, 320, 320), np.float32)}
    batch = VISION[name][2] if name in VISION else 1
    return {"image": random.standard_normal(INPUT_SHAPES.get(name, (batch, 3, 224, 224)), np.float32)}


def speech_inputs(name: str, phonemes: int) -> dict[str, Any]:
    """Seeded phonemes. Piper's noise is scaled to nothing, so that two runtimes can be compared."""
    random = np.random.default_rng(phonemes)
    tokens = random.integers(14, 130, (1, phonemes))
    if name == "piper":
        return {"input": tokens, "input_lengths": np.array([phonemes]), "scales": np.array([0, 1, 0], np.float32)}
    style = 0.1 * random.standard_normal((1, 256), np.float32)
    return {"input_ids": tokens, "style": style, "speed": np.ones(1, np.float32)}


def _fetch(name: str, path: Path) -> None:
    if name in SEQUENCE_LENGTHS or name in SPEECH:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(*SPEECH.get(name, (MINILM, "onnx/model.onnx"))), path)
        return
    if name == "t5-encoder":
        return _export_t5_encoder(path)
    import torch

    torch.manual_seed(0)
    network = _vision(name) if name in VISION else _ssdlite() if name == "ssdlite" else _other(name)
    outputs = ["boxes", "scores", "labels"] if name == "ssdlite" else ["logits"]
    example = (torch.from_numpy(model_inputs(name)["image"]),)
    torch.onnx.export(
        network.eval(), example, path, input_names=["image"], output_names=outputs, opset_version=17, dynamo=False
    )


def _export_t5_encoder(path: Path) -> None:
    import torch
    from transformers import T5EncoderModel

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = T5EncoderModel.from_pretrained("google-t5/t5-small", attn_implementation="eager")

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.network(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    inputs = model_inputs("t5-encoder")
    example, axes = tuple(map(torch.from_numpy, inputs.values())), {name: {0: "batch", 1: "length"} for name in inputs}
    torch.onnx.export(
        Encoder().eval(), example, path, input_names=[*inputs], dynamic_axes=axes, opset_version=17, dynamo=False
    )


def _other(name: str) -> Any:
    import torch

    if name == "lstm":
        return torch.nn.LSTM(256, 256, num_layers=2, bidirectional=True)
    if name in ("r3d18", "deeplabv3"):
        from torchvision.models import segmentation, video

        network = (
            video.r3d_18() if name == "r3d18" else segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
        )
        _settle_statistics(network, lambda: network(torch.randn(2, *INPUT_SHAPES[name][1:])))
        return network
    from transformers import Dinov2Model, ViTForImageClassification, WhisperModel

    kind, repository = {
        "vit": (ViTForImageClassification, "google/vit-base-patch16-224"),
        "dinov2": (Dinov2Model, "facebook/dinov2-small"),
        "whisper-encoder": (WhisperModel, "openai/whisper-tiny"),
    }[name]
    network = kind.from_pretrained(repository, attn_implementation="eager")
    return network.encoder if kind is WhisperModel else network


def _ssdlite() -> Any:
    """With its NMS. The weights are random, and sharpened so that some thousands of boxes pass the threshold."""
    import torch
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    network = ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None, score_thresh=0.05)
    images = torch.rand(4, 3, 320, 320) * 2 - 1
    _settle_statistics(network, lambda: network.head(list(network.backbone(images).values())))
    for head in network.head.classification_head.module_list:
        torch.nn.init.normal_(head[-1].weight, 0, 1.2 * head[-1].in_channels ** -0.5)
    return network


def _vision(name: str) -> Any:
    import timm
    import torch

    architecture, trained, _, options = VISION[name]
    network = timm.create_model(architecture, pretrained=trained, **options)
    if not trained:
        _settle_statistics(network, lambda: network(torch.randn(2, 3, 224, 224)))
    return network


def _settle_statistics(network: Any, run: Callable[[], object]) -> None:
    """Without real statistics, a random network's activations fade to nothing and any error would pass."""
    import torch

    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, 0.5, 0.2)
    network.train()
    with torch.no_grad():
        run()


if __name__ == "__main__":
    for requested in sys.argv[1:]:
        print(model_path(requested))

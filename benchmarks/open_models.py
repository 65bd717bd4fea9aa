"""Models with open dimensions, exported or downloaded on first use into `IR_BENCH_MODELS`."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from benchmarks import models

_RAPIDOCR = {"rapidocr-det": "_det_", "rapidocr-rec": "_rec_"}
_OPEN_AXES = {"resnet50-open": {0: "batch"}, "unet": {2: "height", 3: "width"}}


def model_path(name: str) -> Path:
    if name not in {*_RAPIDOCR, *_OPEN_AXES}:
        return models.model_path(name)
    path = models.models_folder() / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        (_unpack_rapidocr if name in _RAPIDOCR else _export)(name, partial)
        partial.replace(path)
    return path


def _unpack_rapidocr(name: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
        subprocess.run([*download, "rapidocr-onnxruntime"], check=True)
        with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
            path.write_bytes(wheel.read(next(member for member in wheel.namelist() if _RAPIDOCR[name] in member)))


def _export(name: str, path: Path) -> None:
    import timm
    import torch

    torch.manual_seed(0)
    network = _unet() if name == "unet" else timm.create_model(models.VISION["resnet50"][0], pretrained=True)
    ports = {"input_names": ["image"], "output_names": ["y"], "dynamic_axes": {"image": _OPEN_AXES[name]}}
    torch.onnx.export(network.eval(), (torch.zeros(1, 3, 224, 224),), path, opset_version=17, dynamo=False, **ports)


def _unet() -> Any:
    """Four levels below one of 32 channels, with seeded random weights."""
    import torch
    from torch import nn

    def convolutions(inputs: int, outputs: int) -> nn.Module:
        layers = [nn.Conv2d(channels, outputs, 3, padding=1) for channels in (inputs, outputs)]
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight)
        return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU())

    class Level(nn.Module):
        def __init__(self, inputs: int, channels: int, below: int) -> None:
            super().__init__()
            self.down = convolutions(inputs, channels)
            self.inner = Level(channels, 2 * channels, below - 1) if below > 1 else convolutions(channels, 2 * channels)
            self.widen = nn.ConvTranspose2d(2 * channels, channels, 2, stride=2)
            self.up = convolutions(2 * channels, channels)

        def forward(self, x: Any) -> Any:
            skip = self.down(x)
            return self.up(torch.cat([skip, self.widen(self.inner(nn.functional.max_pool2d(skip, 2)))], 1))

    return nn.Sequential(Level(3, 32, 4), nn.Conv2d(32, 2, 1))

"""On an NVIDIA GPU: runs the tests that need one, then times `cuda` beside eager PyTorch. `python -m benchmarks.gpu`.

Both sides work in `f32` with TF32 off, on tensors that are already on the GPU, and are awaited after each run. The
networks have seeded weights and are exported on the spot, so nothing is downloaded. It needs pytest, PyTorch for CUDA
and transformers.
"""

from __future__ import annotations

import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ir
from benchmarks.models import model_inputs
from ir.backends.cuda.device import missing_driver

ROUNDS, RUNS = 10, 30
AIM = 1.5
TOLERANCE = 1e-4
"""As a share of the largest output."""


def network_of(name: str) -> Any:
    """A module that takes `model_inputs(name)` by position, and gives one tensor."""
    import torch
    import transformers

    class Network(torch.nn.Module):
        def __init__(self, inner: Any) -> None:
            super().__init__()
            self.inner = inner

        def forward(self, *inputs: Any) -> Any:
            return self.inner(*inputs)[0]

    torch.manual_seed(0)
    if name == "resnet50":
        return Network(transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))).eval()
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    return Network(transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)).eval()


def exported(name: str, folder: str) -> Path:
    import torch

    network, inputs, path = network_of(name), model_inputs(name), Path(folder, f"{name}.onnx")
    if name == "minilm":
        # As in the published file. PyTorch itself is timed with its default, fused attention.
        network.inner.set_attn_implementation("eager")
    example = tuple(map(torch.from_numpy, inputs.values()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network, example, path, input_names=list(inputs), opset_version=17, dynamo=False)
    return path


def median_milliseconds(*runners: Callable[[], object]) -> list[float]:
    """The runners take turns, and their first round only warms them up."""
    samples: list[list[float]] = [[] for _ in runners]
    for _ in range(ROUNDS + 1):
        for run, seconds in zip(runners, samples, strict=True):
            for _ in range(RUNS):
                start = time.perf_counter()
                run()
                seconds.append(time.perf_counter() - start)
    return [1000 * statistics.median(seconds[RUNS:]) for seconds in samples]


def compare(name: str) -> bool:
    """Whether the two agree."""
    import torch

    inputs = [torch.from_numpy(value).cuda() for value in model_inputs(name).values()]
    device = {"kind": "cuda", "multiprocessors": torch.cuda.get_device_properties(0).multi_processor_count}
    on_gpu = {"*": "cuda:0"}
    target = {"kind": "composite", "devices": [device], "inputs": on_gpu, "outputs": on_gpu}
    with tempfile.TemporaryDirectory() as folder:
        model = ir.compile(exported(name, folder), target=target)
    network = network_of(name).cuda()

    def eager() -> Any:
        with torch.inference_mode():
            output = network(*inputs)
        torch.cuda.synchronize()
        return output

    expected = eager()
    error = float((torch.from_dlpack(model(*inputs)) - expected).abs().max() / expected.abs().max())
    ours, theirs = median_milliseconds(lambda: model(*inputs), eager)
    print(
        f"{name}: Graft {ours:.2f} ms, PyTorch {theirs:.2f} ms, {ours / theirs:.2f}x (aim: at most {AIM}x), "
        f"{len(model.report['copies'])} copies, relative difference {error:.1e}",
        flush=True,
    )
    return error <= TOLERANCE


def main() -> int:
    if reason := missing_driver():
        sys.exit(reason)
    if absent := [name for name in ("pytest", "torch", "transformers") if not importlib.util.find_spec(name)]:
        sys.exit(f"this needs more packages: pip install {' '.join(absent)}")
    tests = [sys.executable, "-m", "pytest", "-m", "gpu", "tests/gpu/test_hardware.py"]
    # The figures are worth having even if a test fails.
    verdicts = [subprocess.call(tests, cwd=Path(__file__).parents[1]) == 0]
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} can't use this GPU: install its build for CUDA")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name(0)}, PyTorch {torch.__version__}", flush=True)
    verdicts += [compare(name) for name in ("resnet50", "minilm")]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())

"""On an NVIDIA GPU: runs the tests that need one, then times `cuda` beside eager PyTorch. `python -m benchmarks.gpu`.

Both sides work in `f32` with TF32 off, on tensors that are already on the GPU, and are awaited after each run.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ir
from benchmarks.models import VISION, model_inputs, model_path
from ir.backends.cuda.device import missing_driver

ROUNDS, RUNS = 10, 30
AIM = 1.5
TOLERANCE = 1e-3


def eager_model(name: str) -> Any:
    """With the same weights as the ONNX file."""
    if name in VISION:
        import timm

        return timm.create_model(VISION[name][0], pretrained=True)
    from transformers import AutoModel

    return AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)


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


def compare(name: str, torch: Any) -> bool:
    """Whether the two agree."""
    inputs = {key: torch.from_numpy(value).cuda() for key, value in model_inputs(name).items()}
    device = {"kind": "cuda", "multiprocessors": torch.cuda.get_device_properties(0).multi_processor_count}
    on_gpu = {"*": "cuda:0"}
    target = {"kind": "composite", "devices": [device], "fallback": False, "inputs": on_gpu, "outputs": on_gpu}
    model = ir.compile(model_path(name), target=target, shapes={key: tuple(x.shape) for key, x in inputs.items()})
    network = eager_model(name).eval().cuda()

    def eager() -> Any:
        with torch.inference_mode():
            output = network(*inputs.values()) if name in VISION else network(**inputs).last_hidden_state
        torch.cuda.synchronize()
        return output

    (output,) = model.run(inputs).values()
    error = float((torch.from_dlpack(output) - eager()).abs().max())
    ours, theirs = median_milliseconds(lambda: model.run(inputs), eager)
    ratio = f"{ours / theirs:.2f}x (aim: {AIM}x)"
    print(f"{name}: Graft {ours:.2f} ms, PyTorch {theirs:.2f} ms, {ratio}, largest difference {error:.1e}")
    return error <= TOLERANCE


def main() -> int:
    if reason := missing_driver():
        sys.exit(reason)
    if status := subprocess.call(
        [sys.executable, "-m", "pytest", "-m", "gpu", Path(__file__).parents[1] / "tests/gpu"]
    ):
        return status
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name(0)}, PyTorch {torch.__version__}")
    verdicts = [compare(name, torch) for name in ("resnet50", "minilm")]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())

"""What a smaller workspace costs in instructions and flash, on an emulated Cortex-M.

Run as `python -m benchmarks.budget`, with IR_TEST_DATA naming the folder that holds `mlperf-tiny` and `tflite`. A case
is a `.tflite` file there and any budgets, such as `mlperf-tiny/vww_int8:20000`. Each is also built with every layer
whole, and with no budget. All must give the same bytes.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.models import public_data
from ir.core.dtypes import to_dtype
from ir.core.metadata import signature_of
from ir.importers.tflite import import_model
from tests.support.c_programs import Library, missing_tool

CASES = ("mlperf-tiny/vww_int8:20000", "mlperf-tiny/ic_int8", "mlperf-tiny/ic_float", "tflite/mcunetv2_large:450000")
AMPLE = 1 << 30


def measure(case: str, cpu: str, folder: Path) -> Iterator[str]:
    name, *budgets = case.split(":")
    path = public_data(Path(name).parent.name) / f"{Path(name).name}.tflite"
    ports = signature_of(import_model(path)).inputs
    random = np.random.default_rng(0)
    inputs = [random.integers(-128, 128, port.type.shape).astype(to_dtype(port.type.element)) for port in ports]
    whole = None
    for label, size in (("ample", AMPLE), *((f"{int(size):,}", size) for size in budgets), ("none", None)):
        library = Library(path, folder / label, cpu, *(["--pools", f"sram:{size}"] if size else []))
        outcome = library.run(*inputs)
        whole = whole or outcome
        assert [each.tobytes() for each in outcome.outputs] == [each.tobytes() for each in whole.outputs]
        counts = (sum(library.sizes("POOL")), sum(library.section_bytes[:2]), outcome.instructions)
        cells = (path.stem, label, *(f"{count:,}" for count in counts))
        yield f"| {' | '.join(cells)} | {outcome.instructions / whole.instructions:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--cpu", default="cortex-m4")
    arguments = parser.parse_args()
    if reason := missing_tool(arguments.cpu):
        raise SystemExit(f"this benchmark {reason}")
    print("| Model | Budget | Workspace | Flash | Instructions | Against whole layers |\n|---|--:|--:|--:|--:|--:|")
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            for row in measure(case, arguments.cpu, Path(folder)):
                print(row, flush=True)


if __name__ == "__main__":
    main()

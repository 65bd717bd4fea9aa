"""The cost of a call from Python (beside ONNX Runtime), of a fork and join, and of a call into a region."""

from __future__ import annotations

import statistics
import tempfile
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx

import ir
from benchmarks.peers import onnx_runtime

_TINY = """
<ir_version: 8, opset_import: ["": 17]>
tiny (float[1, 8] x) => (float[1, 8] y) {
    total = Add(x, x)
    y = Relu(total)
}"""

# Each task counts in a cache line of its own.
_LAUNCHES = """
func.func private @count(%counts: memref<2x32xi32>, %begin: index, %end: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  scf.for %task = %begin to %end step %c1 {
    %old = memref.load %counts[%task, %c0] : memref<2x32xi32>
    %new = arith.addi %old, %one : i32
    memref.store %new, %counts[%task, %c0] : memref<2x32xi32>
  }
  return
}
func.func @main(%counts: memref<2x32xi32>, %launches: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %launch = %c0 to %launches step %c1 {
    rt.launch %counts {callee = @count, tasks = 2, outs = 1} : (memref<2x32xi32>) -> ()
  }
  return
}"""


def microseconds(calls: Mapping[str, Callable[[], object]], number: int) -> dict[str, float]:
    """The median of batches, which the calls take turns at."""
    rounds = [{name: timeit.timeit(call, number=number) for name, call in calls.items()} for _ in range(21)]
    return {name: statistics.median(times[name] for times in rounds) / number * 1e6 for name in calls}


def _chain(pairs: int) -> ir.Module:
    """Additions and subtractions in turn, so that each is a region of its own."""
    one = "tensor<1xf32>"
    lines = [
        f"%v{at + 1} = nn.{'sub' if at % 2 else 'add'} %v{at}, %{'b' if at % 2 else 'a'} : ({one}, {one}) -> {one}"
        for at in range(2 * pairs)
    ]
    body = "\n".join([*lines, f"return %v{2 * pairs} : {one}"])
    return ir.parse(f"func.func @main(%v0: {one}, %a: {one}, %b: {one}) -> {one} {{\n{body}\n}}")


def region_call_microseconds(target: str, pairs: int = 200) -> float:
    """From the difference between a long chain and a short one, which leaves out the call from Python."""
    plugins, x = [Path(__file__).with_name("tiny_regions.py")], np.ones(1, np.float32)
    short, long = (ir.compile(_chain(count), target, threads=1, plugins=plugins) for count in (1, 1 + pairs))
    assert len({op["region"] for op in long.report["ops"]}) == 2 + 2 * pairs
    times = microseconds({"short": lambda: short(x, x, x), "long": lambda: long(x, x, x)}, 500)
    return (times["long"] - times["short"]) / (2 * pairs)


def main() -> None:
    x = np.ones((1, 8), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path, inputs = Path(folder, "tiny.onnx"), {"x": x}
        onnx.save(onnx.parser.parse_model(_TINY), path)
        model, peer = ir.compile(path), onnx_runtime(path, inputs, 1)
        onnx.save(onnx.parser.parse_model(_TINY.replace("[1, 8]", "[batch, 8]")), path)
        open_model = ir.compile(path)
        open_model(x)
    calls = {
        "`model(x)`": lambda: model(x),
        "`model.run(inputs)`": lambda: model.run(inputs),
        "`model.run(inputs)`, with open dimensions": lambda: open_model.run(inputs),
        "ONNX Runtime's `run`": peer,
    }
    print("| Call | Microseconds |\n|---|---|")
    for name, time in microseconds(calls, 2000).items():
        print(f"| {name} | {time:.1f} |")
    launching, counts, launches = ir.compile(ir.parse(_LAUNCHES), threads=2), np.zeros((2, 32), np.int32), 20_000
    (time,) = microseconds({"launches": lambda: launching(counts, launches)}, 1).values()
    print(f"| Fork and join, 2 threads | {time / launches:.2f} |")
    for place, target in (("the host", "adder,subtracter"), ("a device", "device_adder,device_subtracter")):
        print(f"| A region on {place} | {region_call_microseconds(target):.3f} |")


if __name__ == "__main__":
    main()

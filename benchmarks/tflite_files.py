"""Compares `.tflite` files with TFLite Micro, or with LiteRT's reference kernels where it refuses them.

    python -m benchmarks.tflite_files FILE_OR_FOLDER... [--calls 8] [--inner 12] [--time]

Each model runs for several calls, so that its state counts. It runs again with some of its inner tensors as outputs,
since noise leaves many classifiers' outputs constant. Integers must be equal, and floats near.
"""

import argparse
import multiprocessing
import os
import statistics
import struct
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np
import tflite

import ir

FLOAT_TOLERANCE = 2e-3
"""Of a tensor's greatest magnitude. Dynamic-range layers round their inputs, which a last bit can tip."""
_OUTPUTS_SLOT = 8


def with_inner_outputs(content, count):
    """The model with up to `count` more outputs, spread evenly. The new list goes at the file's end."""
    graph = tflite.Model.GetRootAs(content).Subgraphs(0)
    outputs, computed, inner = graph.OutputsAsNumpy().tolist(), set(graph.InputsAsNumpy().tolist()), []
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        if operator.InputsLength() and operator.OutputsLength() and computed & set(operator.InputsAsNumpy().tolist()):
            computed.update(operator.OutputsAsNumpy().tolist())
            inner += [index for index in operator.OutputsAsNumpy().tolist() if index not in outputs]
    outputs += inner[:: -(-len(inner) // count) or 1]
    changed = bytearray(content + bytes(-len(content) % 4))
    field = graph._tab.Pos + graph._tab.Offset(_OUTPUTS_SLOT)
    struct.pack_into("<I", changed, field, len(changed) - field)
    return bytes(changed) + np.int32([len(outputs), *outputs]).tobytes()


def samples(model, calls):
    """Noise of several strengths, since noise of the full range saturates most layers."""
    random = np.random.default_rng(0)

    def sample(port, strength):
        noise = random.uniform(-strength, strength, port.shape) + random.uniform(-1, 1) * (1 - strength) / 2
        if np.issubdtype(port.dtype, np.floating):
            return noise.astype(port.dtype)
        limits = np.iinfo(port.dtype if np.dtype(port.dtype).itemsize < 4 else np.int16)
        return np.floor((noise + 1) / 2 * (limits.max - limits.min) + limits.min).astype(port.dtype)

    return [[sample(port, 0.5 ** (call % 4)) for port in model.inputs] for call in range(calls)]


def micro(path):
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(str(path), arena_size=1 << 27)
    count = tflite.Model.GetRootAs(path.read_bytes()).Subgraphs(0).OutputsLength()

    def run(*inputs):
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        interpreter.invoke()
        return [interpreter.get_output(position).copy() for position in range(count)]

    return run


def litert(path, resolver="BUILTIN_REF"):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(str(path), num_threads=1, experimental_op_resolver_type=OpResolverType[resolver])
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def run(*arrays):
        for port, array in zip(inputs, arrays, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in outputs]

    return run


def xnnpack(path):
    """LiteRT as users run it. It has some custom ops that the reference kernels lack."""
    return litert(path, "AUTO")


def _results(peer, path, calls):
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    run = peer(path)
    return [run(*inputs) for inputs in calls]


def reference(path, calls, peers=(micro, litert, xnnpack)):
    """The first peer that runs the file, and its results. Each gets a process, which a refusal may abort."""
    for peer in peers:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            try:
                return peer, pool.submit(_results, peer, path, calls).result()
            except (BrokenProcessPool, RuntimeError, ValueError):
                continue
    raise ir.Error("no peer runs it")


def differences(model, calls, wanted):
    """The number of integers that differ, and the greatest error of floats."""
    wrong, error = 0, 0.0
    for inputs, expected in zip(calls, wanted, strict=True):
        results = model.run({port.name: array for port, array in zip(model.inputs, inputs, strict=True)})
        for got, array in zip(results.values(), expected, strict=True):
            if array.dtype.kind == "f":
                error = np.maximum(error, abs(got - array.reshape(got.shape)).max() / (abs(array).max() or 1))
            else:
                wrong += int((got != array.reshape(got.shape)).sum())
    return wrong, error


def milliseconds(runs, inputs, rounds=15):
    times = [[] for _ in runs]
    for _ in range(rounds):
        for run, taken in zip(runs, times, strict=True):
            run(*inputs)
            start = time.perf_counter()
            run(*inputs)
            taken.append((time.perf_counter() - start) * 1e3)
    return map(statistics.median, times)


def compare(path, options):
    """The cells of the file's row, and whether it is right."""
    model = ir.compile(path, threads=1, plugins=options.plugin)
    calls = samples(model, options.calls)
    if options.time:
        ours, theirs = milliseconds([model, xnnpack(path)], calls[0])
        return [f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}"], True
    peer, wanted = reference(path, calls)
    found, tensors = [differences(model, calls, wanted)], len(wanted[0])
    with tempfile.TemporaryDirectory() as folder:
        opened = Path(folder, path.name)
        opened.write_bytes(with_inner_outputs(path.read_bytes(), options.inner))
        wanted = reference(opened, calls, [peer])[1]
        found.append(differences(ir.compile(opened, threads=1), calls, wanted))
    wrong, error = sum(each[0] for each in found), np.max([each[1] for each in found])
    cells = [peer.__name__, f"{tensors} + {len(wanted[0]) - tensors}", str(wrong), f"{error:.1e}"]
    return cells, not wrong and error <= FLOAT_TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--calls", type=int, default=8)
    parser.add_argument("--inner", type=int, default=12, help="how many inner tensors to compare")
    parser.add_argument("--plugin", action="append", default=[])
    parser.add_argument("--time", action="store_true", help="time each beside LiteRT with XNNPACK, on one thread")
    options = parser.parse_args()
    files = [file for path in options.paths for file in (sorted(path.rglob("*.tflite")) if path.is_dir() else [path])]
    headings = ["Peer", "Outputs + inner", "Wrong integers", "Error of floats"]
    headings = ["Model", *(["Graft, ms", "LiteRT, ms", "Ratio"] if options.time else headings)]
    print("| " + " | ".join(headings) + " |\n|" + "---|" * len(headings))
    failures = 0
    for path in files:
        try:
            cells, is_right = compare(path, options)
        except ir.Error as failure:
            cells, is_right = [" ".join(str(failure).split("\n", 1)[-1].split())], False
        failures += not is_right
        print("| " + " | ".join([f"`{path.stem}`", *cells]) + " |" + " FAILS" * (not is_right), flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())

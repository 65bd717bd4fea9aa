"""Damages small models, to check that each ends in a result or an `ir.Error`.

`python -m tests.support.onnx_mutations FIRST LAST` tries those seeds, on ONNX's node tests as well as random graphs.
"""

import contextlib
import resource
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
import onnx

import ir
from ir.core.dtypes import to_dtype
from ir.core.metadata import signature_of
from ir.driver.module import op_of
from ir.importers.onnx.ops import CONVERTERS

from . import isolation
from .node_tests import as_array, load_cases
from .random_nodes import random_graph

NUMBERS = (0, 1, -1, 2, 3, -2, 5, 7, 64, 2**31 - 1, 2**31, -(2**31), 2**40, 2**63 - 1, -(2**63))
_SMALL_ENOUGH_TO_RUN = 1 << 20


def _damage_bytes(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        # The structure lies at the ends, and the weights between.
        at = int(random.integers(-min(300, len(content)), min(900, len(content))))
        content[at : at + random.choice([0, 1, 1, 1, 4]) or None] = random.bytes(random.choice([0, 1, 1, 1]))
    return bytes(content)


def _damage_structure(model, random):
    def pick(choices):
        return choices[random.integers(len(choices))]

    graph, node = model.graph, pick(model.graph.node)
    names = [
        "",
        *(each.name for each in (*graph.input, *graph.initializer)),
        *(y for n in graph.node for y in n.output),
    ]
    small = [tensor for tensor in graph.initializer if len(tensor.dims) < 2 and tensor.data_type == tensor.INT64]
    match random.integers(10):
        case 0:
            node.op_type = pick(sorted(CONVERTERS))
        case 1 if node.input:
            node.input[random.integers(len(node.input))] = pick(names)
        case 2:
            del (node.input if random.integers(2) else node.attribute)[-1:]
        case 3:
            model.opset_import[0].version = random.integers(1, 30)
        case 4 if graph.input:
            pick(graph.input).type.tensor_type.elem_type = random.integers(0, 18)
        case 5 if graph.input:
            sizes = pick(graph.input).type.tensor_type.shape.dim
            (pick(sizes) if sizes and random.integers(3) else sizes.add()).dim_value = pick(NUMBERS)
        case 6 | 7 if small:
            tensor = pick(small)
            values = np.array(onnx.numpy_helper.to_array(tensor))
            values.flat[random.integers(values.size) if values.size else slice(0)] = pick(NUMBERS)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        case _ if node.attribute:
            attribute = pick(node.attribute)
            attribute.i, attribute.f = pick(NUMBERS), pick([*NUMBERS, np.nan, np.inf])
            if attribute.ints:
                attribute.ints[random.integers(len(attribute.ints))] = pick(NUMBERS)


def mutant(model, seed):
    random = np.random.default_rng(seed)
    if seed % 4 == 0 or not model.graph.node:
        return _damage_bytes(model.SerializeToString(), random)
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for output in model.graph.output:
        output.ClearField("type")
    for _ in range(random.integers(1, 3)):
        _damage_structure(model, random)
    return model.SerializeToString()


def survives(path, runs):
    """Whether the model is accepted. Anything but an `ir.Error` escapes."""
    with contextlib.suppress(ir.Error):
        module = ir.run_passes(ir.load(path), "builtin.module(canonicalize)")
        values = [value for op in op_of(module).walk() for value in (*op.operands, *op.results)]
        if runs and all(getattr(value.type, "count", 0) < _SMALL_ENOUGH_TO_RUN for value in values):
            ports = signature_of(op_of(module)).inputs
            if all(port.type.count < _SMALL_ENOUGH_TO_RUN for port in ports):
                feeds = {port.name: np.ones(port.type.shape, to_dtype(port.type.element)) for port in ports}
                ir.compile(module, threads=1).run(feeds)
        return True
    return False


def _with_stored_inputs(case):
    """A node test with its lists of numbers as initializers, since shapes must be known."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for info, value in list(zip(model.graph.input, map(as_array, case.data_sets[0][0]), strict=False))[1:]:
        if isinstance(value, np.ndarray | np.generic) and value.ndim < 2 and value.dtype.kind in "if":
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), info.name))
    return model


def _try(path, runs):
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
    try:
        return survives(path, runs)
    except Exception:
        raise AssertionError("".join(traceback.format_exc().splitlines(keepends=True)[-7:])) from None


def main(first, last):
    cases = [case for name, case in load_cases().items() if "expanded" not in name]
    ops = sorted({case.model.graph.node[0].op_type for case in cases})
    by_op = [[case for case in cases if case.model.graph.node[0].op_type == op] for op in ops]
    folder, accepted, failures = Path(tempfile.mkdtemp()), 0, 0

    def attempt(seed):
        group, path = by_op[seed // 4 % len(by_op)], folder / f"mutant-{seed}.onnx"
        model = _with_stored_inputs(group[seed % len(group)]) if seed % 5 else random_graph(seed)[0]
        path.write_bytes(mutant(model, seed))
        is_accepted = _try(path, runs=seed % 3 == 0)
        path.unlink()
        return is_accepted

    for seed, is_accepted, failure in isolation.outcomes(attempt, range(int(first), int(last) + 1), seconds=60):
        accepted += bool(is_accepted)
        if failure:
            failures += 1
            print(f"{folder}/mutant-{seed}.onnx: {failure}", flush=True)
    print(f"{accepted} accepted, {failures} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

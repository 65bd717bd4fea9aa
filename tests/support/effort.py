"""How many random rounds a test makes, and how many hosts, types and shapes it covers. `.ci/run` asks for all."""

import itertools
import os
from collections import defaultdict

_SWEEPS = [
    "codegen",
    "devices",
    "gpu",
    "kernels",
    "library",
    "memory",
    "offload",
    "onnx_import",
    "quantize",
    "sizes",
    "state",
    "tflite",
]


def effort(quick, thorough):
    """The second if IR_TEST_THOROUGH is 1."""
    return thorough if os.environ.get("IR_TEST_THOROUGH") == "1" else quick


def crossed(*choices):
    """Every combination if the run is thorough; otherwise as few as hold each choice once."""
    in_turn = itertools.islice(zip(*map(itertools.cycle, choices), strict=True), max(map(len, choices)))
    return list(effort(in_turn, itertools.product(*choices)))


def left_out(items):
    """Of pytest's items: none if the run is thorough; otherwise half the cases of each test that sweeps compilations.

    A table of bad inputs and their messages costs little, and stays whole.
    """
    tests = defaultdict(list)
    for item in effort(items, []):
        if item.path.parent.name in _SWEEPS and hasattr(item, "callspec") and "message" not in item.callspec.params:
            tests[item.path, item.originalname].append(item)
    # Every second case would always take the same value of an inner parameter that has two.
    return [
        item
        for (_, name), cases in tests.items()
        for position, item in enumerate(cases)
        if len(cases) > 1 and (position.bit_count() + len(name)) % 2
    ]

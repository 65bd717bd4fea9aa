"""Each rule of `canonicalize` keeps a graph's meaning on NaN, infinities, zeros, halves, and tiny and huge values.

A rule may skip a rounding, so each element must be near what the graph gave before, or near what it gives in `f64`.
"""

import itertools

import numpy as np
import pytest
from support.effort import effort
from support.special_values import CASES, TYPES, SpecialGraph

import ir
from ir.importers.onnx import import_model
from ir.passes import canonicalize
from ir.rewrite.rules import Miss, Rule

SEEDS = 10


def run(case, seed, drawn_as, dtype, simplified=False):
    with np.errstate(all="ignore"):
        g = SpecialGraph(seed, drawn_as, dtype)
        module = import_model(g.model(*case(g)), dims={})
    if simplified:
        canonicalize.Canonicalize().run(module)
    return [each.astype("f8") for each in ir.interpret(module, g.feeds).values()]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("case", CASES)
def test_meaning_is_kept(case, dtype):
    _, _, least, tolerance = TYPES[dtype]
    for seed in range(effort(3, SEEDS)):
        variants = (dtype, True), (dtype, False), (np.float64, False)
        for after, before, exact in zip(*(run(case, seed, dtype, *each) for each in variants), strict=True):
            with np.errstate(all="ignore"):
                references = before, exact.astype(dtype).astype("f8")
                is_near = [np.isclose(after, each, tolerance, 2 * least, equal_nan=True) for each in references]
                is_between = (np.minimum(*references) <= after) & (after <= np.maximum(*references))
            wrong = ~(is_near[0] | is_near[1] | (is_between & np.isfinite(references).all(0)))
            assert not wrong.any(), f"seed {seed}: {after[wrong]}, not {before[wrong]} or {exact[wrong]}"


def test_every_rule_is_tried(monkeypatch):
    unused = {rule.name for rule in canonicalize._RULES} - {"simplify"}  # No `nn` op has that hook.

    def recording(rule):
        def apply(op, build):
            outcome = rule.apply(op, build)
            if outcome is not None and not isinstance(outcome, Miss):
                unused.discard(rule.name)
            return outcome

        return Rule(rule.name, rule.root, apply)

    monkeypatch.setattr(canonicalize, "_RULES", list(map(recording, canonicalize._RULES)))
    for seed, dtype in itertools.product(range(SEEDS), TYPES):
        for case in CASES if unused else ():
            run(case, seed, dtype, dtype, simplified=True)
    assert not unused, f"no case fires {sorted(unused)}"

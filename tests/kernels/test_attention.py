"""Both methods of the host's attention, and its expansion into other ops, against the interpreter."""

import numpy as np
import pytest
from support.accelerators import lowered
from support.layers import assert_close
from support.open_networks import H, N, W, built, compiled_once

import ir
from ir.core.sizes import named
from ir.dialects import nn
from ir.rewrite.rules import Rule, apply_rules

LOWEST = np.finfo(np.float32).min


def decoder(heads=6, kv_heads=2, depth=32, columns=32, mask=None, lengths=False, sizes=(N, H, W), dtype=None, **fields):
    """`sizes` are the batch, the queries and the keys before them."""
    batch, queries, past = sizes

    def case(n):
        shapes = (heads, queries, depth), (kv_heads, past + queries, depth), (kv_heads, past + queries, columns)
        parts = [n.input(batch, *shape, dtype=dtype) for shape in shapes]
        masks = [n.input(heads, 1, 1, dtype=dtype)] if fields.get("has_sinks") else []
        masks += [n.input(batch, 1, queries if mask == "full" else 1, past + queries, dtype=dtype)] if mask else []
        masks += [n.input(batch, dtype=np.int64)] if lengths else []
        return n.build(nn.Attention, *parts, masks, scale=0.3, **fields)

    return built(case, opens_images=False)


CASES = {
    "causal": {"causal": True, "lengths": True},
    "window": {"causal": True, "window": 150, "lengths": True, "heads": 5, "kv_heads": 1, "depth": 12, "columns": 7},
    "capped cross attention": {"softcap": 2.0, "mask": "keys", "lengths": True, "heads": 2},
    "sinks": {"causal": True, "window": 150, "mask": "keys", "lengths": True, "has_sinks": True, "depth": 16},
}
POINTS = [(1, 1, 0), (3, 1, 300), (2, 8, 125), (2, 9, 130), (1, 200, 37), (0, 1, 4), (1, 0, 0)]


@pytest.mark.parametrize("name", CASES)
def test_one_compilation_serves_a_token_and_a_prompt(name):
    n = decoder(**CASES[name])
    assert n.kernels("haswell") == ["attention"]
    n.check_at(POINTS, threads=1 + len(name) % 3, target="x86-64-v3" if name == "window" else "llvm")


@pytest.mark.parametrize("sizes", [(1, 1, 140), (2, 70, 3)])
def test_fixed_sizes_in_half_precision(sizes):
    n = decoder(sizes=sizes, dtype=np.float16, causal=True, window=40, has_sinks=sizes[0] == 2)
    feeds = n.feeds({})
    assert_close(compiled_once(n.module, 2).run(feeds), ir.interpret(n.module, feeds), 2e-3)


@pytest.mark.parametrize("name", CASES)
def test_expansion_means_the_same(name):
    n = decoder(**CASES[name], drops_nan=True)
    feeds = n.feeds({"n": 4, "h": 5, "w": 160})
    expected = ir.interpret(n.module, feeds)
    apply_rules(n.module.find_all(nn.Attention), [Rule("expand", nn.Attention, lambda op, build: op.legalize(build))])
    assert not list(n.module.find_all(nn.Attention))
    assert_close(ir.interpret(n.module, feeds), expected)


@pytest.mark.parametrize("drops_nan", [False, True])
def test_a_query_that_is_left_no_key(drops_nan):
    """Padded on the left by a finite number, it weighs all keys alike. By -inf, it gives NaN unless that is dropped."""
    n = decoder(mask="full", causal=True, window=20, masked_band=True, drops_nan=drops_nan)
    model = compiled_once(n.module, 1)
    for queries, past in (100, 0), (3, 140), (1, 300):
        feeds, behind = (
            n.feeds({"n": 3, "h": queries, "w": past}),
            np.arange(queries)[:, None] - np.arange(-past, queries),
        )
        seen = (
            (behind >= 0)
            & (behind < 20)
            & (np.arange(past + queries) >= np.reshape([0, past + 2, past + 2], (3, 1, 1, 1)))
        )
        feeds["arg3"] = np.where(seen, 0, np.float32([LOWEST, LOWEST, -np.inf]).reshape(3, 1, 1, 1))
        (found,), (expected,) = model.run(feeds).values(), ir.interpret(n.module, feeds).values()
        assert np.isnan(expected).any() != drops_nan
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5)


@pytest.mark.parametrize("capacity", [named("room"), 400])
def test_a_cache_is_read_where_it_lies(capacity):
    def case(n):
        rooms = [n.input(N, 2, capacity, 32) for _ in range(2)]
        query, _ = n.input(N, 6, H, 32), n.input(W)
        cut = {"starts": [0] * 4, "sizes": [N, 2, W + H, 32], "steps": [1] * 4}
        return n.build(nn.Attention, query, *(n.build(nn.Slice, room, **cut) for room in rooms), causal=True)

    n = built(case, opens_images=False)
    assert n.kernels("haswell") == ["attention"]
    first, _ = (op for op in lowered(n.module.clone(), "haswell", "legalize").walk() if op.name == "rt.launch")
    assert isinstance(first.scratch, int) and first.scratch < 4096
    model = compiled_once(n.module, 2)
    for queries in 1, 40:
        feeds = n.feeds({"n": 2, "h": queries, "w": 290, "room": 400})
        for room in feeds["arg0"], feeds["arg1"]:
            room[:, :, 290 + queries :] = np.nan
        assert_close(model.run(feeds), ir.interpret(n.module, feeds), 4e-5)

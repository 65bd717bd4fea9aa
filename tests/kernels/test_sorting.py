"""`nn.top_k` on each of its paths: ranks and digits, for one round of candidates and for many."""

import numpy as np
import pytest
from support.layers import Network

from ir.dialects import nn


def keys(dtype, size):
    """A row with many ties, one that spans the type, and one in which every key beats those before it."""
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        spread = random.choice([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, *random.standard_normal(size)], size)
    else:
        spread = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)
    spread = spread.astype(dtype)
    return np.stack([random.integers(0, 4, size).astype(dtype), spread, np.sort(spread)])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint32, np.int64, np.uint64])
def test_ties_and_nan_keep_their_order(dtype):
    n = Network()
    sizes = [(7, 7), (700, 3), (700, 90), (700, 700)]
    inputs = [(n.input(values=keys(dtype, size)), count) for size, count in sizes]
    results = [n.build(nn.TopK, x, count=count, smallest=bool(at % 2)) for at, (x, count) in enumerate(inputs)]
    n.returning(*results).check(tolerance=0)


def test_threads_share_the_rows():
    n = Network()
    n.returning(n.build(nn.TopK, n.input(64, 1000), count=70)).check(threads=2, tolerance=0)

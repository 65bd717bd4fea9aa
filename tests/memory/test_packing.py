"""The packer, against brute force, on problems with a known best height, and on MiniMalloc's."""

import csv
import itertools
import os
import random
from pathlib import Path

import numpy as np
import pytest
from support.effort import effort

from ir.analysis.packing import LEFT_OUT, Item, Problem, pack, spill
from ir.analysis.packing.greedy import first_fit
from ir.analysis.packing.search import Search
from ir.analysis.packing.skyline import lowest_first

MINIMALLOC = Path(os.environ.get("IR_TEST_DATA", ""), "minimalloc")


def height(items, offsets):
    """Of a packing, which must be valid."""
    placed = [(item, offset) for item, offset in zip(items, offsets.tolist(), strict=True) if offset != LEFT_OUT]
    assert all(offset >= 0 and offset % item.alignment == 0 for item, offset in placed)
    for (one, low), (other, high) in itertools.combinations(placed, 2):
        if one.first <= other.last and other.first <= one.last and one.size and other.size:
            assert low + one.size <= high or high + other.size <= low
    return max((offset + item.size for item, offset in placed), default=0)


def random_items(seed, count, alignments=(1,), span=8):
    generator, items = random.Random(seed), []
    for _ in range(count):
        first = generator.randrange(span)
        items.append(Item(first, first + generator.randrange(4), generator.randint(1, 9), generator.choice(alignments)))
    return items


def brute_force(items):
    """Some best packing has each item resting on those before it, in some order."""
    best = sum(item.size + item.alignment for item in items)
    for order in itertools.permutations(items):
        tops = [0] * (max(item.last for item in items) + 1)
        for first, last, size, alignment in order:
            top = -(-max(tops[first : last + 1]) // alignment) * alignment + size
            tops[first : last + 1] = [top] * (last + 1 - first)
        best = min(best, max(tops))
    return best


def tiling(seed, cuts):
    """Pieces of a rectangle of height 4096, so that is the best height."""
    generator, pieces = random.Random(seed), [Item(0, 199, 4096)]
    for _ in range(cuts):
        pieces.sort(key=lambda piece: (piece.last - piece.first) * piece.size * generator.random())
        piece = pieces.pop()
        if generator.random() < 0.5:
            cut = generator.randrange(piece.first, piece.last)
            pieces += [piece._replace(last=cut), piece._replace(first=cut + 1)]
        else:
            cut = generator.randrange(1, piece.size)
            pieces += [piece._replace(size=cut), piece._replace(size=piece.size - cut)]
    return pieces


@pytest.mark.parametrize("alignments", [(1,), (4,), (1, 2, 8)], ids=str)
def test_the_search_finds_the_best_height_and_proves_it(alignments):
    for seed in range(40):
        items = random_items(seed, 6, alignments, span=5)
        problem, best = Problem(items), brute_force(items)
        assert problem.lower_bound() <= best == height(items, pack(problem))
        assert height(items, Search(problem).fit(best, 10**5).offsets) == best
        assert Search(problem).fit(best - 1, 10**5)[:2] == (None, True)


@pytest.mark.parametrize("heuristic", [first_fit, lowest_first])
def test_heuristics_are_valid_in_any_order(heuristic):
    for seed in range(20):
        items = [*random_items(seed, 40, (1, 4, 16), span=20), Item(3, 9, 0)]
        problem = Problem(items)
        assert height(items, heuristic(problem, np.random.default_rng(seed).permutation(41))) >= problem.lower_bound()


def test_the_search_reaches_a_bound_that_the_heuristics_miss():
    missed = 0
    for seed in range(6):
        items = tiling(seed, 50)
        missed += height(items, pack(Problem(items), effort=0)) > 4096
        assert height(items, pack(Problem(items), 4096)) == 4096
    assert missed >= 3


def test_plans_repeat_exactly():
    items = random_items(1, 150, (1, 4), span=30)
    np.testing.assert_array_equal(pack(Problem(items), effort=0.1), pack(Problem(items), effort=0.1))


def test_nothing_to_pack():
    assert pack(Problem([])).size == 0
    assert pack(Problem([Item(0, 1, 0), Item(0, 2, 0)])).tolist() == [0, 0]


def test_spilling_tries_harder_when_the_rest_does_not_fit():
    rescued = 0
    for seed in range(10):
        items = random_items(seed, 30, span=12)
        problem, free = Problem(items), np.full(30, LEFT_OUT)
        first = problem.lower_bound() * 4 // 5
        second = problem.lower_bound() - first
        rests = []
        for steps in (0, 1):
            offsets = spill(problem, first, free, second, steps)
            assert height(items, offsets) <= first
            rest = Problem([item for item, offset in zip(items, offsets, strict=True) if offset == LEFT_OUT])
            rests.append(rest.height(pack(rest, effort=0)))
        assert rests[1] <= rests[0]
        rescued += rests[1] <= second < rests[0]
    assert rescued


@pytest.mark.skipif(not MINIMALLOC.is_dir(), reason="needs MiniMalloc's problems in $IR_TEST_DATA/minimalloc")
@pytest.mark.parametrize("name", effort("AEI", "ACEGIK"))
def test_minimalloc_fits(name):
    with (MINIMALLOC / f"{name}.1048576.csv").open() as file:
        items = [Item(int(row["lower"]), int(row["upper"]) - 1, int(row["size"]), 64) for row in csv.DictReader(file)]
    assert height(items, pack(Problem(items), 1 << 20)) <= 1 << 20

"""Sizes and indices with names, against the numbers that they come to."""

import itertools
import operator
import random

import pytest
from support.effort import effort

from ir.core.index import Division, Index, Scaled, Variable, flatten, unflatten
from ir.core.sizes import (
    Condition,
    UnknownSize,
    certainly,
    equal,
    maximum,
    minimum,
    named,
    parse_condition,
    parse_size,
    substitute,
    value_range,
)

a, b, c = map(named, "abc")
POINTS = [dict(zip("abc", point, strict=True)) for point in itertools.product((0, 1, 2, 5, 12), repeat=3)]


def random_size(source, depth):
    """A size, and a function that computes it from plain numbers."""
    if not depth:
        leaf = source.choice(["a", "b", "c", source.randint(-4, 9)])
        return (named(leaf), operator.itemgetter(leaf)) if isinstance(leaf, str) else (leaf, lambda _: leaf)
    x, f = random_size(source, depth - 1)
    if source.random() < 0.3:
        divisor, apply = source.choice([2, 3, 4, 6, -2]), source.choice([operator.floordiv, operator.mod])
        return apply(x, divisor), lambda at: apply(f(at), divisor)
    y, g = random_size(source, source.randrange(depth))
    apply = source.choice([operator.add, operator.sub, operator.mul, minimum, maximum])
    return apply(x, y), lambda at: apply(f(at), g(at))


@pytest.mark.parametrize("seed", range(effort(2, 4)))
def test_random_sizes(seed):
    source = random.Random(seed)
    for _ in range(60):
        (x, f), (y, g) = (random_size(source, source.randint(1, 4)) for _ in range(2))
        assert parse_size(str(x)) == x
        order, (low, high) = x >= y, value_range(x, {"a": (1, 5), "b": (0, c)})
        for at in source.sample(POINTS, 25):
            assert substitute(x, at) == f(at), (x, at)
            assert (order.substitute(at) if isinstance(order, Condition) else order) == (f(at) >= g(at)), (x, y, at)
            if 1 <= at["a"] <= 5 and at["b"] <= at["c"]:
                assert substitute(low, at) <= f(at) <= substitute(high, at), (x, at)


def test_forms_are_canonical():
    assert (a + 1) * (a - 1) == a * a - 1
    assert ((a - 1) // 2 + 1 - 1) // 2 + 1 == (a + 3) // 4
    assert a * b * 384 // (a * 12) == 32 * b
    assert (a * b - 1) // b == a - 1
    assert minimum(a, a + b, maximum(a, 3)) == a
    assert str(2 * (a // 2) - named("p2o.0") + 1) == "-'p2o.0' + 2 * (a // 2) + 1"


def test_what_can_be_proved():
    assert certainly(2 * (a // 2) <= a) and certainly(minimum(a, 512) <= 512) and certainly(a % 8 < 8)
    assert (a + 1 <= a) is False and equal(a + 1, 0) is False
    assert parse_condition(str(equal(2 * a, 4 * b))) == equal(2 * b, a)


@pytest.mark.parametrize("ask", [int, float, range, bool, lambda x: x < 3 or 0, lambda x: max(x, 1), lambda x: 1 / x])
def test_asking_for_a_number_is_an_error(ask):
    with pytest.raises(UnknownSize, match="known only at run time"):
        ask(a)


@pytest.mark.parametrize("text", ["", "a +", "a / 2", "f(a)", "1.5", "a // 0", "min()", "True", "'\\\\'", "(" * 999])
def test_other_text_is_no_size(text):
    assert parse_size(text) is None


def value_of(index, variables, sizes):
    def of_atom(atom):
        if isinstance(atom, Scaled):
            return of_atom(atom.atom) * substitute(atom.extent, sizes)
        if isinstance(atom, Division):
            dividend = value_of(atom.dividend, variables, sizes)
            assert dividend >= 0
            return divmod(dividend, substitute(atom.divisor, sizes))[atom.is_remainder]
        return variables[atom]

    value = substitute(index.constant, sizes) + sum(factor * of_atom(atom) for atom, factor in index.terms)
    assert substitute(index.low, sizes) <= value <= substitute(index.high, sizes)
    return value


@pytest.mark.parametrize(
    ("shape", "other", "divisions"),
    [
        ((a, b, 384), (a * b, 12, 32), 2),
        ((a, b, 12, 32), (a, b, 384), 0),
        ((a, 8, b - 2, c), (a, 8, (b - 2) * c), 0),
        ((a * b, c), (a, b, c), 2),
        ((a, 6, b), (a * 2, 3 * b), 2),
        ((a, b, c), (c, b, a), None),
    ],
)
def test_reshaped_positions(shape, other, divisions):
    variables = [Variable(0, size - 1) for size in shape]
    offset = flatten(map(Index.of, variables), shape)
    position = unflatten(offset, other)
    assert divisions in (None, sum(index.divisions() for index in position))
    assert divisions is None or flatten(position, other) == offset
    sizes = {"a": 2, "b": 5, "c": 3}
    numbers, others = ([substitute(size, sizes) for size in each] for each in (shape, other))
    for at in random.Random(0).sample(list(itertools.product(*map(range, numbers))), 20):
        wanted = [index.constant for index in unflatten(flatten(at, numbers), others)]
        assert [value_of(index, dict(zip(variables, at, strict=True)), sizes) for index in position] == wanted

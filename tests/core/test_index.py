"""Symbolic indices must equal plain integer arithmetic, however they are simplified."""

import itertools

from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support.effort import effort

from ir.core.index import Index, Variable, flatten, unflatten

VARIABLES = (Variable(0, 5), Variable(0, 3), Variable(-2, 2))

expressions = st.recursive(
    st.sampled_from(range(len(VARIABLES))),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(["+", "-"]), inner, inner),
        st.tuples(st.sampled_from(["*", "shift"]), inner, st.integers(-16, 16)),
        st.tuples(st.sampled_from(["//", "%"]), inner, st.integers(1, 24)),
    ),
    max_leaves=8,
)


def compute(expression, values):
    if isinstance(expression, int):
        return values[expression]
    operator, left, right = expression
    left = compute(left, values)
    if operator in "+-":
        return left + compute(right, values) * (1 if operator == "+" else -1)
    if operator in ("*", "shift"):
        return left * right if operator == "*" else left + right
    return left // right if operator == "//" else left % right


@seed(1)
@settings(max_examples=effort(100, 300), deadline=None, database=None)
@given(expressions)
def test_simplified_index_keeps_its_value_and_bounds(expression):
    index = compute(expression, [Index.of(variable) for variable in VARIABLES]).recombined()
    for values in itertools.product(*(range(variable.low, variable.high + 1) for variable in VARIABLES)):
        known = index
        for variable, value in zip(VARIABLES, values, strict=True):
            known = known.substitute(variable, value)
        assert known == Index(compute(expression, values))
        assert index.low <= known.constant <= index.high


def test_a_reshape_and_its_inverse_cancel():
    offset = Index.of(Variable(0, 8 * 7 * 5 - 1))
    assert flatten(unflatten(offset, (8, 7, 5)), (8, 7, 5)) == offset


def test_aligned_lanes_stay_neighbours_through_a_division():
    lane = Variable(0, 15)
    quotient, remainder = divmod(Index.of(Variable(0, 11)) * 16 + Index.of(lane), 64)
    assert (quotient.stride(lane), remainder.stride(lane)) == (0, 1)

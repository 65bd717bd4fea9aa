"""What follows from the names' bounds, and from the conditions that a run has already passed."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ir.core.sizes.algebra import (
    Condition,
    Operation,
    Size,
    certainly,
    equal,
    named,
    names_in,
    operate,
    substitute,
    value_range,
)
from ir.core.sizes.dimensions import Dimension

UNBOUNDED = 1 << 62
"""No name comes to more than this."""


class SizeFacts:
    """Immutable, so that what a branch learns stays in the branch."""

    def __init__(self, dimensions: Iterable[Dimension] = ()) -> None:
        self.ranges = {each.name: (each.low, UNBOUNDED if each.high is None else each.high) for each in dimensions}
        self._never_negative: tuple[Size, ...] = ()
        self._proved: dict[int, bool] = {}

    def range_of(self, name: str) -> tuple[int, int]:
        return self.ranges.get(name, (0, UNBOUNDED))

    def given(self, condition: Condition | bool) -> SizeFacts:
        """These facts and one more."""
        if not isinstance(condition, Condition):
            return self
        facts = SizeFacts()
        facts.ranges, facts._never_negative = dict(self.ranges), self._never_negative
        for excess in _excesses(condition):
            facts._never_negative += (excess,)
            for name in sorted(excess.names):
                facts._narrow(name, excess)
        return facts

    def _narrow(self, name: str, excess: Size) -> None:
        """Cut off each end of the name's range, as far as it makes `excess` negative."""
        ranges = {each: self.range_of(each) for each in excess.names}
        low, high = ranges[name]

        def fails(first: int, last: int) -> bool:
            return value_range(excess, ranges | {name: (first, last)})[1] < 0

        below = _longest(lambda count: fails(low, low + count - 1), high - low)
        above = _longest(lambda count: fails(high - count + 1, high), high - low - below)
        self.ranges[name] = low + below, high - above

    def proves(self, condition: Condition | bool) -> bool:
        if not isinstance(condition, Condition):
            return bool(condition)
        return all(map(self._is_never_negative, _excesses(condition)))

    def restated(self, condition: Condition | bool) -> Condition | bool:
        """In plainer terms that say the same here: such as a bound on its one name."""
        if isinstance(condition, Condition) and not condition.is_equality:
            match condition.excess.operation:
                case "max", operands if len(left := [n for n in operands if not self.proves(n < 0)]) == 1:
                    condition = left[0] >= 0
        if not isinstance(condition, Condition) or len(condition.excess.names) != 1:
            return condition
        (name,) = condition.excess.names
        low, high = self.given(condition).range_of(name)
        bounds = (named(name) >= low, named(name) <= high, equal(named(name), low))[: 3 if low == high else 2]
        is_met = self.given(equal(named(name), low)).proves(condition)
        return next((bound for bound in bounds if is_met and self.given(bound).proves(condition)), condition)

    def implies(self, premise: Condition | bool, conclusion: Condition | bool) -> bool:
        return self.refutes(premise) or self.given(premise).proves(conclusion)

    def refutes(self, condition: Condition | bool) -> bool:
        if not isinstance(condition, Condition):
            return not condition
        return any(self.proves(excess < 0) for excess in _excesses(condition))

    def _is_never_negative(self, size: int) -> bool:
        if not isinstance(size, Size):
            return size >= 0
        if size not in self._proved:
            self._proved[size] = self._prove(size)
        return self._proved[size]

    def _prove(self, size: Size) -> bool:
        ranges = {name: self.range_of(name) for name in size.names}
        if size in self._never_negative or value_range(size, ranges)[0] >= 0:
            return True
        if certainly(substitute(size, {name: named(name) + low for name, (low, _) in ranges.items()}) >= 0):
            return True
        if any(certainly(size >= known) for known in self._never_negative if known.names <= size.names):
            return True
        match size.operation:
            case "max", operands:
                return any(map(self._is_never_negative, operands))
            case "min", operands:
                return all(map(self._is_never_negative, operands))
        simpler = self.simplified(size)
        return len(str(simpler)) < len(str(size)) and self._is_never_negative(simpler)

    def simplified(self, size: int) -> int:
        """Without the minima, maxima and quotients whose outcome is known."""
        if not isinstance(size, Size) or not any(factor.kind for monomial in size.terms for factor in monomial):
            return size

        def decide(kind: Operation, a: int, b: int) -> int:
            if kind in ("min", "max"):
                for less, more in (a, b), (b, a):
                    if self.proves(less <= more):
                        return less if kind == "min" else more
            outcome = operate(kind, a, b)
            if kind == "floordiv":
                low, high = value_range(outcome, {name: self.range_of(name) for name in names_in(outcome)})
                return low if low == high else outcome
            return outcome

        return size.fold(int, named, decide)

    def equates(self, a: int, b: int) -> bool:
        return a == b or self.proves(equal(a, b))


def _excesses(condition: Condition) -> list[Size]:
    """The sizes of which the condition says that they are not negative."""
    sides = (condition.excess, -condition.excess) if condition.is_equality else (condition.excess,)
    return [side for side in sides if isinstance(side, Size)]


def _longest(holds: Callable[[int], bool], most: int) -> int:
    """A count up to `most` that is 0, or for which `holds`; the greatest, if it holds for all the smaller ones too."""
    if most < 1 or not holds(1):
        return 0
    found = 1
    while 2 * found <= most and holds(2 * found):  # Most counts are small, and `most` is often huge.
        found *= 2
    most = min(most, 2 * found - 1)
    while found < most:
        middle = (found + most + 1) // 2
        found, most = (middle, most) if holds(middle) else (found, middle - 1)
    return found

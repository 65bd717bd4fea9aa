"""How many random rounds a test makes, and how many hosts, types and shapes it covers. `.ci/run` asks for all."""

import itertools
import os


def effort(quick, thorough):
    """The second if IR_TEST_THOROUGH is 1."""
    return thorough if os.environ.get("IR_TEST_THOROUGH") == "1" else quick


def crossed(*choices):
    """Every combination if the run is thorough; otherwise as few as hold each choice once."""
    in_turn = itertools.islice(zip(*map(itertools.cycle, choices), strict=True), max(map(len, choices)))
    return list(effort(in_turn, itertools.product(*choices)))


def alternate(cases, first=0):
    """All if the run is thorough; otherwise every second. For hosts, types or cases that other tests use too."""
    return list(cases)[effort(slice(first, None, 2), slice(None))]

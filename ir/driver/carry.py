"""The `carry` argument, which names the outputs that become inputs of the next run."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ir.support.errors import Error, did_you_mean

Carry = Mapping[str, str]
"""Inputs by output. A `*` on both sides pairs all the names that differ only there."""


def checked_carry(carry: Carry | None) -> dict[str, str]:
    if carry is None:
        return {}
    if not isinstance(carry, Mapping) or not all(isinstance(name, str) for name in (*carry, *carry.values())):
        raise Error(f"carry must be a dictionary of input names by output name, not {carry!r}")
    for output, input in carry.items():
        if not output.count("*") == input.count("*") <= 1:
            raise Error(f"cannot carry '{output}' into '{input}': give both names one '*', or neither")
    return dict(carry)


def paired(carry: Carry, outputs: Sequence[str], inputs: Sequence[str]) -> dict[str, str]:
    """Each carried output's input, in the order of the inputs."""
    pairs: dict[str, str] = {}
    for pattern, template in carry.items():
        form = re.compile("(.*)".join(map(re.escape, pattern.split("*"))), re.DOTALL)
        matches = [found for output in outputs if (found := form.fullmatch(output))]
        if not matches:
            hint = did_you_mean(pattern, outputs) or f"; its outputs are {_some(outputs)}"
            raise Error(f"cannot carry '{pattern}': the model has no such output{hint}")
        for found in matches:
            output, input = found[0], template.replace("*", "".join(found.groups()))
            if input not in inputs:
                hint = did_you_mean(input, inputs) or f"; its inputs are {_some(inputs)}"
                raise Error(f"cannot carry '{output}' into '{input}': the model has no such input{hint}")
            if pairs.get(output, input) != input:
                raise Error(f"cannot carry '{output}' into both '{pairs[output]}' and '{input}'")
            for other in (other for other, taken in pairs.items() if taken == input and other != output):
                raise Error(f"cannot carry both '{other}' and '{output}' into '{input}'")
            pairs[output] = input
    return dict(sorted(pairs.items(), key=lambda pair: inputs.index(pair[1])))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + ", ..." * (len(names) > 6) or "none"

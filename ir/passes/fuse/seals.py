"""A schedule is right only for the body, the hardware and the generator that it was made for. A seal ties them.

A group whose seal is broken, because its text was edited or it has moved to another CPU or release, is taken apart
and fused again. Its body says what it computes, so nothing is lost.
"""

from __future__ import annotations

import hashlib
from dataclasses import fields
from typing import Any

from ir.core.builder import Builder
from ir.core.kernel import TensorOp
from ir.core.operation import Value
from ir.dialects import nn
from ir.kernels.fusion.body import structure_of
from ir.kernels.fusion.generator import Generators
from ir.rewrite.rules import erase_dead
from ir.support.lazy import np


def seal_of(group: nn.Fused, generators: Generators[Any]) -> str:
    generator = generators.named(group.kernel)
    kind = generator and (generator.name, generator.schedule.version, [f.name for f in fields(generator.schedule)])
    facts = (generators.hardware, kind, sorted(group.schedule.items()), structure_of(group.body.block))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def dissolve(group: nn.Fused) -> None:
    """Put the body in the group's place, with its weights unpacked."""
    body, build = group.body.block, Builder.before(group)
    copies: dict[Value, Value] = dict(zip(body.arguments, group.operands, strict=True))
    *ops, end = body
    for op in ops:
        copy = build.block.insert(op.clone(copies), group)
        constants = [operand.constant for operand in copy.operands]
        if (
            isinstance(copy, TensorOp)
            and not isinstance(copy, nn.DequantizeBlocks)
            and len(copy.results) == 1
            and constants
            and all(c is not None for c in constants)
        ):
            with np.errstate(all="ignore"):
                copies[op.result] = nn.constant(build, copy.evaluate(*constants), op.result.element)
            copy.erase()
    unused = [operand.producer for operand in group.operands if operand.producer]
    group.replace_with([copies[value] for value in end.operands])
    erase_dead(unused)

"""What the first version of a model chose for some weights, so that the other versions can pack them alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ir.core.operation import Op
from ir.dialects import nn


@dataclass(frozen=True)
class Precedents:
    is_kept: bool = False
    """Only where the module has versions: a record keeps the unpacked weights alive."""
    plans: dict[Hashable, tuple[str, Any]] = field(default_factory=dict)
    """The generator's name and its schedule, by the key of a group's anchors."""
    neighbours: dict[Hashable, tuple[bool, bool]] = field(default_factory=dict)
    """Whether a group took in the ones before and after it, by the key of all their anchors."""

    def key(self, ops: Iterable[Op | None]) -> Hashable | None:
        """None where there are no weights to share."""
        if not self.is_kept:
            return None
        weights = [
            (position, op.name, constant.value)
            for position, op in enumerate(ops)
            if isinstance(op, nn.Conv | nn.MatMul) and isinstance(constant := op.operands[1].producer, nn.Constant)
        ]
        return tuple(weights) or None

"""What `fuse` asks of a kernel generator, on any device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar

from ir.core.operation import Op
from ir.dialects import nn
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.precedents import Precedents
from ir.rewrite.rules import Rule


@dataclass(frozen=True)
class Schedule:
    """A generator's choices for one group. Fields are integers, strings, booleans, flat tuples of those, or None."""

    version: ClassVar[int] = 1
    """Raise it when the same fields, or the weights that were packed for them, come to mean something else."""

    def to_record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in record.items()})


S = TypeVar("S", bound=Schedule)


class Generator(ABC, Generic[S]):
    """Makes the kernel of a group around one costly op, its anchor. It plans in `fuse`, and emits in `legalize`.

    `fuse` adds an epilogue of the elementwise ops and movements that follow the anchor, which `GroupKernel.finish`
    applies, and a prologue of those that feed it, which `GroupKernel.read` computes.
    """

    name: ClassVar[str]
    anchors: ClassVar[tuple[type[Op], ...]] = ()
    """The kinds of op that it builds kernels around."""
    schedule: ClassVar[type[Schedule]] = Schedule
    takes_epilogue: ClassVar[bool] = True
    """Without one, the anchor's results are stored as the op defines them."""
    computes_epilogue_operands: ClassVar[bool] = False
    """Whether the cheap ops that feed the epilogue join it, rather than having a kernel of their own."""
    has_plain_buffers: ClassVar[bool] = False
    """Whether each tensor is row-major in a buffer of its own, with no other layouts, no views and no joins."""
    most_inputs: int | None = None
    """The tensors that one kernel can read."""

    takes_named_sizes: ClassVar[bool] = False
    """Whether an anchor's dimensions may be expressions of names. A kernel doesn't run if its results are empty."""

    @property
    def takes_tables(self) -> bool:
        """Whether a look-up of bytes should share a kernel with the ops after it, or be in an epilogue."""
        return True

    def accepts(self, op: Op) -> bool:
        """Whether `op`, of one of those kinds and still in the graph, can be an anchor."""
        return True

    def lane_axis(self, op: Op) -> int | None:
        """The axis of the anchor's result that `fuse` should store innermost; None to follow the inputs' layout."""
        return len(op.result.shape) - 1

    def takes_prologue(self, op: Op, operand: int) -> bool:
        """Whether computing an operand inside the kernel costs no more than computing it once."""
        return False

    def feeders(self, op: Op) -> Sequence[Op]:
        """The ops before the anchor that its kernel must hold, in order. It gets a copy of any that others need too."""
        return ()

    def takes_movement(self, op: Op, axis: int | None) -> bool:
        """Whether the epilogue may go through `op`. By default, if vectors along `axis` stay along one axis."""
        if isinstance(op, nn.EnsureShape):
            return True
        if isinstance(op, nn.Reshape) and axis is not None:
            return axis == len(op.x.shape) - 1 and bool(op.y.shape) and op.y.shape[-1] % op.x.shape[-1] == 0
        return isinstance(op, nn.Transpose) and axis is not None

    def takes_neighbours(self, anchor: Op, before: Any, after: Any, like: object) -> tuple[bool, bool]:
        """Whether to take in the `Group` that only `anchor` reads, and the one that alone reads this group, if any.

        `like` is the answer for the same weights in another version of the model, or None.
        """
        return False, False

    def cycles(self, op: Op, group: nn.Fused | None = None) -> float:
        """An estimate for the anchor `op`, in its `group` once there is one. It decides among rivals."""
        return 0

    @abstractmethod
    def plan(self, draft: Draft, anchors: Sequence[Op]) -> S:
        """Choose a schedule, and pack the weights for it."""

    def anchors_of(self, group: nn.Fused) -> list[Op]:
        return [op for op in group.body.block if isinstance(op, self.anchors)]


G = TypeVar("G", bound=Generator[Any], covariant=True)


@dataclass(frozen=True)
class Generators(Generic[G]):
    """All those of one device."""

    tiers: Sequence[Sequence[G]]
    """In order of preference. Those of one tier are rivals: they form the same groups, and the fastest plans each."""
    hardware: Hashable
    """What the schedules are right for. Its `repr` is part of each seal."""
    alignment: int
    """Of packed weights, in bytes."""
    prefers_earlier_anchor: bool = False
    """Which of the two products that feed a residual sum takes it."""
    precedents: Precedents = field(default_factory=Precedents)
    rewrites: Sequence[Rule] = ()
    """They give ops the forms that suit these generators."""

    def for_anchor(self, op: Op) -> list[G]:
        """The rivals that accept `op`, from the first tier that has any."""
        is_static = all(value.shaped.is_static for value in op.operands + op.results)
        for tier in self.tiers:
            suited = (each for each in tier if isinstance(op, each.anchors) and (is_static or each.takes_named_sizes))
            if accepting := [each for each in suited if each.accepts(op)]:
                return accepting
        return []

    def named(self, name: str) -> G | None:
        return next((each for tier in self.tiers for each in tier if each.name == name), None)

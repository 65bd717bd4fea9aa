"""How a back end describes its local memory."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from ir.rewrite.rules import Miss
from ir.support.errors import Error
from ir.target.patterns import Match
from ir.target.region import Step
from ir.tiling.choosing import Choice, Limits, choose
from ir.tiling.nest import ROLES, Nest, nest_of
from ir.tiling.schedule import Tiling


@dataclass(frozen=True)
class LocalMemory:
    """The small memory in which an accelerator computes. Its steps pass through it as tiles."""

    size: int
    """In bytes."""
    _: KW_ONLY
    granule: tuple[int, int, int] = (1, 1, 1)
    """A tile's rows, depth and columns are padded to multiples of these."""
    largest: tuple[int | None, int | None, int | None] = (None, None, None)
    """The most that a tile may have of each."""
    alignment: int = 8
    channels_last: bool = False
    """Whether an image's tile lies as [pixels..., channels], and a filter's as [window..., depth, columns]."""
    transfer_axes: int = 3
    """The axes of one transfer."""

    def __post_init__(self) -> None:
        for name in ("size", "alignment", "transfer_axes"):
            if not _is_positive(given := getattr(self, name)):
                raise Error(f"'{name}' of a LocalMemory must be a positive integer, not {given!r}")
        if not (_is_triple(self.granule) and all(map(_is_positive, self.granule))):
            raise Error(
                f"'granule' of a LocalMemory must be (rows, depth, columns), all positive, not {self.granule!r}"
            )
        if not _is_triple(self.largest) or not all(
            most is None or (_is_positive(most) and most >= least)
            for most, least in zip(self.largest, self.granule, strict=True)
        ):
            raise Error(
                f"'largest' of a LocalMemory must be (rows, depth, columns), each None or at least its granule, "
                f"not {self.largest!r}"
            )

    def check(self, match: Match) -> Miss | None:
        """For a pattern's `check`: declines what can't be tiled to fit."""
        plan = self._plan(match)
        return plan if isinstance(plan, Miss) else None

    def tile(self, step: Step) -> Tiling:
        """Call it in `codegen`, before `c_function` or `parameters`."""
        plan = self._plan(step)
        if isinstance(plan, Miss):
            raise Error(f"cannot tile '{step.root.label}', which the pattern's check should decline: {plan.reason}")
        return Tiling(step, *plan, self.transfer_axes)

    def _plan(self, match: Match) -> tuple[Nest, Limits, Choice] | Miss:
        nest = nest_of(match, self.channels_last)
        if isinstance(nest, Miss):
            return nest
        # Where several loops give the rows, as an image's do, only the innermost has the granule.
        innermost = {loop.role: at for at, loop in enumerate(nest.loops)}
        by_role = dict(zip(ROLES, self.granule, strict=True))
        granules = (by_role.get(role, 1) if innermost[role] == at else 1 for at, (role, _) in enumerate(nest.loops))
        limits = Limits(self.size, self.alignment, tuple(granules), self.largest)
        choice = choose(nest, limits)
        return choice if isinstance(choice, Miss) else (nest, limits, choice)


def _is_positive(given: object) -> bool:
    return type(given) is int and given > 0


def _is_triple(given: object) -> bool:
    return isinstance(given, tuple) and len(given) == 3

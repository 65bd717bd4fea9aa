"""Steps that carry states and give outputs to stack, as an `scf.for`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ir.core.operation import Block, Region
from ir.core.sizes import Size, names_in
from ir.core.types import I64
from ir.dialects import arith, mem, nn, scf, size
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder, types_of, values_of
from ir.support.errors import UnsupportedError

Stepped = tuple[list[Tensor], list[Tensor]]
"""The new states, and the outputs."""
Step = Callable[[Tensor, list[Tensor]], Stepped]
"""Takes the step's number and the states."""


class ShapeChanges(UnsupportedError):
    def __init__(self, axes: set[tuple[int, int]]) -> None:
        super().__init__("a loop whose values change shape from step to step is not supported")
        self.axes = axes
        """The number of a state, and an axis of it that changes."""


def steadied(shapes: Sequence[Sequence[int | None]], before: Sequence[Tensor], after: Sequence[Tensor]) -> list[Tensor]:
    """The states `after` a step, with sizes as in `shapes`. None stands for a size that may change."""
    if [(x.rank, x.element) for x in before] != [(x.rank, x.element) for x in after]:
        raise UnsupportedError("a loop whose values change rank or type from step to step is not supported")
    changed, steady = set(), []
    for number, (shape, x) in enumerate(zip(shapes, after, strict=True)):
        wanted = [new if old is None else old for old, new in zip(shape, x.shape, strict=True)]
        changed |= {(number, axis) for axis in range(x.rank) if not x.emit.facts.equates(wanted[axis], x.shape[axis])}
        steady.append(x if changed else x.ensure_shape(wanted))
    if changed:
        raise ShapeChanges(changed)
    return steady


def looped(emit: TensorBuilder, count: int, states: list[Tensor], step: Step, may_unroll: bool = False) -> Stepped:
    """If the caller `may_unroll`, a size that follows from the step alone is refused, since that would fix it."""
    block, outer_names = Block([I64, *types_of(states)]), set(emit.defined)
    with emit.inside(block, pinned=block.arguments if may_unroll else ()):
        number = Tensor(emit, emit.build(mem.FromScalar, block.arguments[0]))
        following, outputs = step(number, emit.tensors(block.arguments[1:]))
        following = steadied([x.shape for x in states], states, following)
        if any(is_own(emit, each, outer_names) for output in outputs for each in output.shape):
            raise UnsupportedError("a scan output whose size depends on the step's data is not supported")
        following += [stored(block, count, number, output) for output in outputs]
        emit.build.op(scf.Yield, values_of(following))
    initial = [*states, *(emit.full([count, *output.shape], 0, output.element) for output in outputs)]
    zero, one = (arith.constant(emit.build, bound, I64) for bound in (0, 1))
    if isinstance(count, Size):
        end = emit.build(arith.IndexCast, emit.build(size.Number, size=count), result_types=[I64])
    else:
        end = arith.constant(emit.build, count, I64)
    loop = emit.build.op(scf.For, zero, end, one, values_of(initial), regions=[Region([block])])
    results = emit.tensors(loop.results)
    return results[: len(states)], results[len(states) :]


def is_own(emit: TensorBuilder, extent: int, outer_names: set[str]) -> bool:
    """Whether a size has a name that the loop's body defines."""
    return any(name in emit.defined and name not in outer_names for name in names_in(extent))


def stored(block: Block, rows: int, number: Tensor, output: Tensor) -> Tensor:
    """Give a loop's `block` a table of `rows`, and put `output` in row `number` of it. That is done in place."""
    table = Tensor(output.emit, block.add_argument(output.value.shaped.with_shape((rows, *output.shape))))
    return table.apply(nn.Scatter, number.reshape(1), output.unsqueeze(0))

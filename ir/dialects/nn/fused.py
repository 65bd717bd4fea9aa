"""What `fuse` leaves: groups of ops that become one kernel each, and their packed weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ir.core.builder import Builder
from ir.core.codecs import INTS, RECORD
from ir.core.constraints import tensor
from ir.core.facts import Trait
from ir.core.fields import attribute, operand, operands, region, result, results
from ir.core.index import Position, flatten, reshaped, unflatten
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp
from ir.core.operation import Block, Executor, Op, Region
from ir.core.types import Type, join_types
from ir.dialects.nn.base import dialect
from ir.support.lazy import Array, np
from ir.support.location import fuse_locations
from ir.support.rounding import divide_up


@dialect.op("yield", traits=[Trait.TERMINATOR])
class Yield(Op):
    """Gives the results of an `nn.fused` or an `nn.cascade`."""

    values = operands(tensor())


@dialect.op("fused", traits=[Trait.PURE, Trait.ISOLATED])
class Fused(Op):
    """Ops that become one kernel. `kernel` names its generator, and `schedule` holds the generator's choices.

    `seal` is a hash of those, the body and the CPU. Where it doesn't match, `legalize` has the body fused again.
    """

    inputs = operands(tensor())
    kernel = attribute(str)
    schedule = attribute(RECORD, default={})
    seal = attribute(str, default="")
    body = region()
    outputs = results(tensor())

    def verify(self) -> None:
        block = self.body.block
        if not isinstance(block.last, Yield):
            raise self.error("expects its body to end with 'nn.yield'")
        for role, inner, outer in (
            ("take", block.arguments, self.operands),
            ("yield", block.last.operands, self.results),
        ):
            if [value.type for value in inner] != [value.type for value in outer]:
                raise self.error(f"expects its body to {role} ({join_types(value.type for value in outer)})")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        return executor.run_region(self.body, operands)


@dialect.op("cascade", traits=[Trait.RECURSIVE])
class Cascade(Op):
    """Groups that take turns, each computing `rows[i]` rows at a time. That changes no bit of the results.

    A tensor that is not yielded never exists as a whole: it passes through a rolling buffer of a few rows.
    """

    rows = attribute(INTS)
    body = region()
    outputs = results(tensor())

    @property
    def groups(self) -> list[Fused]:
        return [op for op in self.body.block if isinstance(op, Fused)]

    def verify(self) -> None:
        block, groups = self.body.block, self.groups
        if block.arguments or not isinstance(block.last, Yield) or list(block)[:-1] != groups:
            raise self.error("expects a body with no arguments, of 'nn.fused' ops and an 'nn.yield'")
        if len(self.rows) != len(groups) or min(self.rows, default=0) < 1:
            raise self.error(f"expects a positive number of rows for each of its {len(groups)} groups")
        given = block.last.operands
        is_own = len(set(given)) == len(given) > 0 and all(value.producer in groups for value in given)
        if not is_own or [value.type for value in given] != [value.type for value in self.results]:
            raise self.error("expects its body to yield distinct results of its groups, of its own results' types")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        return executor.run_region(self.body, ())

    @staticmethod
    def around(groups: Sequence[Op], rows: Sequence[int]) -> Cascade:
        """Put one in the place of `groups`, which are neighbours."""
        outsiders = {group.result: [user for user in group.result.users if user not in groups] for group in groups}
        kept = [value for value, users in outsiders.items() if users or not value.users]
        build, body = Builder.after(groups[-1]), Block()
        build.location = fuse_locations(group.location for group in groups)
        for group in groups:
            body.append(group.detach())
        Builder(body, location=build.location).op(Yield, kept)
        cascade = build.op(Cascade, rows=rows, result_types=[value.type for value in kept], regions=[Region([body])])
        for value, whole in zip(kept, cascade.results, strict=True):
            for user in outsiders[value]:
                user.replace_operand(value, whole)
        return cascade

    def open(self) -> None:
        """Put the groups in its place, to run whole."""
        assert self.parent is not None
        for group in self.groups:
            self.parent.insert(group.detach(), self)
        self.replace_with(self.body.block.terminator.operands)


@dialect.op("unpack")
class Unpack(TensorOp):
    """Restore a tensor of `shape` from a packed copy, which was made in four steps.

    The tensor was reshaped to `view`; each axis was padded with zeros to a multiple of its entry in `tiles`; each
    axis was split in two, the number of tiles and the tile; and those axes were put in the order of `permutation`.
    """

    packed = operand(tensor())
    shape = attribute(INTS)
    view = attribute(INTS)
    tiles = attribute(INTS)
    permutation = attribute(INTS)
    y = result(tensor())

    def infer(self) -> Type:
        view, tiles = self.view, self.tiles
        if (
            len(tiles) != len(view)
            or min(tiles + view + self.shape, default=1) < 1
            or math.prod(view) != math.prod(self.shape)
            or sorted(self.permutation) != list(range(2 * len(view)))
            or math.prod(_split(view, tiles)) != self.packed.shaped.count
        ):
            raise self.error(f"does not describe a packing of {list(self.shape)} as {list(self.packed.shape)}")
        return self.packed.shaped.with_shape(self.shape)

    def evaluate(self, packed: Array) -> Array:
        split = _split(self.view, self.tiles)
        ordered = packed.reshape([split[axis] for axis in self.permutation]).transpose(np.argsort(self.permutation))
        padded = ordered.reshape([count * tile for count, tile in zip(split[::2], split[1::2], strict=True)])
        return padded[tuple(map(slice, self.view))].reshape(self.shape)

    def compute(self, k: KernelBuilder, at: Position, packed: Reader) -> Lanes:
        split, viewed = _split(self.view, self.tiles), reshaped(at, self.shape, self.view)
        places = [place for index, tile in zip(viewed, self.tiles, strict=True) for place in divmod(index, tile)]
        offset = flatten((places[axis] for axis in self.permutation), [split[axis] for axis in self.permutation])
        return packed(unflatten(offset, self.packed.shape))

    @staticmethod
    def pack(array: Array, view: Sequence[int], tiles: Sequence[int], permutation: Sequence[int]) -> Array:
        """The packed copy of `array`, without its axes of size 1."""
        padding = [(0, -size % tile) for size, tile in zip(view, tiles, strict=True)]
        padded = np.pad(array.reshape(view), padding) if any(after for _, after in padding) else array
        return padded.reshape(_split(view, tiles)).transpose(permutation).squeeze()


def _split(view: Sequence[int], tiles: Sequence[int]) -> list[int]:
    return [extent for size, tile in zip(view, tiles, strict=True) for extent in (divide_up(size, tile), tile)]

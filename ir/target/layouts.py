"""How a back end wants a tensor stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ir.core.codecs import INTS
from ir.core.constraints import tensor
from ir.core.fields import attribute, operand, result
from ir.core.kernel import TensorOp
from ir.core.operation import Op, Value
from ir.support.errors import Error
from ir.support.lazy import Array, np
from ir.support.rounding import divide_up


@dataclass(frozen=True)
class Layout:
    """The order in which a tensor's elements are stored; by default, row-major. Negative axes count from the end."""

    innermost: Sequence[int] = ()
    """Axes that move to the end, in this order."""
    tiles: Mapping[int, int] = field(default_factory=dict)
    """Axes that are padded with zeros and cut into tiles, each with their size. A tile's own axes come last of all."""

    def __post_init__(self) -> None:
        is_well_formed = isinstance(self.innermost, tuple | list) and isinstance(self.tiles, Mapping)
        if not is_well_formed or any(type(n) is not int for n in (*self.innermost, *self.tiles, *self.tiles.values())):
            raise Error("a layout takes a list of axes and a dictionary of tiles: Layout((1,), tiles={1: 16})")
        if len(set(self.innermost)) < len(self.innermost) or min(self.tiles.values(), default=1) < 1:
            raise Error("a layout may name an axis only once, and its tiles must have positive sizes")
        object.__setattr__(self, "innermost", tuple(self.innermost))
        object.__setattr__(self, "tiles", dict(self.tiles))

    def __eq__(self, other: object) -> bool:
        """The order of the tiles matters."""
        return isinstance(other, Layout) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __str__(self) -> str:
        tiles = f"tiles of {' x '.join(map(str, self.tiles.values()))}" if self.tiles else ""
        order = "channels last" if self.innermost == (1,) else f"axes {list(self.innermost)} last"
        return " and ".join(filter(None, [order if self.innermost else "", tiles])) or "rows"

    def fits(self, rank: int) -> bool:
        """Whether a tensor of `rank` has the axes that it names."""
        named = ([axis % rank for axis in axes if -rank <= axis < rank] for axes in (self.innermost, self.tiles))
        return [len(set(axes)) for axes in named] == [len(self.innermost), len(self.tiles)]

    def order(self, rank: int) -> tuple[int, ...]:
        """The tensor's axes, outermost first."""
        last = [axis % rank for axis in self.innermost]
        return (*(axis for axis in range(rank) if axis not in last), *last)

    def shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        """Of the row-major array that stores a tensor of `shape`."""
        steps = Packing.of(self, shape)
        return tuple(steps.split[axis] for axis in steps.permutation)

    def pack(self, array: Array) -> Array:
        """The array that stores `array`."""
        steps = Packing.of(self, array.shape)
        if steps.padded != array.shape:
            array = np.pad(array, [(0, whole - size) for whole, size in zip(steps.padded, array.shape, strict=True)])
        return array.reshape(steps.split).transpose(steps.permutation)

    def unpack(self, stored: Array, shape: Sequence[int]) -> Array:
        """The tensor of `shape` that `stored` holds."""
        steps = Packing.of(self, shape)
        return np.asarray(stored.transpose(steps.inverse).reshape(steps.padded)[tuple(map(slice, shape))])


ROW_MAJOR = Layout()
CHANNELS_LAST = Layout(innermost=(1,))


@dataclass(frozen=True)
class Packing:
    """A layout as three steps: pad to a shape, reshape so that each tiled axis becomes two, and transpose."""

    padded: tuple[int, ...]
    split: tuple[int, ...]
    permutation: tuple[int, ...]

    @staticmethod
    def of(layout: Layout, shape: Sequence[int]) -> Packing:
        tiles = {axis % len(shape): tile for axis, tile in layout.tiles.items()}
        padded, split, starts = [], list[int](), []
        for axis, size in enumerate(shape):
            count = divide_up(size, tiles.get(axis, 1))
            padded.append(count * tiles.get(axis, 1))
            starts.append(len(split))
            split += [count, tiles[axis]] if axis in tiles else [size]
        permutation = (*(starts[axis] for axis in layout.order(len(shape))), *(starts[axis] + 1 for axis in tiles))
        return Packing(tuple(padded), tuple(split), permutation)

    @property
    def inverse(self) -> tuple[int, ...]:
        return tuple(map(self.permutation.index, range(len(self.permutation))))


class LayoutMarker(TensorOp):
    """In a region, says how a step's operand or result is stored. It is no work: the step reads or writes that form."""

    x = operand(tensor())
    innermost = attribute(INTS, default=())
    tiled_axes = attribute(INTS, default=())
    tiles = attribute(INTS, default=())
    y = result(tensor())
    packs: ClassVar[bool]
    """Whether its result is the stored form, and not its operand."""

    @property
    def layout(self) -> Layout:
        return Layout(self.innermost, dict(zip(self.tiled_axes, self.tiles, strict=True)))


def marker_of(value: Value) -> LayoutMarker | None:
    """The op that says how `value` is stored, unless that is row-major."""
    op: Op | None = value.producer
    if isinstance(op, LayoutMarker):
        return None if op.packs else op
    op = next(iter(value.users), None)  # Only its marker reads a result that is stored in a layout.
    return op if isinstance(op, LayoutMarker) and op.packs else None


def stored_form(value: Value) -> Value:
    marker = marker_of(value)
    return value if marker is None else marker.y if marker.packs else marker.x

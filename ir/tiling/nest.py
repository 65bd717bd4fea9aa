"""A step as a nest of loops, and the part of each tensor that a tile of those loops touches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from ir.core.kernel import Elementwise, identity_of
from ir.core.operation import Op, Value
from ir.core.types import F32, FloatType, Type
from ir.dialects.nn.products import MatMul
from ir.dialects.nn.reductions import Reduce
from ir.dialects.nn.windows import Conv, MaxPool, Pool, Windowed
from ir.rewrite.rules import Miss
from ir.target.patterns import Match

Role = Literal["batch", "row", "column", "depth"]
"""A tile has one index of a batch loop. A depth loop is summed over."""
ROLES: tuple[Role, ...] = ("row", "depth", "column")
"""In the order in which a back end gives their limits."""


class Loop(NamedTuple):
    role: Role
    length: int


class Axis(NamedTuple):
    """Index `i` of `loop` touches `reach` elements from `i * stride - pad`. Without a loop, a tile takes it all."""

    length: int
    loop: int | None = None
    stride: int = 1
    reach: int = 1
    pad: int = 0
    per_group: int = 0
    """In a grouped convolution, how far the axis moves with each index of the first loop."""


class Access(NamedTuple):
    """How the loops touch one tensor."""

    axes: tuple[Axis, ...]
    element: Type
    order: tuple[int, ...]
    """Of the axes in local memory, the outermost first."""
    fill: float = 0
    """What stands for the elements beyond its edges."""

    @property
    def loops(self) -> set[int]:
        moving = {axis.loop for axis in self.axes if axis.loop is not None}
        return moving | ({0} if any(axis.per_group for axis in self.axes) else set())


class Nest(NamedTuple):
    loops: tuple[Loop, ...]
    inputs: tuple[Access, ...]
    """One for each of the match's inputs."""
    result: Access
    sums: Access | None


def nest_of(match: Match, channels_last: bool) -> Nest | Miss:
    """For a product, a pool or a reduction and the elementwise ops after it, or for elementwise ops alone."""
    anchors = [op for op in match.ops if not isinstance(op, Elementwise)]
    if reason := _objection(match, anchors):
        return Miss(reason)
    anchor, shape = anchors[0] if anchors else None, match.result.shape
    order = tuple(range(len(shape)))
    if isinstance(anchor, Windowed):
        order = (0, *order[2:], 1) if channels_last else order
        loops, axes, operands = _window(anchor, order)
    elif isinstance(anchor, MatMul):
        loops, axes, operands = _matmul(anchor)
    elif isinstance(anchor, Reduce):
        loops, axes, operands = _reduction(anchor)
    else:
        loops, axes, operands = _rows_and_columns(shape), tuple(Axis(size, at) for at, size in enumerate(shape)), []
    inputs: list[Access] = []
    for op in match.ops:
        outside = (value for value in op.operands if value.owner not in match.ops)
        inputs += operands if op is anchor else (Access(_spread(v.shape, axes), v.element, order) for v in outside)
    sums = Access(axes, _sum_type(anchor.y.element), order) if isinstance(anchor, Conv | MatMul | Reduce) else None
    return Nest(tuple(loops), tuple(inputs), Access(axes, match.result.element, order), sums)


def _objection(match: Match, anchors: Sequence[Op]) -> str | None:
    tensors = [value.shaped for value in (*match.inputs, *match.root.results)]
    if not all(type.is_static for type in tensors):
        return "only fixed shapes can be tiled"
    if any(type.count == 0 for type in tensors):
        return "an empty tensor has no tiles"
    if any(layout.tiles for layout in match.layouts):
        return "tiles are read from a layout that orders axes, but not from one that has tiles of its own"
    for op in match.ops:
        if not isinstance(op, Elementwise | MatMul | Conv | Pool | Reduce) or len(op.results) != 1:
            return f"{op.name} cannot be tiled"
    if len(anchors) > 1:
        return f"{anchors[0].name} and {anchors[1].name} cannot share tiles"
    if anchors and any(value.owner in match.ops for value in anchors[0].operands):
        return f"tiles can compute elementwise ops after {anchors[0].name}, but not before it"
    if anchors and anchors[0].result.shape != match.result.shape:
        kind = "product" if isinstance(anchors[0], MatMul | Conv) else "pool or a reduction"
        return f"it cannot broadcast a {kind} to a larger shape"
    return None


def _sum_type(element: Type) -> Type:
    return F32 if isinstance(element, FloatType) and element.byte_size < 4 else element


def _spread(shape: Sequence[int], axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """The axes of a tensor that is broadcast over `axes`."""
    full = (*[1] * (len(axes) - len(shape)), *shape)
    return tuple(Axis(1) if size == 1 else axis for size, axis in zip(full, axes, strict=True))


def _dense(axes: Sequence[Axis], value: Value, fill: float = 0) -> Access:
    return Access(tuple(axes), value.element, tuple(range(len(axes))), fill)


def _rows_and_columns(shape: Sequence[int]) -> list[Loop]:
    return [Loop("column" if at == len(shape) - 1 else "row", size) for at, size in enumerate(shape)]


def _reduction(op: Reduce) -> tuple[list[Loop], tuple[Axis, ...], list[Access]]:
    shape = op.x.shape
    kept = [axis for axis in range(len(shape)) if axis not in op.axes]
    loops = _rows_and_columns([shape[axis] for axis in kept]) + [Loop("depth", size) for size in op.extents]
    x = [Axis(size, [*kept, *op.axes].index(axis)) for axis, size in enumerate(shape)]
    combiner: Any = "add" if op.kind == "mean" else op.kind
    fill = identity_of(combiner, op.x.element)
    return loops, tuple(x[axis] if axis in kept else Axis(1) for axis in range(len(shape))), [_dense(x, op.x, fill)]


def _matmul(op: MatMul) -> tuple[list[Loop], tuple[Axis, ...], list[Access]]:
    roles: list[Role] = ["batch" for _ in op.y.shape[2:]]
    roles += ["row", "column", "depth"]
    loops = [Loop(*each) for each in zip(roles, (*op.y.shape, op.a.shape[-1]), strict=True)]
    *batch, rows, columns, depth = (Axis(loop.length, at) for at, loop in enumerate(loops))
    a = _dense((*_spread(op.a.shape[:-2], batch), rows, depth), op.a, op.zero_point)
    b = _dense((*_spread(op.b.shape[:-2], batch), depth, columns), op.b)
    return loops, (*batch, rows, columns), [a, b]


def _window(op: Windowed, order: tuple[int, ...]) -> tuple[list[Loop], tuple[Axis, ...], list[Access]]:
    """A tile of a pool or a depthwise convolution has several channels. Any other convolution's has one group."""
    (batch, channels, *image), (_, outputs, *pixels) = op.x.shape, op.y.shape
    is_summed = isinstance(op, Conv) and not 1 < op.groups == channels == outputs
    groups = op.groups if isinstance(op, Conv) and is_summed else 1
    loops = [Loop("batch", groups), Loop("batch", batch), *(Loop("row", size) for size in pixels)]
    columns = sources = Axis(outputs, len(loops), per_group=outputs // groups)
    loops.append(Loop("column", outputs // groups))
    depth = Axis(1)
    if is_summed:
        depth = Axis(channels // groups, len(loops))
        sources = depth._replace(length=channels, per_group=channels // groups)
        loops.append(Loop("depth", depth.length))
    halos = (
        Axis(size, 2 + at, op.strides[at], (op.window[at] - 1) * op.dilations[at] + 1, op.pads[at])
        for at, size in enumerate(image)
    )
    operands = [Access((Axis(batch, 1), sources, *halos), op.x.element, order, _padding(op))]
    if isinstance(op, Conv):
        weights = _dense((columns, depth, *map(Axis, op.window)), op.weights)
        operands.append(weights if order == weights.order else weights._replace(order=(*order[1:], 0)))
        operands += [_dense([columns], op.bias)] if op.bias else []
    return loops, (Axis(batch, 1), columns, *(Axis(size, 2 + at) for at, size in enumerate(pixels))), operands


def _padding(op: Windowed) -> float:
    """What leaves a window's result as it is."""
    if isinstance(op, MaxPool):
        return identity_of("max", op.x.element)
    return op.zero_point if isinstance(op, Conv) else 0

"""Ops that pick some positions by the data. Each fills the start of a list of the greatest length, and counts."""

from __future__ import annotations

from collections.abc import Sequence

from ir.core.codecs import SIZE
from ir.core.constraints import BOOL, FLOAT, tensor
from ir.core.fields import attribute, operand, optional_operand, result
from ir.core.index import Index, Position
from ir.core.kernel import KernelBuilder, Lanes, Reader, TensorOp, Writer
from ir.core.sizes import certainly
from ir.core.types import F32, I1, I64, TensorType, Type
from ir.dialects.nn.base import dialect
from ir.dialects.nn.sorting import Sorter, sort_key
from ir.support.lazy import Array, np
from ir.support.rounding import round_up

_BOXES_AT_ONCE = 16


def _clear(k: KernelBuilder, buffer: Writer, shape: Sequence[int]) -> None:
    k.each_apart(shape, lambda at: buffer.__setitem__(at, k.constant(0, I64)))


def _listed(found: Array, length: int) -> tuple[Array, Array]:
    return np.pad(found.astype(np.int64), (0, length - len(found))), np.array(len(found), np.int64)


@dialect.op("non_zero")
class NonZero(TensorOp):
    """The positions at which the list `x` is true, in order and followed by zeros; and their number."""

    x = operand(tensor(BOOL, min_rank=1))
    positions = result(tensor())
    count = result(tensor())

    def infer(self) -> list[Type]:
        if len(self.x.shape) != 1:
            raise self.error(f"expects an operand of rank 1, got {self.x.type}")
        return [self.x.shaped.with_element(I64), self.x.shaped.with_element(I64).with_shape(())]

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        return _listed(np.flatnonzero(x), len(x))

    def generate(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        (x,), (positions, count), (size,) = operands, results, self.x.shape

        def step(at: Position, found: Sequence[Lanes]) -> list[Lanes]:
            # Storing every time is faster than a branch that can't be predicted.
            is_true = k.cast(x(at), I64)
            positions[(k.to_index(found[0], size),)] = k.from_index(at[0], I64) * is_true
            return [found[0] + is_true]

        _clear(k, positions, [size])
        (count[()],) = k.fold([size], [k.constant(0, I64)], step)


@dialect.op("non_max_suppression")
class NonMaxSuppression(TensorOp):
    """For each image and class, take boxes by falling score, but none that overlaps too much with one taken before.

    `boxes` is `[images, boxes, 4]`: the two low coordinates and then the two high ones. `scores` is
    `[images, classes, boxes]`. Too much is an intersection over union above `overlap`. A class takes no more boxes
    than `limit` or `most`, and only those that score above `floor`, if there is one. The results are the flat
    positions in `scores` of the boxes taken, followed by zeros; and their number.
    """

    boxes = operand(tensor(FLOAT, min_rank=3))
    scores = operand(tensor(FLOAT, min_rank=3))
    limit = operand(tensor())
    overlap = operand(tensor(FLOAT))
    floor = optional_operand(tensor(FLOAT))
    most = attribute(SIZE)
    positions = result(tensor())
    count = result(tensor())

    def infer(self) -> list[Type]:
        images, classes, size = self.scores.shape[-3:]
        wanted = [((images, size, 4), F32), ((images, classes, size), F32), ((), I64), ((), F32), ((), F32)]
        for value, (shape, element) in zip(self.operands, wanted, strict=False):
            if (value.shape, value.element) != (shape, element):
                raise self.error(f"expects an operand of type {TensorType(shape, element)}, got {value.type}")
        if certainly(self.most < 0):
            raise self.error(f"cannot take {self.most} boxes")
        return [self.limit.shaped.with_shape([images * classes * self.most]), self.limit.type]

    def evaluate(
        self, boxes: Array, scores: Array, limit: Array, overlap: Array, floor: Array | None = None
    ) -> tuple[Array, Array]:
        taken: list[int] = []
        for number, (image, kind) in enumerate(np.ndindex(scores.shape[:2])):
            row, low, high = scores[image, kind], boxes[image, :, :2], boxes[image, :, 2:]
            areas, rest = (high - low).prod(1), len(row) - 1 - np.argsort(row[::-1], kind="stable")[::-1]
            rest = rest if floor is None else rest[row[rest] > floor]
            for _ in range(min(int(limit), self.most)):
                if not len(rest):
                    break
                best, rest = rest[0], rest[1:]
                taken.append(number * len(row) + best)
                sides = np.minimum(high[rest], high[best]) - np.maximum(low[rest], low[best])
                shared = sides.prod(1)
                rest = rest[~((sides > 0).all(1) & (shared / (areas[rest] + areas[best] - shared) > overlap))]
        return _listed(np.array(taken), self.positions.shape[0])

    def generate(self, k: KernelBuilder, operands: Sequence[Reader], results: Sequence[Writer]) -> None:
        (boxes, scores, limit, overlap, *floor), (positions, count) = operands, results
        images, classes, size = self.scores.shape
        sorter, taken = Sorter(k, size, size, F32), _TakenBoxes(k, self.most, overlap(()))
        zero, wanted = k.constant(0, I64), k.minimum(limit(()), self.most)

        def one_class(row: Position, earlier: Sequence[Lanes]) -> list[Lanes]:
            def offer(at: Index) -> tuple[Lanes, Lanes | None]:
                score = scores((*row, at))
                return ~sort_key(k, score), score > floor[0](()) if floor else None

            def one_round(seen: Lanes, kept: Lanes, depth: Lanes, _: Lanes) -> Sequence[Lanes]:
                """Only the best `depth` candidates are sorted. If they run out, the next round goes deeper."""
                found, position_of = sorter.least(depth, offer)

                def consider(rank: Lanes, kept: Lanes) -> Sequence[Lanes]:
                    at = k.to_index(position_of(rank), size)
                    box = [boxes((row[0], at, Index(side))) for side in range(4)]

                    def take() -> list[Lanes]:
                        taken.put(kept, box)
                        flat = k.from_index((row[0] * classes + row[1]) * size + at, I64)
                        positions[(k.to_index(earlier[0] + kept, self.positions.shape[0]),)] = flat
                        return [kept + 1]

                    return rank + 1, *k.branch(taken.suppress(box, kept), lambda: [kept], take)

                seen, kept = k.repeat([seen, kept], lambda rank, kept: (rank < found) & (kept < wanted), consider)
                return seen, kept, k.minimum(4 * depth, size), (found >= depth) & (depth < size) & (kept < wanted)

            start = [zero, zero, k.minimum(wanted + (wanted >> 1), size), wanted > 0]
            return [earlier[0] + k.repeat(start, lambda *state: state[-1], one_round)[1]]

        _clear(k, positions, self.positions.shape)
        (count[()],) = k.fold([images, classes], [zero], one_class)

    def work(self) -> int:
        return self.scores.shaped.count


class _TakenBoxes:
    """The four coordinates and the area each have a row, so that a box is compared with a vector of others."""

    def __init__(self, k: KernelBuilder, most: int, overlap: Lanes) -> None:
        self._k, self._length, self._overlap = k, round_up(most, _BOXES_AT_ONCE), overlap
        self._rows = k.temporary([5, self._length], F32)

    @staticmethod
    def _area(box: Sequence[Lanes]) -> Lanes:
        return (box[2] - box[0]) * (box[3] - box[1])

    def put(self, place: Lanes, box: Sequence[Lanes]) -> None:
        for row, number in enumerate([*box, self._area(box)]):
            self._rows[Index(row), self._k.to_index(place, self._length)] = number

    def suppress(self, box: Sequence[Lanes], count: Lanes) -> Lanes:
        """Whether one of the first `count` overlaps too much with `box`."""
        k, area = self._k, self._area(box)

        def overlaps(place: Index) -> Lanes:
            other = [self._rows[Index(row), place] for row in range(5)]
            height, width = (k.minimum(other[n + 2], box[n + 2]) - k.maximum(other[n], box[n]) for n in range(2))
            shared = height * width
            is_much = shared / (area + other[4] - shared) > self._overlap
            return (k.from_index(place, I64) < count) & (height > 0) & (width > 0) & is_much

        def next_boxes(first: Lanes, _: Lanes) -> Sequence[Lanes]:
            start = k.to_index(first, self._length)
            return first + _BOXES_AT_ONCE, k.any_of(_BOXES_AT_ONCE, lambda offset: overlaps(start + offset))

        nothing = [k.constant(0, I64), k.constant(0, I1)]
        return k.repeat(nothing, lambda first, is_hit: (first < count) & ~is_hit, next_boxes)[1]

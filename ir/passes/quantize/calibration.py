"""The ranges and means of float tensors: those that `nn.statistics` ops record, and those that follow from them."""

from __future__ import annotations

from collections.abc import Iterable

from ir.core.kernel import Movement
from ir.core.operation import Block, Op, Value, is_constant
from ir.core.types import F32, TensorType
from ir.dialects import nn
from ir.passes.canonicalize.matching import scalar
from ir.passes.canonicalize.quantized import Picking, picked_from
from ir.passes.quantize.roles import Role, Roles, data_of, is_finite
from ir.support.lazy import Array, np

Range = tuple[float, float]


def worth_observing(block: Block) -> list[Value]:
    """The tensors that any choice of integer ops may need the statistics of."""
    roles = Roles(block)

    def is_wanted(value: Value) -> bool:
        if not isinstance(value.type, TensorType) or value.element != F32 or is_constant(value):
            return False
        if any(roles.get(user) is Role.PRODUCT for user in value.users):
            return True
        is_weights = isinstance(value.producer, nn.DequantizeBlocks)
        return not (is_weights or isinstance(value.producer, Movement) or roles.is_inner(value))

    return list(filter(is_wanted, [*block.arguments, *(result for op in block for result in op.results)]))


class Calibration:
    """It is true if the module was calibrated."""

    def __init__(self, records: Iterable[nn.Statistics] = ()) -> None:
        self._ranges: dict[Value, Range | None] = {}
        self._means: dict[Value, Array] = {}
        self._reaches: dict[Value, Array] = {}
        for op in records:
            self._ranges[op.x] = op.low, op.high
            if op.mean:
                self._means[op.x] = op.mean.array
            if op.reach:
                self._reaches[op.x] = op.reach.array
        self._observed = dict(self._ranges)
        for value, span in self._observed.items():
            # What only a ReLU or a clamp reads is not observed. It needs no steps beyond their result's range.
            limit = value.producer
            x = limit.x if isinstance(limit, nn.Relu | nn.Clamp) else None
            if x and x.has_one_use and not isinstance(x.producer, Picking):
                self._ranges[x] = span

    @staticmethod
    def take(root: Op) -> Calibration:
        """Erases the `nn.statistics` ops, which would count as uses of their tensors."""
        records = root.find_all(nn.Statistics)
        calibration = Calibration(records)
        for op in records:
            op.erase()
        return calibration

    def __bool__(self) -> bool:
        return bool(self._observed)

    def follow(self, old: Value, new: Value, gains: Array | float = 1) -> None:
        """`new` is to replace `old`. It holds about the same, times `gains` that keep it within the same range."""
        if self and (span := self.range_of(old)):
            self._ranges[new] = self._observed[new] = span
        if old in self._means:
            self._means[new] = self._means[old] * gains

    def range_of(self, value: Value) -> Range | None:
        if value not in self._ranges:
            self._ranges[value] = self._after_moves(value) or self._from_operands(value)
        return self._ranges[value]

    def _after_moves(self, value: Value) -> Range | None:
        """A rule that changes a tensor's layout leaves its statistics on the op that changes it back."""
        moved = (user.y for user in value.users if isinstance(user, nn.Reshape | nn.Transpose))
        return next(filter(None, (self._observed.get(y) or self._after_moves(y) for y in moved)), None)

    def _from_operands(self, value: Value) -> Range | None:
        op = value.producer
        if (known := value.constant) is not None:
            return (float(known.min(initial=0)), float(known.max(initial=0))) if is_finite(value) else None
        if isinstance(op, nn.Softmax) or _is_share(op):
            return 0, 1
        if isinstance(op, Picking):
            found = [self.range_of(part) for part in picked_from(op)]
            found += [(op.value, op.value)] if isinstance(op, nn.Pad) else []
            ends = [end for each in found for end in each or [np.inf]]
        elif isinstance(op, nn.Relu | nn.Clamp | nn.Mul | nn.Div) and (given := self.range_of(op.operands[0])):
            factors = [scalar(each) for each in op.operands[1:]]
            if not all(factors):
                return None
            ends = op.evaluate(np.array(given), *map(np.array, factors)).tolist()
        else:
            return None
        return (min(ends), max(ends)) if np.isfinite(ends).all() else None

    def reach_of(self, value: Value) -> Array | None:
        return self._reaches.get(value)

    def mean_of(self, value: Value) -> Array | None:
        """It broadcasts to `value`."""
        op = value.producer
        if value in self._means or not isinstance(op, Picking):
            return self._means.get(value, value.constant)
        if isinstance(op, nn.MaxPool) or not all(each.shaped.is_static for each in (*op.operands, value)):
            return None
        means = [self.mean_of(each) for each in op.operands]
        spread = [np.broadcast_to(m, each.shape) for m, each in zip(means, op.operands, strict=True) if m is not None]
        return np.asarray(op.evaluate(*spread)) if len(spread) == len(means) else None

    def objection(self, op: Op) -> str | None:
        """Why `op` can't become an integer op, even with its neighbours."""
        if not self:
            return "integers need calibration samples: pass --calibration FILE.npz, or calibration="
        before = [value.producer for value in op.operands[:1] if value.producer]
        role = Roles([*before, op]).get(op)
        if role is None:
            return f"this {op.name} has no int8 form"
        needs_ranges = role in (Role.PRODUCT, Role.ARITHMETIC, Role.AVERAGE, Role.PICKING)
        if needs_ranges and not all(map(self.range_of, data_of(op))):
            return "calibration found no finite range for its input"
        return None


def _is_share(op: Op | None) -> bool:
    """Whether `op` is the last step of a softmax."""
    if not isinstance(op, nn.Div) or not isinstance(op.a.producer, nn.Exp):
        return False
    total = op.b.producer
    return isinstance(total, nn.Reduce) and total.kind == "add" and total.x is op.a

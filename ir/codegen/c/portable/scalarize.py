"""C has no vectors, so each lane becomes a value of its own. Kernels for such a host have only a few short ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce

from ir.core.builder import Builder
from ir.core.elements import ElementsAttr
from ir.core.operation import Op, Value
from ir.core.types import INDEX, IntegerType, Type, VectorType
from ir.dialects import arith, dsp, func, math, memref, scf, vector

_REDUCTIONS: dict[str, type[Op]] = {
    "add": arith.AddI, "mul": arith.MulI, "and": arith.AndI, "or": arith.OrI, "xor": arith.XOrI,
    "minsi": arith.MinSI, "maxsi": arith.MaxSI, "minui": arith.MinUI, "maxui": arith.MaxUI,
}  # fmt: skip
_FLOAT_REDUCTIONS: dict[str, type[Op]] = {
    "add": arith.AddF, "mul": arith.MulF, "minimumf": arith.MinimumF, "maximumf": arith.MaximumF,
    "minnumf": arith.MinNumF, "maxnumf": arith.MaxNumF,
}  # fmt: skip


def _is_vector(value: Value) -> bool:
    return isinstance(value.type, VectorType)


def scalarize(function: func.Func) -> None:
    _Scalarizer().run(function)


class _Scalarizer:
    def __init__(self) -> None:
        self._lanes: dict[Value, Sequence[Value]] = {}

    def run(self, function: func.Func) -> None:
        replaced = []
        for op in [op for op in function.walk() if any(map(_is_vector, (*op.operands, *op.results)))]:
            if op.dialect is scf.dialect:
                self._split_control(op)
                continue
            lanes = self._lanes_of(op, Builder.before(op))
            if op.results and _is_vector(op.result):
                self._lanes[op.result] = lanes
            elif op.results:
                op.result.replace_with(lanes[0])
            replaced.append(op)
        for op in reversed(replaced):
            op.erase()

    def _flat(self, values: Iterable[Value]) -> list[Value]:
        return [lane for value in values for lane in self._lanes.get(value, (value,))]

    def _split(self, values: Sequence[Value]) -> list[Value]:
        for value in filter(_is_vector, values):
            self._lanes[value] = [Value(value.element, value.owner, 0) for _ in range(value.shaped.count)]
        split = self._flat(values)
        for position, value in enumerate(split):
            value.index = position
        return split

    def _split_control(self, op: Op) -> None:
        op.set_operands(self._flat(op.operands))
        op.results = tuple(self._split(op.results))
        for block in (block for region in op.regions for block in region.blocks):
            block.set_arguments(self._split(block.arguments))

    def _lanes_of(self, op: Op, build: Builder) -> Sequence[Value]:
        vectors = [value for value in (*op.operands, *op.results) if _is_vector(value)]
        count, given = vectors[-1].shaped.count, self._flat(op.operands)

        def places(indices: Sequence[Value]) -> list[Sequence[Value]]:
            *outer, last = indices
            return [indices, *([*outer, build(arith.AddI, last, arith.index(build, n))] for n in range(1, count))]

        def is_at(position: Value, lane: int) -> Value:
            return build(arith.CmpI, position, arith.index(build, lane), predicate="eq")

        match op if len(op.results) < 2 and all(value.shaped.rank == 1 for value in vectors) else None:
            case arith.Constant(value=ElementsAttr(array=array)):
                return [arith.constant(build, number, op.result.element) for number in array.tolist()]
            case vector.Load() if given[0].element == op.result.element:
                return [build(memref.Load, given[0], at) for at in places(given[1:])]
            case vector.Store() if given[count].element == given[0].type:
                for lane, at in enumerate(places(given[count + 1 :])):
                    build.op(memref.Store, given[lane], given[count], at)
                return ()
            case vector.Broadcast():
                return given * (count // len(given))
            case vector.FromElements() | vector.ShapeCast():
                return given
            case vector.Step():
                return [arith.index(build, lane) for lane in range(count)]
            case vector.Shuffle(mask=mask):
                return [given[max(pick, 0)] for pick in mask]
            case vector.Extract(static_position=[position], dynamic_position=()):
                return [given[position]]
            case vector.Extract(dynamic_position=[index]):
                pick = partial(build, arith.Select)
                return [reduce(lambda x, lane: pick(is_at(index, lane), given[lane], x), range(1, count), given[0])]
            case vector.Insert(static_position=[position], dynamic_position=()):
                return [given[0 if lane == position else 1 + lane] for lane in range(count)]
            case vector.Insert(dynamic_position=[index]):
                return [build(arith.Select, is_at(index, lane), given[0], given[1 + lane]) for lane in range(count)]
            case vector.Reduction(kind=kind):
                return [_reduced(build, kind, [*given[count:], *given[:count]])]
            case vector.Bitcast():
                return _regrouped(build, given, op.result)
            case Op() if isinstance(op, vector.Fma) or op.dialect in (arith.dialect, math.dialect, dsp.dialect):
                same = math.Fma if isinstance(op, vector.Fma) else type(op)
                operands = zip(*(self._lanes.get(value, [value] * count) for value in op.operands), strict=True)
                made = (same(each, [op.result.element], dict(op.attributes), (), op.location) for each in operands)
                return [build.insert(each).result for each in made]
        raise op.error("cannot be compiled: nothing translates it to C")


def _cast(build: Builder, kind: type[Op], x: Value, type: Type) -> Value:
    """Unverified, since `arith` has no way to add or drop a signedness, and C has."""
    return x if x.type == type else build.insert(kind([x], [type], location=build.location)).result


def _bits(type: Type) -> IntegerType:
    return IntegerType(type.width if isinstance(type, IntegerType) else 8 * type.byte_size)


def _reduced(build: Builder, kind: str, lanes: Sequence[Value]) -> Value:
    if not isinstance(type := lanes[0].type, IntegerType):
        return reduce(partial(build, (_REDUCTIONS if type == INDEX else _FLOAT_REDUCTIONS)[kind]), lanes)
    total = reduce(partial(build, _REDUCTIONS[kind]), (_cast(build, arith.Bitcast, x, _bits(type)) for x in lanes))
    return _cast(build, arith.Bitcast, total, type)


def _regrouped(build: Builder, lanes: Sequence[Value], result: Value) -> list[Value]:
    """The same bits as the lanes of `result`, lowest first."""
    cast, source, target = partial(_cast, build), _bits(lanes[0].type), _bits(result.element)
    parts, ratio = [cast(arith.Bitcast, x, source) for x in lanes], target.width // source.width

    def shifted(kind: type[Op], x: Value, places: int) -> Value:
        return build(kind, x, arith.constant(build, places, x.type)) if places else x

    if ratio:
        wide = (cast(arith.ExtUI, x, target) for x in parts)
        placed = [shifted(arith.ShLI, x, at % ratio * source.width) for at, x in enumerate(wide)]
        words = [reduce(partial(build, arith.OrI), placed[at : at + ratio]) for at in range(0, len(placed), ratio)]
    else:
        starts = range(0, source.width, target.width)
        words = [cast(arith.TruncI, shifted(arith.ShRUI, x, start), target) for x in parts for start in starts]
    return [cast(arith.Bitcast, x, result.element) for x in words]

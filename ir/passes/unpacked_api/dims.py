"""The run's table of named sizes. It starts as the caller's struct of dims does, and has an `i64` for each name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ir.analysis.carried import CarriedLayout, formula
from ir.analysis.rooms import Rooms
from ir.core.builder import Builder
from ir.core.metadata import Signature
from ir.core.module import ModuleOp
from ir.core.operation import Value
from ir.core.sizes import Dimension, Size, maximum, named, names_in, substitute
from ir.core.sizing import dimensions_of
from ir.core.types import I64
from ir.dialects import arith, func, rt, size
from ir.passes.unpacked_api.survey import FunctionSurvey
from ir.support.diagnostics import DiagnosticError
from ir.support.interface import CAPACITY, INNER, INPUT, LENGTH, OUTPUT, ROOM, Dim, extent_name


def _solve(signature: Signature) -> dict[str, int]:
    """Each name in terms of the inputs' extents, as `bind_names` finds it."""
    axes = [
        (declared, named(extent_name(position, axis)))
        for position, port in enumerate(signature.inputs)
        for axis, declared in enumerate(port.type.shape)
        if isinstance(declared, Size)
    ]
    solved: dict[str, int] = {}
    for declared, extent in sorted(axes, key=lambda each: each[0].name is None):
        if len(unknown := declared.names - solved.keys()) == 1:
            (name,) = unknown
            start, end = (substitute(declared, {**solved, name: at}) for at in (0, 1))
            solved[name] = maximum(0, (extent - start) // (1 if end == start else end - start))
    return solved


class Dims:
    def __init__(
        self, module: ModuleOp, signature: Signature, functions: Mapping[func.Func, FunctionSurvey], writes_all: bool
    ) -> None:
        """With `writes_all`, or with capacities, the caller's struct has every name."""
        dimensions = dimensions_of(module, signature)
        self._rooms = Rooms(module)
        self._definers: dict[str, list[func.Func]] = {}
        for function in functions.values():
            for op in function.find(size.Define):
                self._definers.setdefault(op.dimension, []).append(function.op)
        self.defined = self._definers.keys()
        """The names that depend on data."""
        solved, shapes = _solve(signature), [each for port in signature.outputs for each in port.type.shape]
        for name in sorted(names_in(*(each for port in signature.inputs for each in port.type.shape)) - solved.keys()):
            raise DiagnosticError(f"no input gives the size '{name}' a value", module.location)
        shown = dict.fromkeys(name for each in shapes for name in sorted(names_in(each)) if name in self.defined)

        def written(name: str, role: str) -> Dim:
            high = self._rooms.at_bounds(named(name))
            return Dim(name, role, 0, None if isinstance(high, Size) else high, formula(self.most(named(name))))

        given = [each for each in dimensions if each.name in solved]
        capacities = [each for each in dimensions if each.capacity_of]
        self.carried = CarriedLayout(module)
        lengths, by_name = self.carried.lengths, {each.name: each for each in dimensions}
        roles = {name: LENGTH for name in lengths if name not in solved}
        roles |= {each.capacity_name: ROOM for each in lengths.values() if each.capacity_name}
        kept = [(by_name.get(name, Dimension(name)), role) for name, role in roles.items()]
        self.table = (
            *(
                Dim(each.name, INPUT, each.low, each.high, formula(solved[each.name]), typical, each.sizes)
                for each in given
                for typical in [0 if each.name in lengths else each.likely]
            ),
            *(written(name, OUTPUT) for name in shown),
            *(Dim(each.name, role, each.low, each.high) for each, role in kept),
            *(Dim(each.name, CAPACITY, each.low, each.high, each.likely) for each in capacities),
            *(written(name, INNER) for name in self.defined if name not in shown),
        )
        self.struct = tuple(each for each in self.table if writes_all or capacities or each.role != INNER)
        self.offsets = {each.name: 8 * position for position, each in enumerate(self.table)}
        for name in sorted(names_in(*shapes, *map(named, self.carried.held)) - self.offsets.keys()):
            raise DiagnosticError(f"nothing gives the size '{name}' a value", module.location)
        self.largest = dict(self._largest(functions)) if self.table else {}
        """By pool, the place of the op that writes its largest buffer."""

    def most(self, value: int) -> int:
        """A bound on a size that is known on entry."""
        return self._rooms.on_entry(value)

    def _largest(self, functions: Mapping[func.Func, FunctionSurvey]) -> Iterator[tuple[str, str]]:
        views = [
            (pool.pool, view)
            for function in functions.values()
            for view in function.find(rt.View)
            if isinstance(pool := view.source.producer, rt.PoolBytes) and not pool.memory.shaped.is_static
        ]
        lengths = {view.view.shaped.byte_size for _, view in views}
        typical = {length: self._rooms.weight(length) if isinstance(length, Size) else 0 for length in lengths}
        for name, view in sorted(views, key=lambda each: typical[each[1].view.shaped.byte_size]):
            yield name, view.location.describe()

    def declare(self, build: Builder, table: Value) -> None:
        own = {name: definers == [build.block.parent_op] for name, definers in self._definers.items()}
        defined, volatile = ([name for name in own if own[name] == wanted] for wanted in (True, False))
        build.op(rt.SizeTable, table, names=list(self.offsets), defined=defined, volatile=volatile)

    def store(self, build: Builder, table: Value, op: size.Define) -> None:
        """Before it is checked, so that the caller learns a count that is too large."""
        count = build(arith.IndexCast, op.count, result_types=[I64])
        build.op(rt.Store, count, table, byte_offset=self.offsets[op.dimension])

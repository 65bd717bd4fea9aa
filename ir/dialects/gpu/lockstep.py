"""Interprets a kernel: many threads take each op together, and a value is an array with an entry for each.

In lockstep a missing barrier would change no result. So each cell of shared memory remembers who has used it since
the last barrier, and a race is an error.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ir.core.constraints import SCALAR
from ir.core.facts import Trait
from ir.core.operation import Block, Executor, Op, Value
from ir.core.types import INDEX, VectorType
from ir.dialects import memref, rt, scf
from ir.dialects.arith.base import as_value, integers
from ir.dialects.gpu.kernels import Barrier, BlockDim, BlockId, Coordinate, Func, GridDim, ThreadId
from ir.dialects.memref.base import check_writable, out_of_bounds
from ir.rewrite.passes import LIFTING, PASSES
from ir.support.lazy import Array, np

_THREADS_AT_ONCE = 1 << 13
_NOBODY, _SEVERAL = -1, -2


def run_kernel(
    executor: Executor, kernel: Func, grid: Sequence[int], block: Sequence[int], arguments: Sequence[Any]
) -> None:
    if kernel not in executor.state:
        executor.state[kernel] = _widened(kernel)
    groups, step = math.prod(grid), max(1, _THREADS_AT_ONCE // math.prod(block))
    for first in range(0, groups, step):
        _Threads(grid, block, range(first, min(first + step, groups))).call(executor.state[kernel], arguments)


def _widened(kernel: Func) -> Func:
    """A copy whose scalar ops have the types of vectors, so that they evaluate arrays."""
    copy = kernel.clone()
    PASSES.get(LIFTING)().run_nested(copy)  # Threads in lockstep can part only where they will meet again.
    if len(copy.block.arguments) > len(copy.parameters) + len(copy.shared) or len(copy.body.blocks) > 1:
        raise kernel.error("cannot be interpreted with private memory or with several blocks")
    for op in copy.walk():
        for result in op.results:
            if not (SCALAR.accepts(result.type) or result.type == INDEX):
                raise op.error(f"cannot be interpreted in a kernel: it gives '{result.type}', which is no scalar")
            if Trait.CONSTANT not in op.traits:
                result.type = VectorType((1,), result.type)
    return copy


class _Threads:
    """Some whole work-groups. `active` says which threads an op counts for; the others compute unused values."""

    def __init__(self, grid: Sequence[int], block: Sequence[int], groups: range) -> None:
        self._groups = len(groups)
        self._group, self._thread = np.divmod(np.arange(len(groups) * math.prod(block)), math.prod(block))
        self._coordinates: dict[type[Op], Sequence[Any]] = {
            ThreadId: np.unravel_index(self._thread, block, order="F"),
            BlockId: np.unravel_index(self._group + groups.start, grid, order="F"),
            BlockDim: block,
            GridDim: grid,
        }
        self._values: dict[Value, Any] = {}
        self._users: dict[Value, Array] = {}
        """For each cell of a shared array: the thread that wrote it, and the one that read it."""

    def call(self, kernel: Func, arguments: Sequence[Any]) -> None:
        shared = [memref.poisoned((self._groups, *array.shape), array.element) for array in kernel.shared]
        self._users = {array: np.full((2, self._groups, *array.shape), _NOBODY) for array in kernel.shared}
        self._block(kernel.block, [*arguments, *shared], np.ones(self._thread.size, bool))

    def _block(self, block: Block, arguments: Sequence[Any], active: Array) -> list[Any]:
        values = self._values
        values.update(zip(block.arguments, arguments, strict=True))
        for op in block:
            if op is not block.last:
                outcome = self._op(op, [values[operand] for operand in op.operands], active)
                values.update(zip(op.results, outcome, strict=True))
        return [values[operand] for operand in block.terminator.operands]

    def _op(self, op: Op, operands: Sequence[Any], active: Array) -> Sequence[Any]:
        match op:
            case Coordinate():
                return [self._coordinates[type(op)]["xyz".index(op.dimension)]]
            case _ if Trait.PURE in op.traits and not op.regions:
                outcome = op.evaluate(*map(np.asarray, operands))
                return [outcome] if len(op.results) == 1 else list(outcome)
            case memref.Load():
                loaded = np.zeros(active.size, operands[0].dtype)
                loaded[active] = operands[0][self._cells(op, operands[0], operands[1:], active)]
                return [loaded]
            case memref.Store():
                check_writable(op, operands[1])
                cells = self._cells(op, operands[1], operands[2:], active)
                operands[1][cells] = _chosen(operands[0], active)[slice(None) if cells else -1]
            case scf.If():
                return self._branch(op, operands[0], active)
            case scf.For():
                return self._for(op, operands, active)
            case scf.While():
                return self._while(op, operands, active)
            case Barrier():
                self._barrier(op, active)
            case rt.Check():
                op.evaluate(bool(_chosen(operands[0], active).all()))
            case _:
                raise op.error("cannot be interpreted in a kernel")
        return ()

    def _cells(
        self, op: memref.Load | memref.Store, memory: Array, indices: Sequence[Any], active: Array
    ) -> tuple[Array, ...]:
        """Where the active threads access `memory`."""
        users = self._users.get(op.memref)
        visible = memory if users is None else memory[0]
        cells = tuple(_chosen(index, active) for index in indices)
        for index, size in zip(cells, visible.shape, strict=True):
            if (outside := (index < 0) | (index >= size)).any():
                raise out_of_bounds(op, [each[outside.argmax()] for each in cells], visible)
        if users is None:
            return cells
        cells, thread, (writer, reader) = (self._group[active], *cells), self._thread[active], users
        own = writer if isinstance(op, memref.Store) else reader
        before = own[cells]
        own[cells] = thread
        crowded = (own[cells] != thread) | ((before != _NOBODY) & (before != thread))
        own[tuple(index[crowded] for index in cells)] = _SEVERAL
        wrote, read = writer[cells], reader[cells]
        if ((wrote == _SEVERAL) | ((wrote != _NOBODY) & (read != _NOBODY) & (wrote != read))).any():
            raise op.error("races with another thread on shared memory: a 'gpu.barrier' must come between them")
        return cells

    def _barrier(self, op: Barrier, active: Array) -> None:
        by_group = active.reshape(self._groups, -1)
        arrived = by_group.all(axis=1)
        if (arrived != by_group.any(axis=1)).any():
            raise op.error("is reached by only some threads of a work-group")
        for users in self._users.values():
            users[:, arrived] = _NOBODY

    def _branch(self, op: scf.If, condition: Any, active: Array) -> Sequence[Any]:
        sides = zip(op.regions, (active & condition, active & np.logical_not(condition)), strict=True)
        outcomes = [self._block(side.block, (), taken) for side, taken in sides if side.blocks and taken.any()]
        return _merged(condition, outcomes[0], outcomes[-1]) if op.results else ()

    def _for(self, op: scf.For, operands: Sequence[Any], active: Array) -> Sequence[Any]:
        counter, stop, step = (integers(bound, op.unsigned) for bound in operands[:3])
        carried, type = operands[3:], VectorType((1,), op.operands[0].element)
        while (active := active & (counter < stop)).any():
            if (active & (step <= 0)).any():
                raise op.error("needs a positive step")
            carried = _merged(active, self._block(op.block, [as_value(counter, type), *carried], active), carried)
            counter = counter + step
        return carried

    def _while(self, op: scf.While, carried: Sequence[Any], active: Array) -> Sequence[Any]:
        before, after = (part.block for part in op.regions)
        goes_on, *results = self._block(before, carried, active)
        while (active := active & goes_on).any():
            goes_on, *passed = self._block(before, self._block(after, results, active), active)
            results = _merged(active, passed, results)
        return results


def _chosen(value: Any, active: Array) -> Array:
    """The entries of the active threads. A value that is the same for all may be a scalar."""
    chosen: Array = np.broadcast_to(value, active.shape)[active]
    return chosen


def _merged(condition: Any, where_true: Sequence[Any], where_false: Sequence[Any]) -> list[Any]:
    return [np.where(condition, a, b) for a, b in zip(where_true, where_false, strict=True)]

"""Where the carried values lie in their pools."""

from __future__ import annotations

from typing import Any

from ir.analysis.plan import size_fields
from ir.analysis.rooms import Rooms
from ir.core.dtypes import to_dtype
from ir.core.module import ModuleOp
from ir.core.sizes import Size, names_in
from ir.core.types import HOST
from ir.dialects import carry, mem
from ir.support.interface import CARRIED_POOL, CallerPool, CarriedTensor, Formula, HeldSize, pool_name_on
from ir.support.rounding import round_up
from ir.target.compiled import compiled_of


def formula(value: int) -> Formula:
    return str(value) if isinstance(value, Size) else value


class CarriedLayout:
    """The host's pool starts with a header of `i64`s: 1 once a run has succeeded, and then each of the `held` names.

    So a state is cleared by clearing its header. The first run after that gives the values their start.
    """

    def __init__(self, module: ModuleOp) -> None:
        self.declarations = carry.declarations_of(module)
        self.lengths = {each.dimension: each for each in carry.lengths_of(module)}
        shapes = (size for each in self.declarations for size in each.tensor_type.shape)
        self.held = list(dict.fromkeys([*self.lengths, *sorted(names_in(*shapes))]))
        self.header_bytes = 8 * (1 + len(self.held))
        self.offsets: dict[carry.Declaration, int] = {}
        self.pool_bytes: dict[str, int] = {}
        """By device, the host first."""
        self._alignments: dict[str, int] = {}
        if not self.declarations:
            return
        self._rooms = Rooms(module)
        self._taken = {op.sym_name for op in module.block if isinstance(op, mem.Pool)}
        wishes = [code.alignment for op in module.block if (code := compiled_of(op))]
        for device in dict.fromkeys([HOST, *(each.tensor_type.device for each in self.declarations)]):
            alignment = self._alignments[device] = max([mem.memory_of(module, device).alignment, 8, *wishes])
            end = round_up(self.header_bytes, alignment) if device == HOST else 0
            for each in (each for each in self.declarations if each.tensor_type.device == device):
                self.offsets[each] = end
                end += round_up(self._rooms.at_bounds(each.room.byte_size), alignment)
            self.pool_bytes[device] = end

    def pool_name(self, device: str) -> str:
        name = pool_name_on(device, CARRIED_POOL)
        while name in self._taken:
            name += "_"
        return name

    def pools(self) -> tuple[CallerPool, ...]:
        return tuple(
            CallerPool(self.pool_name(device), device, formula(size), self._alignments[device], is_carried=True)
            for device, size in self.pool_bytes.items()
        )

    def tensors(self) -> tuple[CarriedTensor, ...]:
        def described(each: carry.Declaration) -> CarriedTensor:
            type = each.tensor_type
            shape, room = (tuple(map(formula, shaped.shape)) for shaped in (type, each.room))
            dtype, offset = to_dtype(type.element).name, formula(self.offsets[each])
            return CarriedTensor(each.input, shape, dtype, type.device, offset, None if each.axis is None else room)

        return tuple(map(described, self.declarations))

    def held_sizes(self) -> tuple[HeldSize, ...]:
        return tuple(
            HeldSize(name, formula(self._rooms.on_entry(length.after)), length.capacity_name)
            if (length := self.lengths.get(name))
            else HeldSize(name)
            for name in self.held
        )

    def report(self) -> list[dict[str, Any]]:
        """As the report's `pools`, with no buffers: nothing in them comes or goes."""
        return [
            {"name": pool.name, "device": pool.device, **size_fields(size, self._rooms)}
            | {"lower_bound": self._rooms.at_typical(size), "alignment": pool.alignment, "buffers": []}
            for pool, size in zip(self.pools(), self.pool_bytes.values(), strict=True)
        ]

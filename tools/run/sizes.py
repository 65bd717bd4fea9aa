"""The shapes of the inputs that `--random-inputs` makes up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from ir.core.sizes import Condition, parse_size, substitute
from ir.core.sizes.examples import example_values, when_empty
from ir.driver.dims import Declared
from ir.runtime.sizing import Shape, bind
from ir.support.errors import Error
from ir.support.interface import Formula

if TYPE_CHECKING:
    from ir.core.module import ModuleOp


def complete_shapes(
    declared: Declared, conditions: Sequence[Condition], known: Mapping[str, Shape]
) -> dict[str, Shape]:
    """Every input's shape. The names that `known` leaves open get typical values that meet `conditions`."""
    for port in declared.inputs:
        if port.shape is None and port.name not in known:
            raise Error(f"input '{port.name}' may have any shape; fix it with --shape {port.name}=...")
    ports = [port for port in declared.inputs if port.name in known and port.shape is not None]
    given = bind(ports, declared.dims, [known[port.name] for port in ports]) if declared.dims else {}
    values = example_values(declared.dims, conditions, given)

    def number(size: Formula) -> int:
        return max(0, substitute(cast(int, parse_size(size)), values)) if isinstance(size, str) else int(size)

    return {
        port.name: known[port.name] if port.name in known else tuple(map(number, port.shape))
        for port in declared.inputs
    }


def conditions_in(module: ModuleOp) -> list[Condition]:
    """Those that are in no branch or loop."""
    from ir.core.kernel import TensorOp
    from ir.dialects import carry, func, size

    conditions: list[Condition | bool] = []
    for op in (op for function in func.host_functions(module) for op in function.block):
        if isinstance(op, size.Require):
            conditions.append(op.condition)
        elif isinstance(op, TensorOp) and all(value.shaped.is_sized for value in op.operands + op.results):
            conditions += (condition for condition, _ in op.requirements())
    return when_empty(dict.fromkeys(conditions), (each.dimension for each in carry.lengths_of(module)))

"""Launching a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core import codecs
from ir.core.attributes import SymbolRefAttr
from ir.core.builder import Builder
from ir.core.facts import Access
from ir.core.fields import attribute, operand, operands, optional_operand, results
from ir.core.module import enclosing_module
from ir.core.operation import Executor, Op, Value
from ir.core.symbols import lookup
from ir.core.types import join_types
from ir.dialects.gpu.kernels import CONTAINER, Func, Module, dialect
from ir.dialects.gpu.lockstep import run_kernel

KERNEL_NAME: codecs.Codec[SymbolRefAttr] = codecs.Codec(
    "a reference such as @module::@kernel",
    lambda stored: isinstance(stored, SymbolRefAttr) and len(stored.nested) == 1,
    lambda stored: stored,
)


def kernel_named(user: Op, name: SymbolRefAttr) -> Func:
    module = lookup(user, name.name)
    found = lookup(module, name.nested[0]) if isinstance(module, Module) else None
    if not isinstance(found, Func) or not found.is_kernel:
        raise user.error(f"'{name}' does not reference a kernel")
    return found


@dialect.op("launch_func", syntax="gpu_launch")
class LaunchFunc(Op):
    """Run `kernel` on a grid of work-groups. Tokens, clusters and dynamic shared memory parse, but cannot be run."""

    dependencies = operands(access=Access.NONE)
    grid_x, grid_y, grid_z = operand(), operand(), operand()
    block_x, block_y, block_z = operand(), operand(), operand()
    cluster_x, cluster_y, cluster_z = optional_operand(), optional_operand(), optional_operand()
    dynamic_shared_bytes = optional_operand()
    arguments = operands(access=Access.READ | Access.WRITE)
    stream = optional_operand()
    token = results()
    kernel = attribute(KERNEL_NAME)

    @property
    def function(self) -> Func:
        return kernel_named(self, self.kernel)

    @property
    def is_plain(self) -> bool:
        """Whether it has only the six sizes and the kernel's arguments."""
        return len(self.operands) == 6 + len(self.arguments) and not self.results

    def verify(self) -> None:
        if CONTAINER not in enclosing_module(self).attributes:
            raise self.error(f"expects the module around it to have the attribute '{CONTAINER}'")
        holder = lookup(self, self.kernel.name)
        # Upstream's lowerings leave binaries, and kernels of other dialects.
        is_foreign = holder is not None and not isinstance(holder, Module)
        if is_foreign or (holder and (found := lookup(holder, self.kernel.nested[0])) and found.dialect is None):
            return
        given, wanted = tuple(value.type for value in self.arguments), self.function.function_type.inputs
        if given != wanted:
            raise self.error(f"passes ({join_types(given)}), but {self.kernel} takes ({join_types(wanted)})")

    def execute(self, executor: Executor, operands: Sequence[Any]) -> Sequence[Any]:
        if not self.is_plain:
            raise self.error("cannot be interpreted with tokens, clusters or dynamic shared memory")
        sizes, kernel = tuple(map(int, operands[:6])), self.function
        if min(sizes) < 1:
            raise self.error(f"needs sizes of at least 1, but got {list(sizes)}")
        if kernel.known_block_size not in (None, sizes[3:]):
            raise self.error(f"has work-groups of {list(sizes[3:])}, for which {self.kernel} was not made")
        run_kernel(executor, kernel, sizes[:3], sizes[3:], operands[6:])
        return ()


def launch_func(build: Builder, kernel: SymbolRefAttr, sizes: Sequence[Value], arguments: Sequence[Value]) -> None:
    """`sizes` are the grid's three, and then a work-group's."""
    absent = [None] * 4
    build.op(LaunchFunc, [], *sizes, *absent, arguments, kernel=kernel, result_types=[])

"""The `legalize` pass."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ir.core.attributes import UNIT, SymbolRefAttr
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Op
from ir.core.symbols import SymbolTable
from ir.dialects import dev, func, gpu, nn, rt
from ir.passes.cse import equality_key
from ir.passes.fuse import Fuse, generators_of, host_blocks
from ir.passes.tensor_loops import launch_loop, maps_over_tensors
from ir.rewrite.passes import Pass, count
from ir.rewrite.rules import Rule, apply_rules
from ir.support.diagnostics import remark
from ir.target.gpu import gpu_of

if TYPE_CHECKING:
    from ir.kernels.cpu.kernel import Launch
    from ir.kernels.gpu.kernel import Launch as GpuLaunch


def _host_ops(module: ModuleOp) -> Iterator[Op]:
    for function in func.host_functions(module):
        for block in host_blocks(function):
            yield from block


@dataclass(frozen=True)
class Legalize(Pass):
    """Apply each op's early hook, and turn each `nn.fused` into a kernel function and an `rt.launch`.

    An `arith` or `math` op on tensors becomes a kernel too: a plain loop over the elements.
    """

    name = "legalize"

    def run(self, module: ModuleOp) -> None:
        dissolved = _dissolve_stale_groups(module)
        hooked = [op for op in _host_ops(module) if op.defines("legalize")]
        # A hook may copy its op's regions, so the ops inside them go first.
        hooked.sort(key=lambda op: -len(list(op.ancestors())))
        apply_rules(hooked, [Rule("legalize", Op, lambda op, build: op.legalize(build))])
        if hooked or dissolved:
            Fuse().run(module)
        groups = [op for op in _host_ops(module) if isinstance(op, nn.Fused)]
        if groups:
            (_make_gpu_kernels if gpu_of(module) else _make_kernels)(module, groups)
        symbols = SymbolTable(module)
        for op in list(filter(maps_over_tensors, _host_ops(module))):
            launch_loop(op, symbols)

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        ops = _host_ops(module)
        waiting = (op for op in ops if isinstance(op, nn.Fused) or op.defines("legalize") or maps_over_tensors(op))
        return next((f"a '{op.name}' has not been lowered" for op in waiting), None)


def _dissolve_stale_groups(module: ModuleOp) -> bool:
    """Take apart the groups that were not planned, as they stand, for this host. Says whether there were any."""
    groups = [op for op in _host_ops(module) if isinstance(op, nn.Fused)]
    if not groups:
        return False
    from ir.passes.fuse.seals import dissolve, seal_of

    generators = generators_of(module)
    stale = [group for group in groups if group.seal != seal_of(group, generators)]
    if not stale:
        return False
    reason = "they were edited, or planned for another CPU or release"
    remark(f"fusing {len(stale)} of {len(groups)} groups again: {reason}", stale[0].location)
    for group in stale:
        dissolve(group)
    _dissolve_stale_groups(module)  # A hand-written group may hold others.
    return True


def _make_kernels(module: ModuleOp, groups: list[nn.Fused]) -> None:
    generators, symbols = generators_of(module), SymbolTable(module)
    made: dict[str, Launch] = {}
    for group in groups:
        key = group.seal
        if key not in made:
            generator = generators.named(group.kernel)
            assert generator is not None
            launch = made[key] = generator.generate(group)
            launch.function.location = group.location
            symbols.add(launch.function, _stem(group))
            count("kernels", 1)
        launch = made.pop(key) if made[key].names_a_node else made[key]
        call = Builder.before(group).op(
            rt.Launch,
            group.operands,
            result_types=[result.type for result in group.results],
            callee=launch.function.sym_name,
            sizes=launch.sizes,
            tasks=launch.tasks,
            useful_threads=launch.useful_threads,
            scratch=launch.scratch,
            resumes=launch.resumes,
            overwrites=launch.overwrites,
            work=launch.work,
        )
        group.replace_with(call.results)


def _make_gpu_kernels(module: ModuleOp, groups: list[nn.Fused]) -> None:
    """A group may have two kernels, the first of which other groups share whatever their epilogues."""
    generators, module.attributes[gpu.CONTAINER] = generators_of(module), UNIT
    holder = SymbolTable(module).add(gpu.Module.create(""), "kernels", module.block.first)
    made: dict[str, list[tuple[GpuLaunch, str]]] = {}
    names: dict[Hashable, str] = {}

    def add(launch: GpuLaunch, group: nn.Fused) -> str:
        key = (equality_key(launch.function), launch.names_a_node and group)
        if key not in names:
            names[key] = launch.function.sym_name = f"{launch.function.sym_name}_{len(names)}"
            holder.block.append(launch.function).location = group.location
            count("kernels", 1)
        return names[key]

    for group in groups:
        if group.seal not in made or any(launch.names_a_node for launch, _ in made[group.seal]):
            generator = generators.named(group.kernel)
            assert generator is not None
            made[group.seal] = [(launch, add(launch, group)) for launch in generator.generate(group)]
        values = list(group.operands)
        for launch, name in made[group.seal]:
            inputs, kernel = [values[position] for position in launch.reads], SymbolRefAttr(holder.sym_name, (name,))
            build = Builder.before(group)
            values.append(build(dev.Launch, inputs, result_types=[launch.result], kernel=kernel, groups=launch.groups))
        group.replace_with(values[-1])


def _stem(group: nn.Fused) -> str:
    """A kernel is named after the first few ops that compute something."""
    from ir.kernels.fusion.body import computing_ops

    ops = list(computing_ops(group))
    names = [op.name.partition(".")[2] for op in [op for op in ops if not op.defines("source")] or ops]
    return re.sub(r"\W", "_", "_".join(list(dict.fromkeys(names))[:4]) or "fill", flags=re.ASCII)

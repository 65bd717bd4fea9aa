"""The `legalize` pass."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ir.core.attributes import UNIT, SymbolRefAttr
from ir.core.builder import Builder
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Value
from ir.core.sizes import named, substitute
from ir.core.sizing import names_used_by, substitute_names, substituted_type
from ir.core.symbols import SymbolTable, symbol_name
from ir.dialects import dev, func, gpu, nn, rt, size
from ir.passes.cse import equality_key
from ir.passes.fuse import Fuse, generators_of, host_blocks
from ir.passes.tensor_loops import launch_loop, maps_over_tensors
from ir.rewrite.passes import Pass, count
from ir.rewrite.rules import Rule, apply_rules
from ir.support.diagnostics import remark
from ir.target.gpu import gpu_of

if TYPE_CHECKING:
    from ir.kernels.cpu.stripes import Stripes
    from ir.kernels.fusion.generator import Generators
    from ir.kernels.fusion.kernel import Launch
    from ir.passes.cascades.stages import Stage


def _host_ops(module: ModuleOp) -> Iterator[Op]:
    for function in func.host_functions(module):
        for block in host_blocks(function):
            yield from block


@dataclass(frozen=True)
class Legalize(Pass):
    """Apply each op's `legalize` method, and turn each `nn.fused` into a kernel function and a launch.

    An `nn.cascade` becomes one launch, of a loop that calls a kernel for each of its groups. An `arith` or `math` op on
    tensors becomes a kernel too: a plain loop over the elements.
    """

    name = "legalize"

    def run(self, module: ModuleOp) -> None:
        settle_groups(module)
        launch_kernels(module)

    @classmethod
    def pending(cls, module: ModuleOp) -> str | None:
        ops = _host_ops(module)
        waiting = (op for op in ops if isinstance(op, nn.Fused) or op.defines("legalize") or maps_over_tensors(op))
        return next((f"a '{op.name}' has not been lowered" for op in waiting), None)


Made = dict[Hashable, tuple[list["Launch"], list[str]]]
"""Kernels, by what they are made from, with the names of the run's own sizes that they were made for."""


def settle_groups(module: ModuleOp) -> None:
    """Apply the early hooks, and leave only groups that are planned for this host."""
    dissolved = _dissolve_stale_groups(module)
    hooked = [op for op in _host_ops(module) if op.defines("legalize") and not op.defines("compute")]
    # A hook may copy its op's regions, so the ops inside them go first.
    hooked.sort(key=lambda op: -len(list(op.ancestors())))
    apply_rules(hooked, [Rule("legalize", Op, lambda op, build: op.legalize(build))])
    if hooked or dissolved:
        Fuse().run(module)


def launch_kernels(module: ModuleOp, trial: Made | None = None) -> None:
    """A trial only needs the launches. Its kernels are not added to the module, and serve the next trial too."""
    made: Made = {} if trial is None else trial
    if cascades := [op for op in _host_ops(module) if isinstance(op, nn.Cascade)]:
        _launch_cascades(module, cascades, made, trial is not None)
    if groups := [op for op in _host_ops(module) if isinstance(op, nn.Fused)]:
        _launch_groups(module, groups, made, trial is not None)
    symbols = SymbolTable(module)
    for op in list(filter(maps_over_tensors, _host_ops(module))):
        launch_loop(op, symbols)


def trial_kernels(group: nn.Fused, generators: Generators[Any], trial: Made) -> list[Launch]:
    """Those that a trial would launch for `group`."""
    if group.seal not in trial:
        generator = generators.named(group.kernel)
        assert generator is not None
        trial[group.seal] = generator.generate(group), []
        for launch in trial[group.seal][0]:
            _name_only(launch, group)
    return trial[group.seal][0]


def _name_only(launch: Launch, group: nn.Fused) -> None:
    launch.attributes["callee"] = _stem(group)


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
        if isinstance(cascade := group.parent_op, nn.Cascade):
            cascade.open()
        dissolve(group)
    _dissolve_stale_groups(module)  # A hand-written group may hold others.
    return True


def _launch_cascades(module: ModuleOp, cascades: list[nn.Cascade], made: Made, is_trial: bool) -> None:
    from ir.passes.cascades.kernel import CascadeKernel

    generators, define = generators_of(module), _host_definer(module, is_trial)

    def kernel_of(stage: Stage, stripes: Stripes) -> Launch:
        key = (stage.group.seal, stripes)
        if key not in made or made[key][0][0].names_a_node:
            launch = stage.generator.generate_stripe(stage.group, stripes)
            made[key], launch.function.location = ([launch], []), stage.group.location
            launch.function.attributes[rt.KERNEL] = UNIT
            define(launch, stage.group)
            count("kernels")
        return made[key][0][0]

    def name_of(function: func.Func) -> str:
        return SymbolTable(module).add(function, "cascade").sym_name

    for cascade in cascades:
        cascade.replace_with(
            CascadeKernel(cascade, generators, kernel_of).launch(None if is_trial else name_of).results
        )


def _launch_groups(module: ModuleOp, groups: list[nn.Fused], made: Made, is_trial: bool) -> None:
    generators = generators_of(module)
    kind, define = (
        (dev.Launch, _gpu_definer(module)) if gpu_of(module) else (rt.Launch, _host_definer(module, is_trial))
    )
    defined = {op.dimension for op in module.find_all(size.Define)}
    for group in groups:
        key, names = _likeness(group, defined)
        if key not in made or any(launch.names_a_node for launch in made[key][0]):
            generator = generators.named(group.kernel)
            assert generator is not None
            made[key] = generator.generate(group), names
            for launch in made[key][0]:
                launch.function.location = group.location
                define(launch, group)
                count("kernels", launch.function.parent is not None)
        values, (launches, first_names) = list(group.operands), made[key]
        renamed = {old: named(new) for old, new in zip(first_names, names, strict=True) if old != new}
        for launch in launches:
            inputs = [values[position] for position in launch.reads]
            call = _call(Builder.before(group), kind, inputs, launch, renamed)
            values += call.results
        group.replace_with(call.results)


def _likeness(group: nn.Fused, defined: Container[str]) -> tuple[Hashable, list[str]]:
    """A key that groups share if they differ only in the sizes that the run defines; and the names of those."""
    used = (name for op in group.walk() for name in sorted(names_used_by(op))) if defined else ()
    names = [name for name in dict.fromkeys(used) if name in defined]
    if not names:
        return group.seal, names
    from ir.kernels.fusion.body import structure_of

    copy = group.clone(dict(zip(group.operands, Block(x.type for x in group.operands).arguments, strict=True)))
    substitute_names(copy, {name: named(f"#{number}") for number, name in enumerate(names)})
    return (group.kernel, repr(group.schedule), structure_of(copy.regions[0].block)), names


def _call(build: Builder, kind: type[Op], inputs: list[Value], launch: Launch, renamed: Mapping[str, int]) -> Op:
    def with_own_names(held: Any) -> Any:
        return tuple(map(with_own_names, held)) if isinstance(held, tuple) else substitute(held, renamed)

    attributes = (
        {name: with_own_names(held) for name, held in launch.attributes.items()} if renamed else launch.attributes
    )
    return build.op(kind, inputs, result_types=[substituted_type(t, renamed) for t in launch.results], **attributes)


def _host_definer(module: ModuleOp, is_trial: bool) -> Callable[[Launch, nn.Fused], None]:
    if is_trial:
        return _name_only
    symbols = SymbolTable(module)
    return lambda launch, group: launch.attributes.update(
        callee=symbol_name(symbols.add(launch.function, _stem(group)))
    )


def _gpu_definer(module: ModuleOp) -> Callable[[Launch, nn.Fused], None]:
    """Equal kernels are defined once, such as the partial sums of products that differ in their epilogues."""
    module.attributes[gpu.CONTAINER] = UNIT
    holder = SymbolTable(module).add(gpu.Module.create(""), "kernels", module.block.first)
    symbols, defined = SymbolTable(holder), dict[Hashable, Op]()

    def define(launch: Launch, group: nn.Fused) -> None:
        key = (equality_key(launch.function), launch.names_a_node and group)
        if key not in defined:
            defined[key] = symbols.add(launch.function, f"{symbol_name(launch.function)}_{len(defined)}")
        launch.attributes["kernel"] = SymbolRefAttr(holder.sym_name, (symbol_name(defined[key]) or "",))

    return define


def _stem(group: nn.Fused) -> str:
    """A kernel is named after the first few ops that compute something."""
    from ir.kernels.fusion.body import computing_ops

    ops = list(computing_ops(group))
    names = [op.name.partition(".")[2] for op in [op for op in ops if not op.defines("source")] or ops]
    return re.sub(r"\W", "_", "_".join(list(dict.fromkeys(names))[:4]) or "fill", flags=re.ASCII)

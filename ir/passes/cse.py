"""The `cse` pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from ir.core.dominance import walk_dominator_tree
from ir.core.facts import Access, Trait
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, UnregisteredOp, Value
from ir.dialects import nn
from ir.rewrite.passes import Pass, count
from ir.rewrite.rules import is_dead
from ir.support.location import Location, fuse_locations
from ir.target.compiled import backend_of


@dataclass(frozen=True)
class CSE(Pass):
    """Merge equal ops that have no effects, and equal loads with no write between them. Remove dead ops."""

    name = "cse"

    def run(self, module: ModuleOp) -> None:
        self.run_nested(module)

    def run_nested(self, op: Op) -> None:
        count("num-cse'd", eliminate_common(op))
        count("num-dce'd", _erase_dead_inside(op))


def is_sealed(op: Op) -> bool:
    """A back end's region and a fused group were chosen for the ops that they hold, so those must stay."""
    return isinstance(op, nn.Fused) or backend_of(op) is not None


def eliminate_common(root: Op) -> int:
    """Merge the equal ops inside `root`, but not inside a sealed op. Gives the number of ops removed."""
    merger = _Merger()
    merger.regions(root, {})
    for kept, locations in merger.absorbed.items():
        kept.location = fuse_locations([kept.location, *locations])
    return merger.removed


def _erase_dead_inside(root: Op) -> int:
    erased = 0
    for block in () if is_sealed(root) else [block for region in root.regions for block in reversed(region.blocks)]:
        for op in reversed(block):
            if is_dead(op) or (_only_reads(op) and not any(result.users for result in op.results)):
                op.erase()
                erased += 1
            elif op.regions:
                erased += _erase_dead_inside(op)
    return erased


def _only_reads(op: Op) -> bool:
    """Only upstream's ops are trusted to have no effects but those on their operands."""
    if op.regions or not op.results or op.dialect is None or not op.dialect.upstream:
        return False
    return {effect.access for effect in op.effects()} == {Access.READ} and Trait.ALLOCATES not in op.traits


def equality_key(op: Op, inner: dict[Value, int] | None = None) -> tuple[Hashable, ...]:
    """Equal for ops that compute the same. `inner` numbers the values defined inside the outermost one."""
    operands: Hashable = tuple([inner.get(value, value) for value in op.operands]) if inner else op.operands
    if Trait.COMMUTATIVE in op.traits and len(op.operands) == 2 and not inner:
        operands = frozenset(op.operands)
    types = tuple([result.type for result in op.results])
    bodies: list[Hashable] = []
    for region in op.regions:
        inner = {} if inner is None else inner
        bodies.append(len(region.blocks))
        for block in region.blocks:
            for argument in block.arguments:
                inner[argument] = len(inner)
                bodies.append(argument.type)
            for nested in block:
                bodies += [equality_key(nested, inner), *map(region.blocks.index, nested.successors)]
                inner.update({result: len(inner) + result.index for result in nested.results})
    return op.name, operands, frozenset(op.attributes.items()), types, tuple(bodies)


class _Merger:
    def __init__(self) -> None:
        self.removed = 0
        self.absorbed: dict[Op, list[Location]] = defaultdict(list)
        """The source model's names for removed ops, by the op that now stands for them."""

    def regions(self, op: Op, known: dict[Hashable, Op]) -> None:
        if is_sealed(op):
            return
        if Trait.ISOLATED in op.traits or isinstance(op, UnregisteredOp):
            known = {}
        for region in op.regions:
            added: list[list[Hashable]] = []
            for block, is_entering in walk_dominator_tree(region):
                if is_entering:
                    added.append(self._block(block, known))
                else:
                    for key in added.pop():
                        del known[key]

    def _block(self, block: Block, known: dict[Hashable, Op]) -> list[Hashable]:
        added: list[Hashable] = []
        loads: dict[Hashable, Op] = {}
        for op in block:
            if op.regions:
                self.regions(op, known)
            is_pure = op.is_pure
            if not is_pure and not _only_reads(op):
                loads.clear()
            elif op.results:
                key = equality_key(op)
                first = (known if is_pure else loads).setdefault(key, op)
                if first is not op:
                    self._merge(op, first)
                elif is_pure:
                    added.append(key)
        return added

    def _merge(self, op: Op, first: Op) -> None:
        if Trait.CONSTANT not in op.traits and op.location.names:
            self.absorbed[first].append(op.location)
        op.replace_with(first.results)
        self.removed += 1

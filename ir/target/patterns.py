"""Patterns: how a back end says which ops, and which groups of ops, it can run."""

from __future__ import annotations

import inspect
import itertools
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ir.core.facts import Trait
from ir.core.operation import Op, OpT, Value
from ir.rewrite.rules import Miss
from ir.support.errors import Error
from ir.target.device import Device
from ir.target.layouts import ROW_MAJOR, Layout, marker_of

Layouts = Layout | Mapping[str, Layout]
RESULT = "result"


@dataclass(frozen=True, eq=False)
class Match:
    """Ops that fit a pattern. Only the root's results are used outside them."""

    name: str
    """The pattern's."""
    ops: tuple[Op, ...]
    """Producers first, and the root last."""
    backend: Any
    """The author's own `Backend`, with its options."""
    device: Device | None
    asked: Layouts = field(default=ROW_MAJOR, kw_only=True, repr=False)
    """The pattern's `layouts`."""

    @property
    def root(self) -> Op:
        return self.ops[-1]

    @property
    def result(self) -> Value:
        return self.root.results[0]

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The operands that come from outside, constants too, op by op. A repeated operand is repeated."""
        return tuple(value for op in self.ops for value in op.operands if value.owner not in self.ops)

    @property
    def layouts(self) -> tuple[Layout, ...]:
        """How each of its inputs is stored, and then each of its results."""
        first, rank, asked = self.ops[0], len(self.result.shape), self.asked
        shared = asked if isinstance(asked, Layout) else asked.get(RESULT, ROW_MAJOR)
        layouts = [shared if len(value.shape) == rank else ROW_MAJOR for value in (*self.inputs, *self.root.results)]
        if not isinstance(asked, Layout):
            names = (each.name for each in first.operand_fields for _ in each.values(first))
            layouts[: len(first.operands)] = (asked.get(name, ROW_MAJOR) for name in names)
        return tuple(layouts)

    def find(self, kind: type[OpT]) -> OpT | None:
        """The first op of a class."""
        return next((op for op in self.ops if isinstance(op, kind)), None)


def framed(match: Match) -> list[Op]:
    """The ops of `match`, between the markers of its layouts."""
    before, after = (dict.fromkeys(filter(None, map(marker_of, each))) for each in (match.inputs, match.root.results))
    return [*before, *match.ops, *after]


Check = Callable[[Match], Miss | None]


@dataclass(frozen=True, eq=False)
class PatternNode:
    """An op of one of `kinds`, whose first operands are produced by `operands`. None stands for any value."""

    kinds: tuple[type[Op], ...]
    operands: tuple[PatternNode | None, ...] = ()
    any_operand: bool = False
    """In a chain, the one producer may feed any operand."""
    is_optional: bool = False

    def walk(self) -> Iterator[PatternNode]:
        """Producers first."""
        for operand in self.operands:
            if operand:
                yield from operand.walk()
        yield self


def op(kind: Any, *operands: Any) -> PatternNode:
    """A tree of ops: `op(nn.Add, op(nn.Exp), None)`. A node that is given twice must match one op.

    `kind` is an op class, or a union or a tuple of them. A commutative op matches with its operands either way.
    """
    kinds = tuple(kind) if isinstance(kind, tuple | list) else typing.get_args(kind) or (kind,)
    if not all(isinstance(choice, type) and issubclass(choice, Op) for choice in kinds):
        found = f"a function: write check={kind.__name__}" if inspect.isfunction(kind) else repr(kind)
        raise Error(f"a pattern is made of op classes, such as api.nn.Add, not {found}")
    return PatternNode(kinds, tuple(None if operand is None else _node(operand) for operand in operands))


def optional(kind: Any) -> PatternNode:
    """A link of a chain that may be absent."""
    return PatternNode(op(kind).kinds, is_optional=True)


def _node(given: Any) -> PatternNode:
    return given if isinstance(given, PatternNode) else op(given)


@dataclass(frozen=True)
class Pattern:
    name: str
    trees: tuple[PatternNode, ...]
    """The alternatives, largest first."""
    check: Check | None = None
    reads: tuple[str, ...] = ()
    """The `opt_in_fields` of its ops that the back end honours."""
    layouts: Layouts = field(default=ROW_MAJOR, hash=False)

    def bindings(self, root: Op) -> Iterator[tuple[Op, ...]]:
        """Each way in which the structure fits with `root` as the last op."""
        for tree in self.trees:
            if not isinstance(root, tree.kinds):
                continue
            if not tree.operands:
                yield (root,)
                continue
            nodes = list(dict.fromkeys(tree.walk()))
            edges = sum(operand is not None for node in nodes for operand in node.operands)
            for bound in _bind(tree, root, {}):
                ops = tuple(bound[node] for node in nodes)
                # An operand that the pattern leaves open must come from outside it.
                inner = sum(value.owner in ops for member in ops for value in member.operands)
                if inner == edges and len(set(ops)) == len(ops):
                    yield ops


def pattern(
    name: str, *chain: Any, check: Check | None = None, reads: Sequence[str] = (), layouts: Layouts = ROW_MAJOR
) -> Pattern:
    """A chain of ops from the last to the first: `pattern("gemm_relu", nn.Relu, nn.MatMul)`.

    Each link produces an operand of the one before it. A link is an op class, a union of them or `optional(...)`;
    the last may be a tree from `op`. `check` returns a `Miss` to decline, and None to accept. An op
    that sets one of its `opt_in_fields` is declined, unless `reads` names that field.

    `layouts` is one for the result and for all inputs of its rank. Or it has them by name: the operands of the first
    op, and "result", which the later ops' inputs of that rank share.
    """
    if not isinstance(name, str) or not chain:
        raise Error("a pattern takes a name and then at least one op class")
    if check is not None and not callable(check):
        raise Error(f"the check of pattern '{name}' must be a function of a match, not {check!r}")
    if not isinstance(reads, tuple | list) or not all(isinstance(each, str) for each in reads):
        raise Error(f"'reads' of pattern '{name}' must be a list of field names, not {reads!r}")
    links = [_node(link) for link in chain]
    if any(link.operands for link in links[:-1]) or any(n.is_optional for n in list(links[-1].walk())[:-1]):
        raise Error(f"in pattern '{name}', only the last link may be a tree, and a tree has no optional part")
    _check_layouts(name, layouts, links)
    choices = itertools.product(*([link, None] if link.is_optional else [link] for link in links))
    present = sorted(([link for link in choice if link] for choice in choices), key=len, reverse=True)
    return Pattern(name, tuple(_chained(links) for links in present if links), check, tuple(reads), layouts)


def _check_layouts(name: str, layouts: object, links: Sequence[PatternNode]) -> None:
    if isinstance(layouts, Layout):
        return
    if not isinstance(layouts, Mapping) or not all(isinstance(each, Layout) for each in layouts.values()):
        raise Error(f"'layouts' of pattern '{name}' must be an api.Layout, or a dictionary of them by operand")
    kinds = next(links[-1].walk()).kinds
    known = dict.fromkeys([*(each.name for kind in kinds for each in kind.operand_fields), RESULT])
    if unknown := [key for key in layouts if key not in known]:
        raise Error(f"pattern '{name}' has a layout for {unknown[0]!r}, which is not one of {', '.join(known)}")


def _chained(links: Sequence[PatternNode]) -> PatternNode:
    return links[0] if len(links) == 1 else PatternNode(links[0].kinds, (_chained(links[1:]),), any_operand=True)


def _bind(node: PatternNode, candidate: Op | None, bound: dict[PatternNode, Op]) -> Iterator[dict[PatternNode, Op]]:
    if node in bound:
        if bound[node] is candidate:
            yield bound
        return
    if candidate is None or not isinstance(candidate, node.kinds) or Trait.CONSTANT in candidate.traits:
        return
    values = candidate.operands
    orders: list[tuple[Value, ...]]
    if node.any_operand:
        orders = [(value,) for value in dict.fromkeys(values)]
    else:
        orders = [values, values[::-1]] if node.operands and Trait.COMMUTATIVE in candidate.traits else [values]
    for order in orders:
        if len(order) >= len(node.operands):
            yield from _bind_all(list(zip(node.operands, order, strict=False)), bound | {node: candidate})


def _bind_all(
    pairs: Sequence[tuple[PatternNode | None, Value]], bound: dict[PatternNode, Op]
) -> Iterator[dict[PatternNode, Op]]:
    if not pairs:
        yield bound
        return
    node, value = pairs[0]
    for extended in _bind(node, value.producer, bound) if node else [bound]:
        yield from _bind_all(pairs[1:], extended)

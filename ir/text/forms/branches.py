"""The forms of branches between blocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lark import Token

from ir.core.attributes import DenseArrayAttr
from ir.core.branches import Branch, Edge
from ir.core.descriptors import SEGMENT_SIZES
from ir.core.operation import Op
from ir.core.types import I1, I32, IntegerType, Type, VectorType
from ir.text import literals
from ir.text.forms.parts import plain, typed_values
from ir.text.forms.reader import Attributes, FormReader, Operands, Tokens
from ir.text.printer import Printer

Successor = tuple[Token, Tokens | None, list[Type] | None]


def _edge(r: FormReader, successor: Successor) -> Edge:
    label, values, types = successor
    return Edge(r.file.successor(label), r.uses(values, types))


def _make(r: FormReader, groups: Sequence[Operands], edges: list[Edge], attributes: Attributes, **implied: Any) -> Op:
    op = r.make(groups, (), attributes, **implied)
    op.successors = tuple(edge.target for edge in edges)
    return op


def _successors(p: Printer, op: Branch) -> list[str]:
    return [p.label(target) + (f"({typed_values(p, values)[1:]})" if values else "") for target, values in op.edges]


def read_branch(r: FormReader, successor: Successor, attributes: Attributes) -> Op:
    """`cf.br ^next(%a : type)`"""
    edge = _edge(r, successor)
    return _make(r, [edge.values], [edge], attributes)


def print_branch(p: Printer, op: Branch) -> str:
    return f"{op.name} {', '.join(_successors(p, op))}{p.dictionary(op)}"


def read_conditional_branch(r: FormReader, test: Token, weights: Tokens | None, *rest: Any) -> Op:
    """`cf.cond_br %c weights([9, 1]), ^yes(%a : type), ^no`"""
    *successors, attributes = rest
    condition, edges = r.use(test, I1), [_edge(r, successor) for successor in successors]
    stored = None if weights is None else r.file.on_dense_array(r.name, I32, weights)
    return _make(r, [condition, *(edge.values for edge in edges)], edges, attributes, branch_weights=stored)


def print_conditional_branch(p: Printer, op: Branch) -> str:
    weights = f" weights({list(plain(op, 'branch_weights').values)})" if "branch_weights" in op.attributes else ""
    text = f"{op.name} {p.value(op.operands[0])}{weights}, {', '.join(_successors(p, op))}"
    return text + p.dictionary(op, SEGMENT_SIZES, "branch_weights")


def read_switch(r: FormReader, flag: Token, type: Type, default: Successor, *rest: Any) -> Op:
    """`cf.switch %i : i32, [default: ^other, 4: ^four(%a : type)]`"""
    cases, attributes = rest
    if not isinstance(type, IntegerType):
        raise r.error(f"expected an integer type, but found '{type}'", flag)
    for number, _ in cases:
        r.file.literal(number, literals.scalar, number.value, type)
    numbers = f"[{', '.join(number for number, _ in cases)}]"
    stored = r.file.literal(flag, literals.dense, numbers, VectorType((len(cases),), type)) if cases else None
    selector, edges = r.use(flag, type), [_edge(r, each) for each in (default, *(each for _, each in cases))]
    first, *others = (edge.values for edge in edges)
    groups: list[Operands] = [selector, first, [value for values in others for value in values]]
    segments = DenseArrayAttr(I32, tuple(map(len, others)))
    return _make(r, groups, edges, attributes, case_values=stored, case_operand_segments=segments)


def print_switch(p: Printer, op: Any) -> str | None:
    if not all(-(2**63) <= case < 2**63 for case in op.cases):
        return None  # MLIR reads each as an int64.
    head, entries = f"{op.name}{typed_values(p, op.operands[:1])}", ("default", *op.cases)
    lines = ",".join(f"\n{p.indent}  {case}: {to}" for case, to in zip(entries, _successors(p, op), strict=True))
    return f"{head}, [{lines}\n{p.indent}]{p.dictionary(op, SEGMENT_SIZES, 'case_values', 'case_operand_segments')}"


def read_assert(r: FormReader, test: Token, message: Token, attributes: Attributes) -> Op:
    """`cf.assert %c, "message"`"""
    return r.make([r.use(test, I1)], (), attributes, msg=r.string(message))


def print_assert(p: Printer, op: Op) -> str:
    return f"{op.name} {p.values(op.operands)}, {p.attribute(op.attributes['msg'])}{p.dictionary(op, 'msg')}"

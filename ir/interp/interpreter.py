"""Runs regions op by op. It knows no op: each one's `execute` says what it does."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from ir.core.branches import Branch, Edge
from ir.core.facts import Trait
from ir.core.module import ModuleOp
from ir.core.operation import Block, Op, Region, Value
from ir.core.sizes import Size, named, substitute
from ir.core.sizing import names_used_by, substitute_names, substituted_type
from ir.core.symbols import lookup, symbol_name
from ir.core.types import TensorType
from ir.support.diagnostics import DiagnosticError
from ir.support.errors import UnsupportedError
from ir.support.lazy import np


class CapacityExceeded(Exception):
    """The run must start again, with the capacity `name` at `count` or more."""

    def __init__(self, name: str, count: int) -> None:
        self.name, self.count = name, count


class _Step(NamedTuple):
    op: Op
    evaluate: Callable[..., Any] | None
    """Set for the common case, an op with one result that needs no executor."""
    dying: list[Value]
    """Tensors that nothing reads after this op, so that a whole network's are never alive at once."""


class _Plan(NamedTuple):
    constants: dict[Value, Any]
    steps: list[_Step]
    edges: list[Edge]
    """Where the block's branch may lead, if it ends in one."""


class Interpreter:
    """Implements `core.operation.Executor`. Don't change the module while an interpreter for it is in use."""

    watched: Container[Op] = ()
    """The ops that a subclass wants to see in `execute`."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.state: dict[Any, Any] = {}
        self.sizes: dict[str, int] = {}
        self.capacities: Container[str] = ()
        """The names among `sizes` that a run may raise."""
        self._values: dict[Value, Any] = {}
        self._plans: dict[Block, _Plan] = {}
        self._symbols: dict[tuple[Op, str], Op] = {}

    def call(self, function: Op, arguments: Sequence[Any]) -> Sequence[Any]:
        """Run a function on interpreter values, and give its results."""
        body = function.regions[0]
        if not body.blocks:
            raise function.error(f"@{symbol_name(function)} has no body, so it cannot be interpreted")
        caller, self._values = self._values, {}
        try:
            # Overflow, division by zero and NaN all have a defined result.
            with np.errstate(all="ignore"):
                return self.run_region(body, arguments)
        except RecursionError:
            raise function.error(f"@{symbol_name(function)} is called too deeply to interpret") from None
        finally:
            self._values = caller

    def run_region(self, region: Region, arguments: Sequence[Any]) -> Sequence[Any]:
        block, values = region.blocks[0], self._values
        while edges := self.run_block(block, arguments):
            branch = cast(Branch, block.last)
            block, passed = edges[branch.choose(values[branch.operands[0]]) if len(edges) > 1 else 0]
            arguments = [values[value] for value in passed]
        last = block.last
        return [values[operand] for operand in last.operands] if last and _ends_block(last) else ()

    def run_block(self, block: Block, arguments: Sequence[Any]) -> list[Edge]:
        """Run all but the terminator, and give the edges that it chooses among."""
        constants, steps, edges = self._plans.get(block) or self._plan(block)
        values = self._values
        values.update(zip(block.arguments, arguments, strict=True))
        values.update(constants)
        for op, evaluate, dying in steps:
            operands = [values[operand] for operand in op.operands]
            try:
                if evaluate:
                    values[op.results[0]] = evaluate(*operands)
                else:
                    values.update(zip(op.results, self.execute(op, operands), strict=True))
            except UnsupportedError as failure:
                raise _locate(failure, op) from None
            for value in dying:
                del values[value]
        return edges

    def execute(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        """Runs the ops that have more than a plain `evaluate`, and the `watched` ones."""
        if op.defines("execute") or not names_used_by(op):
            return op.execute(self, operands)
        outcome = self._evaluate_sized(op, *operands)
        return (outcome,) if len(op.results) == 1 else outcome or ()

    def size(self, size: int) -> int:
        number = substitute(size, self.sizes)
        if isinstance(number, Size):
            raise UnsupportedError(f"nothing gives the size '{min(number.names)}' a value")
        return number

    def raise_capacity(self, most: int, count: int) -> None:
        if isinstance(most, Size) and most.name is not None and most.name in self.capacities:
            raise CapacityExceeded(most.name, count)

    def _evaluate_sized(self, op: Op, *operands: Any) -> Any:
        """An op's `evaluate` knows no names, so it runs on a copy of the op that has this run's numbers."""
        values = {name: self.size(named(name)) for name in names_used_by(op)}
        arguments = Block(substituted_type(operand.type, values) for operand in op.operands).arguments
        copy = op.clone(dict(zip(op.operands, arguments, strict=True)))
        substitute_names(copy, values)
        copy.infer()
        return copy.evaluate(*operands)

    def symbol(self, user: Op, name: str) -> Op:
        found = self._symbols.get((user, name)) or lookup(user, name)
        if found is None:
            raise user.error(f"refers to @{name}, which is not defined")
        self._symbols[user, name] = found
        return found

    def _plan(self, block: Block) -> _Plan:
        plan = _Plan({}, [], block.last.edges if isinstance(block.last, Branch) else [])
        for op in block:
            if Trait.CONSTANT in op.traits and not isinstance(op.result.type, TensorType):
                try:
                    plan.constants[op.result] = op.evaluate()
                except UnsupportedError as failure:
                    raise _locate(failure, op) from None
            elif not _ends_block(op):
                is_simple = len(op.results) == 1 and not op.defines("execute") and op not in self.watched
                evaluate = op.evaluate if is_simple else None
                if is_simple and names_used_by(op):
                    evaluate = partial(self._evaluate_sized, op)
                plan.steps.append(_Step(op, evaluate, []))
        positions = {step.op: position for position, step in enumerate(plan.steps)}
        for position, step in enumerate(plan.steps):
            for result in step.op.results:
                if isinstance(result.type, TensorType) and all(user in positions for user in result.users):
                    last_use = max((positions[user] for user in result.users), default=position)
                    plan.steps[last_use].dying.append(result)
        self._plans[block] = plan
        return plan


def _ends_block(op: Op) -> bool:
    return Trait.TERMINATOR in op.traits


def _locate(failure: UnsupportedError, op: Op) -> Exception:
    return failure if isinstance(failure, DiagnosticError) else op.error(f"cannot be interpreted: {failure}")

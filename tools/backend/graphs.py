"""Makes random graphs out of what a back end claims."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ir.core.dialect import DIALECTS
from ir.core.facts import Trait
from ir.core.operation import Op, Value
from ir.dialects import nn
from ir.support.errors import Error
from ir.support.location import NameLocation
from ir.target.claims import Claims
from ir.target.instances import Engine
from ir.target.patterns import Pattern, PatternNode

from .cases import Case
from .recipes import Draw, draw_op

_ATTEMPTS = 400
_MOST_ELEMENTS = 1 << 17


class Goal(NamedTuple):
    """One way in which a pattern can match: one of its trees, with one class of op at the root."""

    pattern: Pattern
    tree: PatternNode
    root: type[Op]


def _concrete(node: PatternNode) -> list[type[Op]]:
    dialects = [nn.dialect, *(dialect for dialect, _ in DIALECTS.from_plugins().values())]
    kinds = dict.fromkeys([*(kind for dialect in dialects for kind in dialect.ops.values()), *node.kinds])
    return [
        kind
        for kind in kinds
        if kind.name and kind.operand_fields and not kind.region_fields and Trait.TERMINATOR not in kind.traits
        if issubclass(kind, node.kinds)
    ]


class Graphs:
    def __init__(self, engine: Engine, seed: int) -> None:
        self._engine = engine
        self._draw = Draw(seed)
        self.patterns = Claims(engine.backend, engine.device).patterns
        self._goals = [
            Goal(pattern, tree, root) for pattern in self.patterns for tree in pattern.trees for root in _concrete(tree)
        ]
        self.refusals: dict[str, Counter[str]] = {pattern.name: Counter() for pattern in self.patterns}
        """Why the graphs that were made for each pattern did not match it."""

    def __iter__(self) -> Iterator[Case]:
        """Serves the patterns in turn, and each pattern's goals in turn, for as long as any can be met."""
        queues = [[goal for goal in self._goals if goal.pattern is pattern] for pattern in self.patterns]
        met: set[Goal] = set()
        for queue in queues:
            self._draw.shuffle(queue)
        while any(queues):
            for queue in queues:
                # A pattern for a whole family of ops gets more turns.
                for _ in range(1 + len(queue) // 8):
                    if not queue:
                        break
                    goal = queue.pop(0)
                    case = self._case_for(goal)
                    if case or goal in met:
                        met.add(goal)
                        queue.append(goal)
                    if case:
                        yield case

    def _case_for(self, goal: Goal) -> Case | None:
        draw = self._draw
        for _ in range(_ATTEMPTS):
            draw.start()
            if root := self._add(goal, None):
                break
        else:
            return None
        roots, wanted = [root], draw.choice((1, 1, 2, 3, 5))
        for _ in range(20 * wanted):
            if len(roots) < wanted and (root := self._add(draw.choice(self._goals), draw.choice(roots).results[0])):
                roots.append(root)
        # A value that is read inside the region may be an output too.
        outputs = [value for root in roots for value in root.results if not value.users or draw.chance(0.3)]
        return draw.case.rebuilt(draw.case.ops, outputs)

    def _add(self, goal: Goal, start: Value | None) -> Op | None:
        """Add ops that the back end claims by the goal's pattern, or else leave no op behind."""
        case = self._draw.case
        before = set(case.ops)
        try:
            root = self._instantiate(goal.tree, goal.root, start, {})
        except (Error, ValueError, IndexError) as failure:
            cause = f" ({failure})" if isinstance(failure, Error) else ""
            reason = f"no valid graph was found{cause}" if not self.refusals[goal.pattern.name] else ""
        else:
            claims = Claims(self._engine.backend, self._engine.device)
            match = claims.match(root, set(case.ops) - before)
            if match and match.name == goal.pattern.name and len(match.ops) == len(case.ops) - len(before):
                return root
            reason = (
                f"pattern '{match.name}' wins" if match and match.name != goal.pattern.name else claims.reason(root)
            )
        if reason:
            self.refusals[goal.pattern.name][reason] += 1
        for op in reversed(case.ops):
            if op not in before:
                for result in op.results:
                    case.arrays.pop(result, None)
                op.erase()
        return None

    def _instantiate(self, node: PatternNode, kind: type[Op], start: Value | None, made: dict[PatternNode, Op]) -> Op:
        draw, case = self._draw, self._draw.case
        given: dict[int, Value] = {}
        for position, operand in enumerate(node.operands):
            if operand:
                if operand not in made:
                    self._instantiate(operand, draw.choice(_concrete(operand)), start, made)
                given[position] = made[operand].results[0]
                # Siblings that start from one value are likely to end with shapes that fit together.
                start = start or next(iter(made.values())).operands[0]
        first = next(iter(given.values()), start) or draw.first_operand(kind)
        operands, attributes = draw_op(draw, kind, first)
        if given and not node.any_operand:
            operands = [given.get(position, operand) for position, operand in enumerate(operands)]
        case.build.location = NameLocation(f"{kind.name.rpartition('.')[2]}_{len(case.ops)}")
        op = made[node] = case.build.op(kind, *operands, **attributes)
        op.verify()
        if not all(0 < result.shaped.count <= _MOST_ELEMENTS for result in op.results):
            raise ValueError("too large")
        case.evaluate(op)
        return op

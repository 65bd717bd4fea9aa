"""Finds the ops that a user means by a node's name, a kind of op, or a glob of either."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from ir.analysis.report import node_name
from ir.core.dialect import find_op
from ir.core.operation import Op
from ir.support.errors import Error, did_you_mean
from ir.support.location import short_name


class Selectors:
    def __init__(self, ops: Iterable[Op]) -> None:
        self.named: dict[str, list[Op]] = {}
        self._of_kind: dict[str, list[Op]] = {}
        for op in ops:
            self._of_kind.setdefault(op.name, []).append(op)
            for name in op.location.names or [node_name(op)]:
                for spelling in dict.fromkeys([name, short_name(name)]):
                    self.named.setdefault(spelling, []).append(op)

    def select_all(self, selectors: Iterable[str]) -> list[Op]:
        return [op for selector in selectors for op in self.select(selector)]

    def select(self, selector: str) -> list[Op]:
        if selector in self.named:
            return self.named[selector]
        tables = (self.named, self._of_kind)
        found = [op for table in tables for name, ops in table.items() if fnmatchcase(name, selector) for op in ops]
        # A PyTorch module stands for the layers in it.
        found = found or [op for name, ops in self.named.items() if name.startswith(f"{selector}.") for op in ops]
        # One target serves many models, so it may name a kind of op that this one lacks.
        if not found and find_op(selector) is None:
            hint = did_you_mean(selector, [*map(short_name, self.named), *self._of_kind]) or "; --explain lists them"
            raise Error(f"'{selector}' matches no node and no kind of op{hint}")
        return found

"""The table in which a translation keeps the function for each kind of op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ir.core.operation import Op

Writer = TypeVar("Writer")
Result = TypeVar("Result")
Emit = TypeVar("Emit", bound=Callable[..., Any])


class Emitters(dict[type[Op], Callable[[Writer, Any], Result | None]]):
    """A function returns what stands for its op's one result, or else sets the writer's `values` itself."""

    def add(self, *kinds: type[Op]) -> Callable[[Emit], Emit]:
        def register(emit: Emit) -> Emit:
            self.update(dict.fromkeys(kinds, emit))
            return emit

        return register

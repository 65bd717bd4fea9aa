"""The shapes of the outputs of a node that ONNX Runtime runs. Every run checks what is settled here.

Its inference comes first. What that leaves open is taken from the file, or from trial runs on made-up inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import onnx

from ir.core.dtypes import to_dtype
from ir.core.sizes import Size, named, names_in, substitute
from ir.core.types import Type
from ir.importers.onnx.dtypes import declared_sizes
from ir.importers.onnx.fallback.excerpt import Excerpt
from ir.importers.onnx.ordering import subgraphs
from ir.importers.vocabulary.tensor import Tensor, TensorBuilder
from ir.support.lazy import Array
from ir.support.ort import OrtError, Session

_TRIAL_SECONDS = 2
"""A loop may never end on made-up inputs."""

_Fill = Callable[[Sequence[int]], Array]


class Unsized(NamedTuple):
    """An axis whose size only a run knows."""

    seen: int
    """The most that it was in a trial."""


Axis = int | Unsized


class Shapes:
    def __init__(
        self, emit: TensorBuilder, excerpt: Excerpt, elements: Sequence[Type], load: Callable[[], Session]
    ) -> None:
        """`load` gives a session whose outputs have `elements`."""
        self._emit, self._elements, self._load = emit, elements, load
        self._inputs, self._is_one_node = list(excerpt.inputs.values()), len(excerpt.nodes) == 1
        varying = [x for x in self._inputs if x.value.constant is None]
        self._named = {str(size): size for x in varying for size in x.shape if isinstance(size, Size)}
        self._takes_any_data = all(x.is_float for x in varying) and not any(map(subgraphs, excerpt.nodes.values()))
        """Integers may be lengths or positions, which a kernel might trust; and a branch shows only one side."""

    def of(self, position: int, inferred: Sequence[int | str | None], declared: onnx.TypeProto) -> list[Axis] | None:
        """None where even the rank is unknown."""
        known = [self._size(each) for each in inferred]
        if known and None not in known:
            return [size for size in known if size is not None]
        labels = declared_sizes(declared)
        has_rank = bool(known) or declared.tensor_type.HasField("shape")
        seen = [shapes[position] for shapes in self._trials] if self._takes_any_data or not has_rank else []
        if not (has_rank or seen):
            return None
        rank = len(known or (seen[0] if seen else labels))
        stated = list(map(self._size, labels)) if len(labels) == rank else [None] * rank
        seen = [shape for shape in seen if len(shape) == rank]
        # Where inference knows the op and still leaves an axis open, the data decide, however well the trials agree.
        may_settle = not (known or self._named) and self._is_one_node
        return [
            self._axis(stated[axis], [shape[axis] for shape in seen], may_settle) if size is None else size
            for axis, size in enumerate(known or [None] * rank)
        ]

    def _size(self, label: int | str | None) -> int | None:
        if isinstance(label, int):
            return label if label >= 0 else None
        return self._named.get(label or "")

    def _axis(self, stated: int | None, seen: Sequence[int], may_settle: bool) -> Axis:
        """A file often states what held when it was exported, so a trial may overrule it."""
        if stated is not None and all(size == self._in_trials(stated) for size in seen):
            return stated
        is_steady = len(seen) == len(self._fills) > 1 and len(set(seen)) == 1 and seen[0] > 0
        return seen[0] if is_steady and may_settle else Unsized(max(seen, default=0))

    def _in_trials(self, size: int) -> int:
        """Never 1, at which a stale batch size would pass."""
        names = names_in(size)
        return max(substitute(size, {name: max(self._emit.typical(named(name)), 2) for name in names}), 0)

    @cached_property
    def _fills(self) -> list[_Fill]:
        if not self._takes_any_data:
            return [np.ones]
        numbers = np.random.default_rng(0)
        return [np.ones, np.zeros, lambda shape: numbers.normal(0, 4, shape)]

    @cached_property
    def _trials(self) -> list[list[tuple[int, ...]]]:
        """The outputs' shapes in each run that succeeds."""

        def made_up(x: Tensor, fill: _Fill) -> Any:
            shape = list(map(self._in_trials, x.shape))
            return np.asarray(fill(shape)).astype(to_dtype(x.element)) if x.value.constant is None else None

        session, dtypes, found = self._load(), list(map(to_dtype, self._elements)), []
        for fill in self._fills:
            with suppress(OrtError):
                outputs = session.run([made_up(x, fill) for x in self._inputs], dtypes, _TRIAL_SECONDS)
                found.append([output.shape for output in outputs])
        return found

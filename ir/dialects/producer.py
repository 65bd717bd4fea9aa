"""The base of ops that fill buffers, which the `rt`, `dev` and `mem` dialects share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.codecs import INTS, SIZE
from ir.core.constraints import BUFFER
from ir.core.facts import Access
from ir.core.fields import attribute, operands, results
from ir.core.operation import Effect, Executor, Op, Value
from ir.core.sizes import certainly
from ir.core.types import MemRefType, TensorType
from ir.dialects import memref
from ir.support.lazy import Array, np


class Producer(Op):
    """An op that fills buffers. On tensors it has results; `bufferize` makes them its last operands.

    The operands are then the inputs, `outs` destinations, any temporaries, and the scratch space if `scratch` is not 0.
    """

    buffers = operands(BUFFER)
    values = results(BUFFER)
    outs = attribute(int, default=0)
    """From `bufferize` on, how many destinations follow the inputs in `buffers`, in place of results."""
    scratch = attribute(SIZE, default=0)
    """Bytes of working space, for each thread."""
    overwrites = attribute(INTS, default=())
    """For each output, the input of the same size whose memory it may take, or -1."""
    updates = attribute(bool, default=False)
    """It changes only part of each output that `overwrites` an input, which must start as that input."""

    @property
    def _written(self) -> int:
        return self.outs + len(self.temporary_buffers()) + (self.scratch != 0)

    @property
    def inputs(self) -> tuple[Value, ...]:
        written = self._written if self.outs else 0
        return self.operands[: len(self.operands) - written]

    @property
    def outputs(self) -> tuple[Value, ...]:
        """The results, or the destinations."""
        return self.results or self.operands[len(self.inputs) :][: self.outs]

    @property
    def scratch_buffer(self) -> Value | None:
        return self.operands[-1] if self.outs and self.scratch != 0 else None

    @property
    def is_pure(self) -> bool:
        return bool(self.results)

    def verify(self) -> None:
        if self.outs < 0 or certainly(self.scratch < 0):
            raise self.error("needs `outs` and `scratch` that are not negative")
        kind = MemRefType if self.outs else TensorType
        if self.outs and (self.results or len(self.operands) < self._written):
            raise self.error(f"needs no results, and operands for {self.outs} destinations and any scratch space")
        if (self.outs or self.results) and not all(isinstance(v.type, kind) for v in (*self.operands, *self.results)):
            raise self.error("needs tensors and results, or memrefs and destinations")
        inputs, outputs, overwrites = self.inputs, self.outputs, self.overwrites
        if overwrites and len(overwrites) != len(outputs):
            raise self.error(f"needs an entry in `overwrites` for each of its {len(outputs)} outputs")
        if self.updates and set(overwrites) <= {-1}:
            raise self.error("needs an output that overwrites an input, to update")
        for output, position in zip(outputs, overwrites, strict=False):
            if position != -1 and not (
                0 <= position < len(inputs) and inputs[position].shaped.byte_size == output.shaped.byte_size
            ):
                raise self.error(f"cannot overwrite input #{position}: there is none of the size of '{output.type}'")

    @property
    def updated(self) -> dict[int, int]:
        """For each output that must start as an input, that input. Both are positions."""
        return {output: input for output, input in enumerate(self.overwrites) if self.updates and input != -1}

    def fresh_results(self, executor: Executor, operands: Sequence[Any]) -> list[Array]:
        """For the interpreter: a buffer for each result, as the op finds it."""
        fresh = [memref.poisoned(tuple(map(executor.size, value.shape)), value.element) for value in self.results]
        for output, input in self.updated.items() if fresh else ():
            np.ravel(fresh[output]).view(np.uint8)[:] = np.ravel(operands[input]).view(np.uint8)
        return fresh

    def scratch_bytes(self, threads: int) -> int:
        """The size of the scratch operand."""
        return self.scratch

    def temporary_buffers(self) -> Sequence[tuple[str, int]]:
        """The name and the size of each further buffer that holds nothing before the op or after it."""
        return ()

    def operand_lifetimes(self) -> Sequence[tuple[int, int]]:
        """For an op that works in steps: the first and the last that use each operand. Empty for any other."""
        return ()

    def queue(self) -> str | None:
        """The device that may finish this op later: its buffers are in use until the next wait on it."""
        return None

    def buffer_alignment(self) -> int | None:
        """What the start of each buffer must be a multiple of. None if the op can work on a view at any offset."""
        return None

    def reachable_pools(self) -> tuple[str, ...] | None:
        """The names of the only pools that the op can reach, or None for all."""
        return None

    def effects(self) -> list[Effect]:
        reads = len(self.inputs)
        return [Effect(value, Access.READ if at < reads else Access.WRITE) for at, value in enumerate(self.operands)]

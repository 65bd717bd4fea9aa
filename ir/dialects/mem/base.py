"""The `mem` dialect object, and the base of ops that fill buffers."""

from __future__ import annotations

from ir.core.codecs import INTS
from ir.core.constraints import BUFFER
from ir.core.dialect import Dialect
from ir.core.facts import Access, Effect
from ir.core.fields import attribute, operands, results
from ir.core.operation import Op, Value

dialect = Dialect("mem", "Views, pools and planned allocations.")


class Producer(Op):
    """An op that fills buffers. On tensors it has results; `bufferize` makes them its last operands.

    The operands are then the inputs, `outs` destinations, and the scratch space if `scratch` is not 0.
    """

    buffers = operands(BUFFER)
    values = results(BUFFER)
    outs = attribute(int, default=0)
    scratch = attribute(int, default=0)
    """Bytes of working space, for each thread."""
    overwrites = attribute(INTS, default=())
    """For each output, the input of the same size whose memory it may take, or -1."""

    @property
    def inputs(self) -> tuple[Value, ...]:
        written = self.outs + (self.scratch > 0) if self.outs else 0
        return self.operands[: len(self.operands) - written]

    @property
    def outputs(self) -> tuple[Value, ...]:
        """The results, or the destinations."""
        return self.results or self.operands[len(self.inputs) :][: self.outs]

    @property
    def scratch_buffer(self) -> Value | None:
        return self.operands[-1] if self.outs and self.scratch else None

    @property
    def is_pure(self) -> bool:
        return bool(self.results)

    def scratch_bytes(self, threads: int) -> int:
        """The size of the scratch operand."""
        return self.scratch

    def queue(self) -> str | None:
        """The device that may finish this op later: its buffers are in use until the next wait on it."""
        return None

    def effects(self) -> list[Effect]:
        reads = len(self.inputs)
        return [Effect(value, Access.READ if at < reads else Access.WRITE) for at, value in enumerate(self.operands)]

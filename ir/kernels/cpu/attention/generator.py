"""Plans attention, and chooses between its two methods: now if the sizes are known, and otherwise in each run."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ir.core.index import unflatten
from ir.core.kernel import LONGEST_SUM
from ir.core.operation import Op
from ir.core.sizes import Size, certainly, maximum, minimum, names_in, possibly
from ir.core.types import F32, F64, TensorType
from ir.dialects import nn
from ir.kernels.builder.memory import Memory, flat_type
from ir.kernels.contraction.patch import spread_pitch
from ir.kernels.cpu import costs
from ir.kernels.cpu.attention.blocks import AttentionSchedule, Blocks, microkernel_for
from ir.kernels.cpu.attention.runs import Runs
from ir.kernels.cpu.generator import HostGenerator
from ir.kernels.cpu.kernel import HostKernel
from ir.kernels.fusion.draft import Draft
from ir.kernels.fusion.kernel import Launch
from ir.support.rounding import balanced_piece

_LEAST_TYPICAL = 96
_FEW_QUERIES = 8
_DEEPEST_UNROLLED = 512
_CAUSAL_BLOCK = 32
"""The queries of a block share one span of keys, so a smaller block skips more of what a causal mask hides."""


class Attention(HostGenerator[AttentionSchedule]):
    name = "attention"
    schedule = AttentionSchedule
    anchors = (nn.Attention,)
    takes_named_sizes = True

    def accepts(self, op: Op) -> bool:
        is_open = names_in(op.operands[0].shape[-1], op.result.shape[-1])
        return not is_open and op.result.element != F64 and all(value.shaped.count != 0 for value in op.operands)

    def takes_prologue(self, op: Op, operand: int) -> bool:
        return operand == 0

    def plan(self, draft: Draft, anchors: Sequence[Op]) -> AttentionSchedule:
        (op,) = anchors
        assert isinstance(op, nn.Attention)
        (queries, depth), (keys, columns) = op.query.shape[-2:], op.value.shape[-2:]
        machine, pitch = self.machine, F32.byte_size * spread_pitch(depth, self.machine, F32)
        is_open, lanes = isinstance(keys, Size), machine.lanes(F32)
        has_runs = queries != keys and possibly(queries <= _FEW_QUERIES) and lanes > 1 and depth <= _DEEPEST_UNROLLED
        queries, keys = (max(_LEAST_TYPICAL, self.typical(n)) if isinstance(n, Size) else n for n in (queries, keys))
        together = min(queries, _CAUSAL_BLOCK) if op.causal else queries
        scores = costs.choose_tile(microkernel_for(machine, together), keys, depth, pitch)
        block = scores.vectors * lanes
        output = costs.choose_tile(microkernel_for(machine, columns), min(queries, block), keys, F32.byte_size)
        # The values and scores of this many keys fit in the first cache.
        fitting = min(LONGEST_SUM, max(32, 3 * machine.l1_bytes // 4 // (F32.byte_size * (columns + block))))
        return AttentionSchedule(
            (scores.rows, scores.vectors),
            (output.rows, output.vectors),
            fitting if is_open else balanced_piece(keys, fitting),
            _FEW_QUERIES if has_runs else 0,
        )

    def generate(self, group: nn.Fused) -> list[Launch]:
        (op,), schedule = self.anchors_of(group), AttentionSchedule.from_record(group.schedule)
        assert isinstance(op, nn.Attention)
        length, few = op.query.shape[-2], schedule.few
        k = HostKernel(group, self.machine, 1 if certainly(length <= few) else self.threads, self.dimensions)
        if not few:
            Blocks(k, op, schedule).emit()
            return [k.close()]
        runs = Runs(op, few, self.machine)
        partials = _add_buffer(k, runs.partials)
        if certainly(length <= few):
            with k.loop(math.prod(op.query.shape[:-2])) as number:
                runs.combine(k, partials, unflatten(number, op.query.shape[:-2]))
        else:
            Blocks(k, op, schedule).emit(lambda head: runs.combine(k, partials, head))
        last = k.close()
        if last.attributes["useful_threads"] != 0:
            # Combining is too little work to share.
            most = maximum(1, (length - few) * self.threads)
            last.attributes["useful_threads"] = minimum(last.attributes["useful_threads"], most)
        return [self._weigh_runs(group, runs), last._replace(reads=range(len(group.operands) + 1))]

    def _weigh_runs(self, group: nn.Fused, runs: Runs) -> Launch:
        """A launch whose result is the partial sums, in place of the group's."""
        k = HostKernel(group, self.machine, self.threads, self.dimensions)
        partials = _add_buffer(k, runs.partials)
        k.entry.set_arguments(k.entry.arguments[:-1])
        k.repeats_work = True
        runs.weigh(k, partials)
        launch = k.close()
        launch.attributes["work"] = 0  # The last launch counts it all.
        return launch._replace(results=[TensorType((runs.partials,), F32)])


def _add_buffer(k: HostKernel, count: int) -> Memory:
    """A parameter between the kernel's inputs and its result."""
    buffer = k.entry.add_argument(flat_type(count, F32))
    *inputs, result, _ = k.entry.arguments
    k.entry.set_arguments([*inputs, buffer, result])
    return Memory(k, buffer, F32)

"""Whether a region repays its copies."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from numbers import Real

from ir.analysis.report_text import duration
from ir.core.kernel import TensorOp
from ir.core.operation import Block, Op, Value, is_constant
from ir.core.sizes import named
from ir.core.sizing import names_used_by, substitute_names, substituted_type
from ir.passes.partition.graph import boundary
from ir.support.errors import Error
from ir.target.backend import Backend
from ir.target.blame import blaming
from ir.target.host import Cpu
from ir.target.instances import Engine
from ir.target.patterns import Match, framed

Typical = Callable[[int], int]
"""Gives the number that a size typically comes to."""


def _at_typical_sizes(match: Match, typical: Typical) -> Match:
    values = {name: typical(named(name)) for op in match.ops for name in names_used_by(op)}
    if not values:
        return match
    block, copies = Block(), dict[Value, Value]()
    for value in dict.fromkeys(match.inputs):
        if value.producer and is_constant(value):
            block.append(value.producer.clone(copies))
        else:
            copies[value] = block.add_argument(substituted_type(value.type, values))
    ops = tuple(block.append(op.clone(copies)) for op in match.ops)
    for op in ops:
        substitute_names(op, values)
    # A window may not fit an image of the size that is guessed.
    for value in copies.values():
        value.type = value.shaped.with_shape(max(1, size) for size in value.shape)
    return replace(match, ops=ops)


def work_of(op: Op) -> int:
    return op.work() if isinstance(op, TensorOp) else sum(result.shaped.count for result in op.results)


def host_seconds(match: Match, machine: Cpu) -> float:
    """A roofline for one core, with the ops of the match fused."""
    if machine.is_microcontroller:
        operations, bandwidth = 25e6 * max(1, machine.vector_bytes // 4), 200e6
    else:
        operations, bandwidth = 2.5e9 * machine.vector_bytes, 20e9
    traffic = sum(value.shaped.byte_size for value in (*match.inputs, *match.root.results))
    return max(sum(map(work_of, match.ops)) / operations, traffic / bandwidth)


def loss(
    engine: Engine,
    matches: Sequence[Match],
    reshapes: Sequence[Op],
    machine: Cpu,
    nearby: Collection[Op] | None,
    typical: Typical,
) -> str | None:
    """Why the region is slower than the host, if its back end's estimates say so.

    `nearby` are the ops that are already on its device; None where its neighbours will all be there.
    """
    if type(engine.backend).estimate is Backend.estimate:
        return None
    samples = [_at_typical_sizes(match, typical) for match in matches]
    with blaming(engine.entry.kind, "estimating a cost"):
        estimates = [seconds for match in samples if (seconds := engine.backend.estimate(match)) is not None]
        if wrong := [seconds for seconds in estimates if not _is_time(seconds)]:
            raise Error(f"'estimate' of back end '{engine.entry.kind}' must return seconds or None, not {wrong[0]!r}")
        if len(estimates) < len(matches):
            return None
        copied: list[Value] = []
        if engine.device and engine.device.own_memory and nearby is not None:
            ops = [op for match in matches for op in framed(match)]
            (entering, leaving), inside = boundary([*ops, *reshapes]), {*ops, *reshapes}
            copied += [value for value in entering if value.owner not in nearby]
            copied += [value for value in leaving if any(op not in nearby and op not in inside for op in value.users)]
        sizes = [typical(value.shaped.byte_size) for value in copied]
        own, copying = sum(estimates), sum(map(engine.device.copy_seconds, sizes)) if engine.device else 0
    host = sum(host_seconds(match, machine) for match in samples)
    if own + copying < host:
        return None
    if not sizes:
        return f"its region would take {duration(own)}, against {duration(host)} on the host"
    return (
        f"its region does not repay its copies: {duration(own)}, and {duration(copying)} to copy {sum(sizes):,} bytes, "
        f"against {duration(host)} on the host"
    )


def _is_time(given: object) -> bool:
    return isinstance(given, Real) and float(given) >= 0

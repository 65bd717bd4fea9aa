"""Converts ops to a back end's half precision or signed bytes, and says which ops are in its precision."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from ir.core.builder import Builder
from ir.core.dtypes import to_dtype
from ir.core.operation import Op, Value
from ir.core.types import BF16, F16, F32, I1, I8, I32, UI8, FloatType, Type
from ir.core.verifier import verify_op
from ir.dialects import nn
from ir.passes.canonicalize.matching import rebuilt
from ir.passes.partition.preparing import copy_of
from ir.passes.partition.trial import CONVERSION, CONVERSIONS, MOVES, Trial
from ir.rewrite.rules import built_before, erase_dead
from ir.support.diagnostics import DiagnosticError
from ir.support.lazy import np

CONVERT = "convert"
_MASK_LIMITS: dict[Type, float] = {F16: 2.0**15, BF16: 2.0**127}
"""A mask is clamped to this, which leaves room to add a score."""


def floats_of(op: Op) -> set[Type]:
    return {value.element for value in (*op.operands, *op.results) if isinstance(value.element, FloatType)}


def wrong_precision(op: Op, precisions: Collection[Type]) -> str | None:
    """Why a back end with these precisions can't have `op` as it is."""
    floats, elements = floats_of(op), [value.element for value in (*op.operands, *op.results)]
    if isinstance(op, CONVERSIONS):
        fits = any(element in precisions for element in elements)
    elif floats:
        fits = floats.issubset(precisions)
        elements = [element for element in elements if element in floats and element not in precisions]
    else:
        sums = [I32, I1] if I8 in precisions else []
        is_product = isinstance(op, nn.MatMul | nn.Conv)
        elements = [each for at, each in enumerate(elements) if each not in sums or (is_product and at < 2)]
        elements = [each for each in elements if each not in precisions]
        fits = not elements
    if fits or not precisions:
        return None
    return f"it computes in {elements[0]}, and the back end in {' or '.join(map(str, precisions))}"


def convert(trial: Trial, precision: Type, is_wanted: Callable[[Op], object]) -> None:
    """Put each op that is wanted between casts to `precision` and back, and cancel the casts between neighbours."""
    with trial.isolated():
        widenings: set[Op] = set()
        masks = {op: _masks_of(op) for op in trial.ops}
        for op in trial.ops:
            floats = floats_of(op)
            is_eligible = is_wanted(op) and not isinstance(op, CONVERSIONS)
            if is_eligible and {precision} != floats <= {F16, BF16, F32} and floats and trial.allows(CONVERT, op):
                own = [at for at in masks[op] if op.operands[at].producer not in widenings]
                if reason := _objection(op, precision, own):
                    trial.barred[trial.change(CONVERT, op)] = reason
                    continue
                *_, last = created = trial.replace(CONVERT, op, partial(_converted, op, precision, own))
                for new in created:
                    trial.annotate(new, f"computed in {precision}" if type(new) is type(op) else CONVERSION)
                widenings.add(last)
        for op in trial.ops:
            if isinstance(op, nn.Cast) and op.to == precision and op.parent is not None:
                _cancel(trial, op, widenings)


def make_signed(trial: Trial) -> None:
    """Give each product of unsigned bytes signed ones, 128 lower, with a zero point that is as much lower."""

    def signed(op: nn.MatMul | nn.Conv, build: Builder) -> list[Value]:
        x = build(nn.Cast, build(nn.Xor, op.operands[0], nn.constant(build, 128, UI8)), to=I8)
        return [rebuilt(build, op, x, *op.operands[1:], zero_point=op.zero_point - 128)]

    with trial.isolated():
        for op in trial.ops:
            is_mixed = [value.element for value in op.operands[:2]] == [UI8, I8]
            if isinstance(op, nn.MatMul | nn.Conv) and is_mixed and trial.allows(CONVERT, op):
                for new in trial.replace(CONVERT, op, partial(signed, op)):
                    if not isinstance(new, nn.Constant):
                        trial.annotate(new, f"computed in {I8}" if type(new) is type(op) else CONVERSION)


def _masks_of(op: Op) -> list[int]:
    """The operands that are added to scores. Models mask with their type's least number, which would overflow."""
    if isinstance(op, nn.Attention):
        return [op.operands.index(op.mask, 3)] if op.mask else []
    users = op.result.users if isinstance(op, nn.Add) else ()
    has_softmax = any(isinstance(user, nn.Softmax) or getattr(user, "kind", None) == "max" for user in users)
    return [0, 1] if has_softmax else []


def _objection(op: Op, precision: Type, masks: Sequence[int]) -> str | None:
    for at, value in enumerate(op.operands):
        array = value.constant
        if array is not None and isinstance(value.element, FloatType) and array.size and at not in masks:
            with np.errstate(all="ignore"):
                sizes = abs(array.astype(np.float32, copy=False))
                greatest = sizes.max(initial=0, where=np.isfinite(sizes))
                if greatest and not 0 < float(greatest.astype(to_dtype(precision))) < np.inf:
                    return f"its constant {greatest:.3g} is out of the range of {precision}"
    _, created = built_before(op, partial(_converted, op, precision, ()))
    try:
        for new in created:
            verify_op(new)
    except DiagnosticError:
        return f"{op.name} has no form in {precision}"
    finally:
        for new in reversed(created):
            new.erase()
    return None


def _converted(op: Op, precision: Type, masks: Sequence[int], build: Builder) -> list[Value]:
    def narrowed(at: int, value: Value) -> Value:
        if not isinstance(value.element, FloatType) or value.element == precision:
            return value
        if at in masks and value.element != F16:
            value = build(nn.Clamp, value, low=-_MASK_LIMITS[precision], high=np.inf)
        return build(nn.Cast, value, to=precision)

    operands = [narrowed(at, value) for at, value in enumerate(op.operands)]
    copy = build.insert(op.clone())
    copy.set_operands(operands)
    results = []
    for old, new in zip(op.results, copy.results, strict=True):
        if isinstance(old.element, FloatType):
            new.type = new.shaped.with_element(precision)
        results.append(new if new.type == old.type else build(nn.Cast, new, to=old.element))
    return results


def _cancel(trial: Trial, cast: nn.Cast, widenings: Collection[Op]) -> None:
    """A value that was in this precision, and has only been moved about since, is moved about in it."""
    moves: list[Op] = []
    source = cast.x.producer
    while isinstance(source, MOVES) and source in trial.lineages and not getattr(source, "value", 0):
        moves.append(source)
        source = source.operands[0].producer
    if not isinstance(source, nn.Cast) or source.x.element != cast.to or not (source.to == F32 or source in widenings):
        return
    value, build = source.x, Builder.before(cast)
    for move in reversed(moves):
        build.location = move.location
        value = copy_of(build, move, value)
        assert value.producer is not None
        trial.record(None, [move], [value.producer], f"moved in {cast.to}")
    cast.replace_with(value)
    erase_dead([*moves, source])

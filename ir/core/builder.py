"""Creates checked ops at an insertion point."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core.attributes import Attribute, DenseArrayAttr
from ir.core.descriptors import REQUIRED, SEGMENT_SIZES, has_segments
from ir.core.operation import Block, Op, OpT, Region, Value
from ir.core.types import I32, Type
from ir.core.verifier import verify_operands_and_attributes
from ir.support.location import UNKNOWN, Location

Operand = Value | Sequence[Value] | None


class Builder:
    """Inserts ops into `block`, before the op `before` or at the end."""

    def __init__(self, block: Block, before: Op | None = None, location: Location = UNKNOWN) -> None:
        self.block = block
        self.anchor = before
        self.location = location

    @staticmethod
    def before(op: Op) -> Builder:
        """New ops take the location of `op`."""
        assert op.parent is not None
        return Builder(op.parent, op, op.location)

    @staticmethod
    def after(op: Op) -> Builder:
        assert op.parent is not None
        return Builder(op.parent, op.next, op.location)

    def insert(self, op: OpT) -> OpT:
        return self.block.insert(op, self.anchor)

    def __call__(self, kind: type[Op], /, *operands: Operand, **attributes: Any) -> Value:
        """Like `op`, for an op with one result; gives that result."""
        return self.op(kind, *operands, **attributes).result

    def op(
        self,
        kind: type[OpT],
        /,
        *operands: Operand,
        result_types: Sequence[Type] | None = None,
        regions: Sequence[Region] = (),
        **attributes: Any,
    ) -> OpT:
        """Build an op from a value (or list, or None) for each operand field, and attributes by field name.

        The result types are inferred unless they are given.
        """
        groups = [(given,) if isinstance(given, Value) else given or () for given in operands]
        stored: dict[str, Attribute] = {}
        for name, value in attributes.items():
            if name not in kind.attribute_fields:
                raise TypeError(f"'{kind.name}' has no attribute '{name}'")
            field = kind.attribute_fields[name]
            if value is not None or field.default is not REQUIRED:
                field.store(stored, value)
        if has_segments(kind):
            sizes = [len(group) for group in groups] + [0] * (len(kind.operand_fields) - len(groups))
            stored[SEGMENT_SIZES] = DenseArrayAttr(I32, tuple(sizes))
        flat = [value for group in groups for value in group]
        op = self.insert(kind(flat, result_types or (), stored, regions, self.location))
        try:
            verify_operands_and_attributes(op)
            if result_types is None and kind.result_fields:
                inferred = op.infer()
                if inferred is None:
                    raise TypeError(f"'{kind.name}' needs result_types")
                types = (inferred,) if isinstance(inferred, Type) else inferred
                op.results = tuple(Value(type, op, index) for index, type in enumerate(types))
        except Exception:
            op.erase()
            raise
        return op

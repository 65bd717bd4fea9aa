"""The custom forms of loops and conditionals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core import attributes as builtin
from ir.core.attributes import DenseArrayAttr
from ir.core.facts import Trait
from ir.core.operation import Block, Op, Region, Value
from ir.core.types import I1, I64, INDEX, FunctionType, Type
from ir.text import form_rules
from ir.text.driver import Token
from ir.text.read_forms import Attributes, FormReader, Head, Tokens, TypedValues
from ir.text.read_operations import Argument

Bindings = list[tuple[Token, Token]]


class ControlReader(FormReader):
    def _terminated(self, name: Token, region: Region | None, stem: str = "yield") -> Region:
        """Add the terminator that a region may leave out."""
        if region is None:
            return Region()
        block = region.blocks[-1] if region.blocks else region.append(Block())
        if block.last is None or Trait.TERMINATOR not in block.last.traits:
            terminator = self.kind(f"{name.text.partition('.')[0]}.{stem}")
            if terminator is not None:
                bodies = [Region([Block()]) for field in terminator.region_fields if not field.repeats]
                block.append(terminator(regions=bodies, location=self.place(name.start)))
        return region

    def _bind(self, bindings: Bindings, types: Sequence[Type], first: list[Argument]) -> list[Value]:
        if len(bindings) != len(types):
            raise self.error(f"the loop carries {len(bindings)} values, but has types for {len(types)}")
        self.entry_arguments = first + [Argument(pair[0], type) for pair, type in zip(bindings, types, strict=True)]
        return self.uses([initial for _, initial in bindings], types)

    def on_for_head(self, name: Token, unsigned: Token | None, counter: Token, *rest: Any) -> Head:
        *bounds, (bindings, types), counter_type = rest
        values = self.uses(bounds, [counter_type or INDEX] * 3)
        initial = self._bind(bindings or [], types or [], [Argument(counter, counter_type or INDEX)])
        return Head(name, [*values, initial], types or (), None, {"unsignedCmp": builtin.UNIT if unsigned else None})

    def on_for(self, head: Head, body: Region, attributes: Attributes) -> Op:
        regions = [self._terminated(head.name, body)]
        return self.make(head.name, head.operands, head.results, attributes, regions, **head.implied)

    def on_if(
        self, name: Token, test: Token, types: list[Type] | None, yes: Region, no: Region | None, attributes: Attributes
    ) -> Op:
        regions = [self._terminated(name, yes), self._terminated(name, no)]
        return self.make(name, [self.use(test, I1)], types or (), attributes, regions)

    def on_while_head(self, name: Token, bindings: Bindings | None, type: FunctionType) -> Head:
        return Head(name, [self._bind(bindings or [], type.inputs, [])], type.results, None, {})

    def on_while(self, head: Head, before: Region, after: Region, attributes: Attributes) -> Op:
        return self.make(head.name, head.operands, head.results, attributes, [before, after])

    def on_condition(self, name: Token, test: Token, attributes: Attributes, values: TypedValues) -> Op:
        return self.make(name, [self.use(test, I1), self._typed(values)], (), attributes)

    def _count(self, counters: Tokens, *bounds: Tokens) -> None:
        if any(len(each) != len(counters) for each in bounds):
            raise self.error(f"expected a bound and a step for each of the loop's {len(counters)} counters")
        self.entry_arguments = [Argument(counter, INDEX) for counter in counters]

    def on_parallel_head(self, name: Token, counters: Tokens, *rest: Any) -> Head:
        *bounds, initial, types = rest
        self._count(counters, *bounds)
        return Head(name, [*map(self._indices, bounds), self.uses(initial or (), types or ())], types or (), None, {})

    def on_parallel(self, head: Head, body: Region, attributes: Attributes) -> Op:
        regions = [self._terminated(head.name, body, "reduce")]
        return self.make(head.name, head.operands, head.results, attributes, regions)

    def on_reduce(
        self,
        name: Token,
        values: Tokens | None,
        types: list[Type] | None,
        regions: list[Region] | None,
        attributes: Attributes,
    ) -> Op:
        return self.make(name, [self._typed((values, types))], (), attributes, regions or ())

    def on_forall_head(self, name: Token, counters: Tokens, *bounds: Tokens) -> Head:
        self._count(counters, *bounds)
        dynamic, static = zip(*map(self._mixed, bounds), strict=True)
        return Head(name, [*dynamic, ()], (), None, dict(zip(form_rules.FORALL_KEYS, static, strict=True)))

    def on_counted_forall_head(self, name: Token, counters: Tokens, counts: Tokens) -> Head:
        zeros, ones = ([Token(number, name.start)] * len(counters) for number in "01")
        return self.on_forall_head(name, counters, zeros, counts, ones)

    def on_forall(self, head: Head, body: Region, attributes: Attributes) -> Op:
        regions = [self._terminated(head.name, body, "forall.in_parallel")]
        return self.make(head.name, head.operands, (), attributes, regions, **head.implied)

    def on_execute(
        self, name: Token, types: list[Type] | None, no_inline: Token | None, body: Region, attributes: Attributes
    ) -> Op:
        return self.make(name, (), types or (), attributes, [body], no_inline=builtin.UNIT if no_inline else None)

    def on_switch(self, name: Token, selector: Token, attributes: Attributes, *rest: Any) -> Op:
        types, cases, default = rest
        regions = [self._terminated(name, region) for region in (default, *(region for _, region in cases))]
        values = DenseArrayAttr(I64, tuple(self.int64(value) for value, _ in cases))
        return self.make(name, [self.use(selector, INDEX)], types or (), attributes, regions, cases=values)

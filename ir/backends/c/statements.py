"""A kernel builder that writes C statements."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from ir import api

Index: TypeAlias = api.index.Index
Position: TypeAlias = api.index.Position
Type: TypeAlias = api.types.Type
Lanes: TypeAlias = api.Lanes
Number: TypeAlias = Lanes | float

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
_PREDICATES = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LIBM_NAMES = {"abs": "fabs", "round": "rint", "rem": "fmod"}
_LONGEST_INLINE = 48
"""A longer expression gets a variable, which also keeps one that is used twice from doubling the text."""


def _is_float(type: Type) -> bool:
    return isinstance(type, api.types.FloatType)


def bare(expression: str) -> str:
    """Without the parentheses around the whole of it."""
    depth = 0
    for position, character in enumerate(expression):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return expression[1:-1] if position and position == len(expression) - 1 else expression
    return expression


def c_index(index: Index) -> str:
    parts = []
    for atom, factor in index.terms:
        if isinstance(atom, api.index.Division):
            term = f"(({c_index(atom.dividend)}) {'%' if atom.is_remainder else '/'} {atom.divisor})"
        else:
            assert isinstance(atom, api.index.Variable)
            term = atom.value
        parts.append(term if factor == 1 else f"{term} * {factor}")
    if index.constant or not parts:
        parts.append(str(index.constant))
    return " + ".join(parts).replace("+ -", "- ")


class Statements(api.KernelBuilder):
    """Each value is a C expression that needs no further parentheses."""

    def __init__(self, fail: Callable[[str], int]) -> None:
        """`fail` gives the status that stands for a message."""
        self.lines: list[str] = []
        self._fail = fail
        self._depth = 0
        self._loops = 0
        self._names = Counter[str]()

    def emit(self, line: str) -> None:
        self.lines.append("    " * self._depth + line if line else "")

    def fresh(self, stem: str) -> str:
        self._names[stem] += 1
        return f"{stem}_{self._names[stem]}"

    @contextmanager
    def scope(self, head: str) -> Iterator[None]:
        self.emit(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.emit("}")

    def named(self, x: Lanes, stem: str = "t", qualifier: str = "const ") -> Lanes:
        name = self.fresh(stem)
        self.emit(f"{qualifier}{api.c_type(x.type)} {name} = {bare(x.value)};")
        return Lanes(self, name, x.type)

    def _value(self, expression: str, type: Type) -> Lanes:
        x = Lanes(self, expression, type)
        return self.named(x) if len(expression) > _LONGEST_INLINE else x

    def _narrowed(self, expression: str, type: Type) -> Lanes:
        """C computes in `int` at least, so a narrower result must be wrapped."""
        if type == api.types.I1:
            return self._value(f"({expression} & 1)", type)
        return self._value(f"({api.c_type(type)}){expression}" if type.byte_size < 4 else expression, type)

    def _pair(self, a: Number, b: Number) -> tuple[Lanes, Lanes]:
        type = next(x.type for x in (a, b) if isinstance(x, Lanes))
        first, second = (x if isinstance(x, Lanes) else self.constant(x, type) for x in (a, b))
        return first, second

    def constant(self, value: float, type: Type) -> Lanes:
        if isinstance(type, api.types.IntegerType):
            return Lanes(self, _integer_literal(value, type), type)
        rounded = api.to_dtype(type).type(value if type == api.types.F64 or abs(value) < 2.0**128 else value * math.inf)
        if math.isfinite(rounded):
            text = str(rounded) + ("f" if type == api.types.F32 else "")
        else:
            text = "NAN" if math.isnan(rounded) else "INFINITY" if rounded > 0 else "-INFINITY"
        return Lanes(self, f"({text})" if text.startswith("-") else text, type)

    def _libm(self, name: str, *arguments: Lanes) -> Lanes:
        type = arguments[0].type
        function = _LIBM_NAMES.get(name, name) + ("f" if type == api.types.F32 else "")
        return self._value(f"{function}({', '.join(bare(x.value) for x in arguments)})", type)

    def function(self, name: str, x: Lanes) -> Lanes:
        return self._libm(name, x) if _is_float(x.type) else self.select(x < 0, 0 - x, x)

    def binary(self, operator: str, a: Number, b: Number) -> Lanes:
        a, b = self._pair(a, b)
        type = a.type
        if operator in ("max", "min"):
            # A NaN in `a` must be tested for; one in `b` fails the comparison, and so is chosen.
            unordered = f" || isnan({bare(a.value)})" if _is_float(type) else ""
            sign = ">" if operator == "max" else "<"
            return self._value(f"({a.value} {sign} {b.value}{unordered} ? {a.value} : {b.value})", type)
        if not isinstance(type, api.types.IntegerType):
            if operator in ("rem", "pow"):
                return self._libm(operator, a, b)
            return self._value(f"({a.value} {_OPERATORS[operator]} {b.value})", type)
        if operator in ("div", "rem"):
            # Dividing by 0 traps, and so does dividing the least integer by -1.
            sign, by_minus_one = ("/", f"-{a.value}") if operator == "div" else ("%", "0")
            guard = "" if type.is_unsigned else f"{b.value} == -1 ? {by_minus_one} : "
            return self._narrowed(f"({b.value} == 0 ? 0 : {guard}{a.value} {sign} {b.value})", type)
        if operator in ("shl", "shr"):
            sign = "<<" if operator == "shl" else ">>"
            return self._narrowed(f"({a.value} {sign} ({b.value} & {max(type.width, 32) - 1}))", type)
        return self._narrowed(f"({a.value} {_OPERATORS[operator]} {b.value})", type)

    def compare(self, predicate: str, a: Number, b: Number) -> Lanes:
        a, b = self._pair(a, b)
        return self._value(f"({a.value} {_PREDICATES[predicate]} {b.value})", api.types.I1)

    def select(self, condition: Lanes, a: Number, b: Number) -> Lanes:
        a, b = self._pair(a, b)
        return self._value(f"({condition.value} ? {a.value} : {b.value})", a.type)

    def cast(self, x: Lanes, type: Type) -> Lanes:
        if type == x.type:
            return x
        if type == api.types.I1:
            return self.compare("ne", x, 0)
        # A float that is out of range wraps through a wide integer, as it does on the host.
        wide = "(int64_t)" if _is_float(x.type) and not _is_float(type) and type.byte_size < 8 else ""
        return self._value(f"({api.c_type(type)}){wide}{x.value}", type)

    def from_index(self, index: Index, type: Type) -> Lanes:
        return self._value(f"({api.c_type(type)})({c_index(index)})", type)

    def to_index(self, x: Lanes, extent: int) -> Index:
        return Index.of(api.index.Variable(0, extent - 1, self.named(self.cast(x, api.types.I64), "at").value))

    def _assign(self, variables: Sequence[Lanes], values: Sequence[Lanes]) -> None:
        settled = [self.named(x) for x in values] if len(values) > 1 else values
        for variable, x in zip(variables, settled, strict=True):
            self.emit(f"{variable.value} = {bare(x.value)};")

    @contextmanager
    def loops(self, extents: Sequence[int]) -> Iterator[Position]:
        """Nested loops over every position of `extents`."""
        if not extents:
            yield ()
        elif extents[0] == 1:
            with self.loops(extents[1:]) as inner:
                yield (Index(), *inner)
        else:
            name = "ijklmn"[self._loops] if self._loops < 6 else f"i{self._loops}"
            self._loops += 1
            head = f"for (ptrdiff_t {name} = 0; {name} < {extents[0]}; {name}++)"
            outer = Index.of(api.index.Variable(0, extents[0] - 1, name))  # Older variables print first.
            with self.scope(head), self.loops(extents[1:]) as inner:
                yield (outer, *inner)
            self._loops -= 1

    def fold(
        self,
        extents: Sequence[int],
        initial: Sequence[Lanes],
        step: Callable[[Position, Sequence[Lanes]], Sequence[Lanes]],
    ) -> Sequence[Lanes]:
        carried = [self.named(x, "total", "") for x in initial]
        with self.loops(extents) as position:
            self._assign(carried, step(position, carried))
        return carried

    def branch(
        self, condition: Lanes, then: Callable[[], Sequence[Lanes]], otherwise: Callable[[], Sequence[Lanes]]
    ) -> Sequence[Lanes]:
        start, indent = len(self.lines), "    " * self._depth
        with self.scope(f"if ({bare(condition.value)})"):
            values = then()
            chosen = [Lanes(self, self.fresh("chosen"), x.type) for x in values]
            self._assign(chosen, values)
        self.lines.pop()
        with self.scope("} else"):
            self._assign(chosen, otherwise())
        self.lines[start:start] = [f"{indent}{api.c_type(x.type)} {x.value};" for x in chosen]
        return chosen

    def check(self, condition: Lanes, message: str) -> None:
        self.emit(f"if (!{condition.value}) return {self._fail(message):#x};")


def _integer_literal(value: float, type: api.types.IntegerType) -> str:
    low, high = type.bounds
    whole = (low if value < 0 else high) if math.isinf(value) else (int(value) - low) % (high - low + 1) + low
    if whole == low and type.width >= 32 and not type.is_unsigned:
        return f"INT{type.width}_MIN"
    text = f"{whole}{'u' if type.is_unsigned and type.width >= 32 else ''}{'ll' if type.width == 64 else ''}"
    return f"({text})" if whole < 0 else text

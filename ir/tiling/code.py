"""Two ways to follow a schedule: by running it, and by writing it as C."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ir.support.errors import Error

Number = Any
"""An `int`, or while C is written perhaps an `Expression`."""


def _operator(symbol: str, is_reflected: bool = False) -> Callable[[Expression, Number], Number]:
    def apply(self: Expression, other: Number) -> Number:
        if isinstance(other, int):
            if (symbol, other) in (("+", 0), ("*", 1)) or (
                not is_reflected and (symbol, other) in (("-", 0), ("/", 1))
            ):
                return self
            if (symbol, other) == ("*", 0) or (not is_reflected and (symbol, other) == ("%", 1)):
                return 0
        a, b = (other, self) if is_reflected else (self, other)
        return Expression(f"({a} {symbol} {b})")

    return apply


class Expression:
    """An integer that only the generated C knows. Its text is that C, so `//` and `%` suit no negative number."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__
    __add__, __sub__, __mul__, __floordiv__, __mod__ = map(_operator, "+-*/%")
    __radd__, __rsub__, __rmul__, __rfloordiv__, __rmod__ = (_operator(symbol, True) for symbol in "+-*/%")
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_operator, ("<", "<=", ">", ">=", "==", "!="))

    def __index__(self) -> int:
        raise Error(f"{self} changes from tile to tile, so only the generated C can use it: put it in the statement")

    def __bool__(self) -> bool:
        return bool(self.__index__())


class Runner:
    """Does everything at once."""

    def each(self, count: Number, body: Callable[[Number], None]) -> None:
        for index in range(count):
            body(index)

    def when(self, condition: Number, body: Callable[[], None]) -> None:
        if condition:
            body()

    def let(self, number: Number) -> Number:
        """The same number, to be used more than once."""
        return int(number)

    def least(self, a: Number, b: Number) -> Number:
        return min(a, b)

    def most(self, a: Number, b: Number) -> Number:
        return max(a, b)

    def do(self, method: Callable[..., Any], *arguments: object) -> None:
        """Have the back end's engine take one action."""
        method(*arguments)


class CWriter(Runner):
    """Calls each body once, with `Expression`s, and collects the statements."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = self._variables = 0

    def _fresh(self, stem: str) -> Expression:
        self._variables += 1
        return Expression(f"tile_{stem}{self._variables}")

    def _write(self, text: str) -> None:
        self.lines += ["    " * self._depth + line for line in text.splitlines()]

    def block(self, head: str, body: Callable[[], None]) -> None:
        self._write(f"{head} {{".lstrip())
        self._depth += 1
        body()
        self._depth -= 1
        self._write("}")

    def each(self, count: Number, body: Callable[[Number], None]) -> None:
        index = self._fresh("i")
        self.block(f"for (ptrdiff_t {index} = 0; {index} < {count}; {index}++)", lambda: body(index))

    def when(self, condition: Number, body: Callable[[], None]) -> None:
        if isinstance(condition, Expression):
            self.block(f"if ({_bare(condition)})", body)
        else:
            super().when(condition, body)

    def let(self, number: Number) -> Number:
        if not isinstance(number, Expression):
            return int(number)
        if str(number).isidentifier():
            return number
        name = self._fresh("n")
        self._write(f"__attribute__((unused)) const ptrdiff_t {name} = {_bare(number)};")
        return name

    def least(self, a: Number, b: Number) -> Number:
        return self._pick(a, b, "<") if Expression in (type(a), type(b)) else min(a, b)

    def most(self, a: Number, b: Number) -> Number:
        return self._pick(a, b, ">") if Expression in (type(a), type(b)) else max(a, b)

    def _pick(self, a: Number, b: Number, comparison: str) -> Number:
        a, b = self.let(a), self.let(b)
        return self.let(Expression(f"({a} {comparison} {b} ? {a} : {b})"))

    def do(self, method: Callable[..., Any], *arguments: object) -> None:
        written = method(*arguments)
        statements = list(written) if isinstance(written, Iterable) and not isinstance(written, str) else [written]
        if not all(isinstance(statement, str) for statement in statements):
            raise Error(f"'{method.__name__}' must return a C statement or a list of them, not {written!r}")
        for statement in statements:
            self._write(statement)


def _bare(expression: Expression) -> str:
    return str(expression).removeprefix("(").removesuffix(")")

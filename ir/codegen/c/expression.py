"""C expressions, which know their C type and put in only the casts and parentheses that they need."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from ir.support.lazy import np

UNARY, PRODUCT, SUM, LOOSE = range(4)
"""How tightly an expression binds. Few readers know C's order among the loose operators, so none is relied on."""

_PRECEDENCES = {"*": PRODUCT, "/": PRODUCT, "%": PRODUCT, "+": SUM, "-": SUM}
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)


class Expression(NamedTuple):
    text: str
    c_type: str
    """For a buffer, that of its elements."""
    precedence: int = UNARY
    bits: int = 0
    """If not 0, the value fits a signed integer of this many."""
    opposite: str = ""
    """Of a condition: the comparison that holds when it doesn't, if there is one."""

    def within(self, precedence: int) -> str:
        """The text, in parentheses if it binds less tightly than `precedence`."""
        return self.text if self.precedence <= precedence else f"({self.text})"

    def cast(self, c_type: str) -> Expression:
        return self if c_type == self.c_type else Expression(f"({c_type}){self.within(UNARY)}", c_type)


def infix(lhs: Expression, operator: str, rhs: Expression, c_type: str | None = None) -> Expression:
    """By default the result has the type of `lhs`."""
    if operator == "+" and re.fullmatch(r"-[\d.]+\w*", rhs.text):
        operator, rhs = "-", rhs._replace(text=rhs.text[1:])
    precedence = _PRECEDENCES.get(operator, LOOSE)
    left, right = (UNARY, UNARY) if precedence == LOOSE else (precedence, precedence - 1)
    a, b = lhs.within(left), rhs.within(right)
    has_opposite = operator in _OPPOSITES and lhs.c_type not in ("float", "double")
    opposite = f"{a} {_OPPOSITES[operator]} {b}" if has_opposite else ""
    return Expression(f"{a} {operator} {b}", c_type or lhs.c_type, precedence, opposite=opposite)


def prefix(operator: str, operand: Expression) -> Expression:
    # Two minus signs in a row would be a decrement.
    text = f"({operand.text})" if operand.text.startswith(operator) else operand.within(UNARY)
    return Expression(operator + text, operand.c_type)


def negation(x: Expression) -> Expression:
    return Expression(x.opposite, x.c_type, LOOSE, opposite=x.text) if x.opposite else prefix("!", x)


def conditional(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    is_nested = any(operator in condition.text for operator in "?&|^")
    test = condition.within(SUM if is_nested else LOOSE)
    return Expression(f"{test} ? {if_true.within(SUM)} : {if_false.within(SUM)}", if_true.c_type, LOOSE)


def call(function: str, c_type: str, *arguments: Expression) -> Expression:
    return Expression(f"{function}({', '.join(argument.text for argument in arguments)})", c_type)


def declarator(c_type: str, name: str) -> str:
    return f"{c_type}{name}" if c_type.endswith("*") else f"{c_type} {name}".rstrip()


def float_text(number: float, c_type: str) -> str:
    """The shortest literal that reads back as `number`."""
    if not math.isfinite(number):
        return "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
    return f"{np.float32(number)!s}f" if c_type == "float" else repr(number)


def words_in(code: str) -> set[str]:
    """Its identifiers and keywords, but for the fields that it reaches, whose names are the model's."""
    return set(re.findall(r"(?<!->)\b[A-Za-z_]\w*", _COMMENT.sub("", code)))

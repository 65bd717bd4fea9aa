"""C expressions, which know their C type and put in only the casts and parentheses that they need."""

from __future__ import annotations

from typing import NamedTuple

UNARY, PRODUCT, SUM, LOOSE = range(4)
"""How tightly an expression binds. Few readers know C's order among the loose operators, so none is relied on."""

_PRECEDENCES = {"*": PRODUCT, "/": PRODUCT, "%": PRODUCT, "+": SUM, "-": SUM}


class Expression(NamedTuple):
    text: str
    c_type: str
    """For a buffer, that of its elements."""
    precedence: int = UNARY

    def within(self, precedence: int) -> str:
        """The text, in parentheses if it binds less tightly than `precedence`."""
        return self.text if self.precedence <= precedence else f"({self.text})"

    def cast(self, c_type: str) -> Expression:
        return self if c_type == self.c_type else Expression(f"({c_type}){self.within(UNARY)}", c_type)


def infix(lhs: Expression, operator: str, rhs: Expression, c_type: str | None = None) -> Expression:
    """By default the result has the type of `lhs`."""
    precedence = _PRECEDENCES.get(operator, LOOSE)
    left, right = (UNARY, UNARY) if precedence == LOOSE else (precedence, precedence - 1)
    return Expression(f"{lhs.within(left)} {operator} {rhs.within(right)}", c_type or lhs.c_type, precedence)


def prefix(operator: str, operand: Expression) -> Expression:
    # Two minus signs in a row would be a decrement.
    text = f"({operand.text})" if operand.text.startswith(operator) else operand.within(UNARY)
    return Expression(operator + text, operand.c_type)


def conditional(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    is_nested = "?" in condition.text
    test = condition.within(SUM if is_nested else LOOSE)
    return Expression(f"{test} ? {if_true.within(SUM)} : {if_false.within(SUM)}", if_true.c_type, LOOSE)


def call(function: str, c_type: str, *arguments: Expression) -> Expression:
    return Expression(f"{function}({', '.join(argument.text for argument in arguments)})", c_type)

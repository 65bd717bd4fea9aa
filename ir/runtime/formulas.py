"""Turns an interface's formulas into one Python function, which takes microseconds and needs no compiler."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence

from ir.support.errors import Error
from ir.support.interface import Formula

_SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Eq: "==", ast.GtE: ">="}


def compile_formulas(formulas: Iterable[Formula], names: Sequence[str]) -> Callable[..., tuple[int, ...]]:
    """A function from the values of `names` to those of `formulas`, which may also be comparisons."""
    parameters = {name: f"n{position}" for position, name in enumerate(names)}
    steps: dict[str, str] = {}

    def step(node: ast.expr) -> str:
        """Each distinct operation gets a variable."""
        match node:
            case ast.Constant(int(number)):
                return str(number)
            case ast.Name(name) | ast.Constant(str(name)) if name in parameters:
                return parameters[name]
            case ast.UnaryOp(ast.USub(), operand):
                code = f"-{step(operand)}"
            case ast.BinOp(left, ast.FloorDiv(), right):
                divisor = step(right)
                code = f"{divisor} and {step(left)} // {divisor}"
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _SIGNS:
                code = f"{step(left)} {_SIGNS[type(sign)]} {step(right)}"
            case ast.Call(ast.Name("min" | "max" as kind), [_, _, *_] as operands, []):
                code = f"{kind}({', '.join(map(step, operands))})"
            case _:
                raise SyntaxError
        return steps.setdefault(code, f"s{len(steps)}")

    try:
        results = "".join(f"{step(ast.parse(str(each), mode='eval').body)}, " for each in formulas)
    except (SyntaxError, ValueError, RecursionError):
        raise Error("the model's interface has a size that cannot be read") from None
    lines = [f"def evaluate({', '.join(parameters.values())}):", *(f" {name} = {code}" for code, name in steps.items())]
    scope: dict[str, Callable[..., tuple[int, ...]]] = {}
    exec("\n".join([*lines, f" return ({results})"]), scope)
    return scope["evaluate"]

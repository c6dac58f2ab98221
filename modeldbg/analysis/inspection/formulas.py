"""Evaluating the formulas that exporters write for dynamic sizes. They are parsed, and never executed."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

_LONGEST = 400  # with the cap on powers, this bounds both the depth of a formula and the size of its value
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
# By lower-case name, as SymPy and PyTorch print them.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("floor", "floortoint"), math.floor),
    **dict.fromkeys(("ceil", "ceiling", "ceiltoint"), math.ceil),
    **dict.fromkeys(("mod", "pythonmod"), operator.mod),
    **dict.fromkeys(("inttruediv", "floattruediv"), operator.truediv),
    "floordiv": operator.floordiv,
    "trunctoint": math.trunc,
    "tofloat": operator.pos,
    "min": min,
    "max": max,
    "abs": abs,
}


def evaluate(formula: str, sizes: Mapping[str, int]) -> Fraction | None:
    """The exact value of a formula such as 'floor(height/14) + 5', or None if it is not arithmetic on `sizes`."""
    if formula in sizes:
        return Fraction(sizes[formula])
    if len(formula) > _LONGEST:
        return None
    try:
        return _value(ast.parse(formula.strip(), mode="eval").body, sizes)
    except (SyntaxError, ValueError, KeyError, TypeError, ArithmeticError, RecursionError):
        return None


def is_formula(name: str) -> bool:
    return any(sign in name for sign in "+*/(") or " - " in name


def _value(part: ast.expr, sizes: Mapping[str, int]) -> Fraction:
    match part:
        case ast.Constant(value=int() | float() as number):
            return Fraction(str(number)) if isinstance(number, float) else Fraction(number)
        case ast.Name(id=name):
            return Fraction(sizes[name])
        case ast.UnaryOp(op=sign, operand=operand):
            return Fraction(_OPERATORS[type(sign)](_value(operand, sizes)))
        case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=int() as power)) if power <= 8:
            base = _value(left, sizes)
            if max(abs(base.numerator), base.denominator) < 2**64:
                return base**power
        case ast.BinOp(left=left, op=sign, right=right):
            return Fraction(_OPERATORS[type(sign)](_value(left, sizes), _value(right, sizes)))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            return Fraction(_FUNCTIONS[name.lower()](*(_value(argument, sizes) for argument in arguments)))
    raise ValueError("not arithmetic")

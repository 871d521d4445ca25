"""The formulas that exporters write as the name of an axis, such as `(height - 1)//2 + 1`."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from cotenant.graphs.onnx.model import MALFORMED

_LONGEST = 400
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceiling": math.ceil,
    "min": min,
    "max": max,
}


def length_of(formula: str, symbols: Mapping[str, int]) -> int | None:
    """Its value, if it is a known symbol or arithmetic on known ones."""
    if formula in symbols:
        return symbols[formula]
    tree = _parsed(formula)
    try:
        return round(_value(tree, symbols)) if tree else None
    except MALFORMED:
        return None


def symbols_in(formula: str) -> set[str]:
    tree = _parsed(formula)
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} if tree else set()
    return {name for name in names if name.lower() not in _FUNCTIONS}


@lru_cache(maxsize=1024)
def _parsed(formula: str) -> ast.expr | None:
    try:
        return ast.parse(formula, mode="eval").body if len(formula) <= _LONGEST else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr, symbols: Mapping[str, int]) -> float:
    match node:
        case ast.Name(name):
            return symbols[name]
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.BinOp(left, kind, right):
            return float(_OPERATORS[type(kind)](_value(left, symbols), _value(right, symbols)))
        case ast.UnaryOp(kind, operand):
            return float(_OPERATORS[type(kind)](_value(operand, symbols)))
        case ast.Call(ast.Name(name), arguments):
            return float(_FUNCTIONS[name.lower()](*(_value(each, symbols) for each in arguments)))
    raise ValueError("not arithmetic")

"""Equivalence of formulas in LaTeX or plain notation. The formulas are parsed, never executed."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS = ("sqrt", "sin", "cos", "tan", "cot", "sec", "csc", "log", "ln", "exp")
_CONSTANTS = {"pi": "pi", "infty": "oo", "oo": "oo", "e": "E", "i": "I"}
_TOKEN = re.compile(rf"\d*\.?\d+|{'|'.join((*_FUNCTIONS, *_CONSTANTS))}|\S")
_LATEX_ARGUMENT = r"\s*(\{[^{}]*\}|\w)"
_REWRITES = [
    (r"\\left|\\right|\\[,!; ()\[\]]|\\?\$|\^\{?\\circ\}?|\\text\{[^{}]*\}$|^\s*[a-zA-Z]\s*=|\.$", ""),
    (r"^(-?\d{1,3}),(?=\d{3}(,\d{3})*$)", r"\1"),
    (r"\\cdot|\\times|×", "*"),
    (r"\*\*", "^"),
    ("−", "-"),
    ("π", "pi"),
    ("√", "sqrt"),
    (r"(?<![\w^.])(\d+)\s*(\\[dt]?frac\{\d+\}\{\d+\})", r"(\1+\2)"),
    (r"\^\{([^{}]*)\}", r"^(\1)"),
    (rf"\\sqrt\[(\d+)\]{_LATEX_ARGUMENT}", r"((\2)^(1/\1))"),
    (rf"\\sqrt{_LATEX_ARGUMENT}", r"sqrt(\1)"),
    (rf"\\[dt]?frac{_LATEX_ARGUMENT}{_LATEX_ARGUMENT}", r"((\1)/(\2))"),
    (r"([(/])\{([^{}]*)\}", r"\1\2"),
]


def compare_formulas(actual: str, expected: str) -> bool | None:
    """Return None if `actual` is not a formula. The running time is unbounded, so call this in a worker process."""
    try:
        actual_expression = _build_expression(ast.parse(_translate_to_python(actual), mode="eval").body)
    except SyntaxError, ValueError, TypeError:
        return None
    try:
        return _is_equivalent(
            actual_expression, _build_expression(ast.parse(_translate_to_python(expected), mode="eval").body)
        )
    except SyntaxError, ValueError, TypeError:
        return False


def _is_equivalent(actual: Any, expected: Any) -> bool:
    if isinstance(actual, tuple | list) or isinstance(expected, tuple | list):
        return (
            type(actual) is type(expected)
            and len(actual) == len(expected)
            and all(map(_is_equivalent, actual, expected, strict=True))
        )
    return bool(actual == expected or (actual - expected).equals(0))


def _translate_to_python(text: str) -> str:
    """Translate `text` to Python syntax, with explicit multiplication operators."""
    previous_text = None
    while text != previous_text:  # Each pass rewrites the innermost groups.
        previous_text = text
        for pattern, replacement in _REWRITES:
            text = re.sub(pattern, replacement, text)
    if re.search("[a-zA-Z]{4}", re.sub("|".join((*_FUNCTIONS, *_CONSTANTS.keys() - {"e", "i"})), " ", text)):
        raise ValueError("The text contains words.")
    python_tokens = []
    previous_token = "("
    for token in _TOKEN.findall(re.sub(r"\\(?=[a-z])", " ", text)):
        follows_operand = previous_token in ")]" or (previous_token[-1].isalnum() and previous_token not in _FUNCTIONS)
        if follows_operand and (token == "(" or token[-1].isalnum()):
            if previous_token[-1].isdigit() and token[-1].isdigit():
                raise ValueError("Two numbers have no operator between them.")
            python_tokens.append("*")
        # Numbers are quoted, so that they are not parsed as floats.
        value = repr(token) if token[-1].isdigit() else token.replace("^", "**")
        python_tokens.append(f"({value})" if previous_token in _FUNCTIONS and token != "(" else value)
        previous_token = token
    return " ".join(python_tokens)


def _build_expression(node: ast.expr) -> Any:
    import sympy

    match node:
        case ast.Constant(str(digits)) if re.fullmatch(r"\d*\.?\d+", digits):
            return sympy.Rational(digits)
        case ast.Name(name):
            return getattr(sympy, _CONSTANTS[name]) if name in _CONSTANTS else sympy.Symbol(name)
        case ast.BinOp(left, operator_node, right) if type(operator_node) in _OPERATORS:
            return _OPERATORS[type(operator_node)](_build_expression(left), _build_expression(right))
        case ast.UnaryOp(operator_node, operand) if type(operator_node) in _OPERATORS:
            return _OPERATORS[type(operator_node)](_build_expression(operand))
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return getattr(sympy, name)(_build_expression(argument))
        case ast.Tuple(items):
            return tuple(map(_build_expression, items))
        case ast.List(items):
            return list(map(_build_expression, items))
    raise ValueError("The node is not supported in a formula.")

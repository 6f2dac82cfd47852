"""Detects pure code, which can access only its own variables and may therefore share an interpreter between runs.

Most arithmetic and string code is pure. Starting an interpreter takes several times as long as running such code.
"""

import ast
import builtins
import math
import warnings
from collections.abc import Container

from ._guest import PREIMPORTED_MODULES

_ALLOWED_BUILTINS = """
    abs all any bin bool chr dict divmod enumerate filter float format frozenset hex int isinstance len list map max min
    oct ord pow print range repr reversed round set sorted str sum tuple zip
"""
_FORBIDDEN_NAMES = {*vars(builtins), "copyright", "credits", "exit", "help", "license", "quit", *PREIMPORTED_MODULES}
_FORBIDDEN_NAMES -= {"math", *_ALLOWED_BUILTINS.split()}
_ATTRIBUTE_OWNERS = (str, list, dict, set, int, float, math)
_ALLOWED_ATTRIBUTES = {name for owner in _ATTRIBUTE_OWNERS for name in dir(owner) if not name.startswith("_")}
_ALLOWED_ATTRIBUTES -= {"format", "format_map"}  # A format string can read any attribute.
_ALLOWED_STATEMENTS = (
    ast.Assign, ast.AugAssign, ast.Break, ast.Continue, ast.Expr, ast.For, ast.FunctionDef, ast.If, ast.Pass,
    ast.Return, ast.While,
)  # fmt: skip

# Parsing emits warnings such as "invalid escape sequence", which would be printed to the user's terminal.
warnings.filterwarnings("ignore", module="<step>")


def is_pure_code(code: str, tool_names: Container[str]) -> bool:
    try:
        return all(_is_allowed_node(node, tool_names) for node in ast.walk(ast.parse(code, "<step>")))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return False


def _is_allowed_node(node: ast.AST, tool_names: Container[str]) -> bool:
    match node:
        case ast.Name(name) | ast.FunctionDef(name):
            return not (name in _FORBIDDEN_NAMES or name in tool_names or name.startswith("__"))
        case ast.Attribute(_, name, ast.Load()):
            return name in _ALLOWED_ATTRIBUTES
        case ast.Import([ast.alias("math", None)]):
            return True
        case ast.Attribute() | ast.Yield() | ast.YieldFrom():
            return False
    return isinstance(node, _ALLOWED_STATEMENTS) or not isinstance(node, ast.stmt)

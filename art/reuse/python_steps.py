"""Finds the literals of a Python step. None of them can be a parameter."""

import ast
import warnings

from art.notations.references import mask_references
from art.reuse.literals import LiteralRole, NotReusableError, OpaqueStep, StepLiteral, classify_field_name


def parse_python_step(code: str, previous_step_count: int) -> OpaqueStep:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(mask_references(code, previous_step_count, "_"))
    except SyntaxError, ValueError, RecursionError:
        raise NotReusableError("its Python code could not be parsed") from None
    literals = []
    for parent in ast.walk(tree):
        if isinstance(parent, ast.Subscript) and _is_integer(parent.slice):
            index = ast.unparse(parent.slice)
            raise NotReusableError(f"it uses the list index [{index}], which may have been chosen by reading a result")
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Constant) and node.value is not None and not isinstance(node.value, bool):
                literals.append(_classify_constant(node, parent))
            elif isinstance(node, ast.Attribute):
                literals.append(StepLiteral(node.attr, LiteralRole.STRUCTURAL))
    return OpaqueStep(literals)


def _is_integer(node: ast.expr) -> bool:
    operand = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(operand, ast.Constant) and isinstance(operand.value, int)


def _classify_constant(node: ast.Constant, parent: ast.AST) -> StepLiteral:
    text = str(node.value)
    match parent:
        case ast.Subscript(slice=key) | ast.Call(func=ast.Attribute(attr="get"), args=[key, *_]) if key is node:
            return classify_field_name(text)
        case ast.Call(func=ast.Name(id="round"), args=[_, digits]) if digits is node:
            return StepLiteral(text, LiteralRole.STRUCTURAL)
        case ast.GeneratorExp() if node.value == 1:
            return StepLiteral(text, LiteralRole.STRUCTURAL)
    return StepLiteral(text, LiteralRole.CONSTANT)

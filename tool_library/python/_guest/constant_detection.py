"""Detects code whose result is only a literal that the model wrote, such as `print(42)`."""

import ast

from .parser import find_modified_variables, is_print_call

_CONVERSION_FUNCTIONS = {"str", "int", "float", "repr"}


def has_constant_result(tree: ast.Module, literal_names: set[str]) -> bool:
    """Whether the result of `tree` is a literal. Updates `literal_names`, the variables that hold literals."""
    constant_outputs = []  # For each output, whether it is a literal.
    is_constant = True
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=[ast.Name(name)], value=value) | ast.AnnAssign(
                ast.Name(name), value=ast.expr() as value
            ):
                is_constant = _is_literal(value, literal_names)
                if is_constant:
                    literal_names.add(name)
                else:
                    literal_names.discard(name)
            case ast.Expr(value) | ast.Return(ast.expr() as value) if not find_modified_variables(statement):
                is_constant = _is_literal(value, literal_names)
                if is_print_call(value):
                    constant_outputs.append(is_constant)
                elif statement is tree.body[-1]:
                    return is_constant
                elif not is_constant:
                    constant_outputs.append(False)
            case ast.Import() | ast.ImportFrom() | ast.FunctionDef() | ast.Pass():
                pass
            case _:
                is_constant = False
                literal_names -= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
                constant_outputs += [False for node in ast.walk(statement) if is_print_call(node)]
    return all(constant_outputs) if constant_outputs else is_constant


def _is_literal(node: ast.expr | None, literal_names: set[str]) -> bool:
    match node:
        case None | ast.Constant():
            return True
        case ast.Name(name):
            return name in literal_names
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand) | ast.FormattedValue(operand):
            return _is_literal(operand, literal_names)
        case ast.List(elements) | ast.Tuple(elements) | ast.JoinedStr(elements):
            return all(_is_literal(element, literal_names) for element in elements)
        case ast.Dict(keys, values):
            return all(_is_literal(element, literal_names) for element in (*keys, *values))
        case ast.Call(ast.Name(name), elements) if name == "print" or (
            name in _CONVERSION_FUNCTIONS and len(elements) == 1
        ):
            return all(_is_literal(element, literal_names) for element in elements)
    return False

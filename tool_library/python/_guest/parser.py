"""Parses a step's code and finds the variables that hold its result."""

import ast
import textwrap
from collections.abc import Collection, Iterator

_MUTATING_METHODS = {"add", "append", "clear", "discard", "extend", "insert", "remove", "reverse", "sort", "update"}


def dedent_code(code: str) -> str:
    code = code.replace("\r\n", "\n").replace("\r", "\n").strip("\n")
    return textwrap.dedent(code) if code[:1].isspace() else code


def parse_code(code: str, filename: str) -> ast.Module:
    try:
        return ast.parse(code, filename)
    except IndentationError as error:
        first_line, _, remaining_lines = code.partition("\n")
        if error.lineno != 2 or not first_line.rstrip().endswith(":"):
            raise
    # The notation removes the common indentation of continuation lines, which here belonged to line 1's block.
    return ast.parse(f"{first_line}\n{textwrap.indent(remaining_lines, '    ')}", filename)


def is_print_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "print"


def find_modified_variables(statement: ast.AST) -> tuple[str, ...]:
    """Return the variables that a simple statement assigns or mutates."""
    target: ast.expr
    match statement:
        case ast.Assign(targets=[target, *_]) | ast.AugAssign(target=target):
            pass
        case ast.AnnAssign(target=target, value=ast.expr()) | ast.Delete(targets=[ast.Subscript() as target]):
            pass
        case ast.Expr(ast.Call(func=ast.Attribute(value=target, attr=method))) if method in _MUTATING_METHODS:
            pass
        case _:
            return ()
    names = []
    for element in target.elts if isinstance(target, ast.Tuple | ast.List) else [target]:
        while isinstance(element, ast.Subscript | ast.Attribute | ast.Starred):
            element = element.value
        if not isinstance(element, ast.Name):
            return ()
        names.append(element.id)
    return tuple(dict.fromkeys(names))


def find_result_variables(tree: ast.Module, existing_names: Collection[str]) -> list[str] | tuple[str, ...]:
    """Return the variables that the last statement modifies: a tuple for a simple statement, a list for a block.

    Code that calls `print` has none. For a block, variables that existed before it take precedence over temporaries.
    """
    *earlier_statements, last_statement = tree.body
    if any(map(is_print_call, _walk_statements(tree))):
        return ()
    if names := find_modified_variables(last_statement):
        return names
    modified_in_block = dict.fromkeys(
        name for node in _walk_statements(last_statement) for name in find_modified_variables(node)
    )
    modified_earlier = {
        name
        for statement in earlier_statements
        for node in _walk_statements(statement)
        for name in find_modified_variables(node)
    }
    return [name for name in modified_in_block if name in modified_earlier or name in existing_names] or list(
        modified_in_block
    )


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield statements in source order, and the value of each expression statement. Definitions are skipped."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node
        if isinstance(node, ast.Expr):
            yield node.value
        for field in ("body", "handlers", "cases", "orelse", "finalbody"):
            for child in getattr(node, field, ()):
                yield from _walk_statements(child)

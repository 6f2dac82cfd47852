"""Converts between SQL text and sqlglot's syntax tree."""

import logging
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.dialect import DialectType
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.dialects.mysql import MySQL
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.generators.mysql import MySQLGenerator

from art.core.errors import ToolError
from art.sources.sql.backend import READ_ONLY_MESSAGE

# sqlglot logs a warning for each statement that it cannot parse fully. ART refuses those with its own error.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


class _DuckdbWithBackticks(DuckDB):
    """Models often quote a file's column headings with backticks."""

    class Tokenizer(DuckDB.Tokenizer):
        IDENTIFIERS: ClassVar[list[str | tuple[str, str]]] = ['"', "`"]


class _PortableMysql(MySQL):
    """MariaDB has the operator REGEXP, but not MySQL's function REGEXP_LIKE."""

    class Generator(MySQLGenerator):
        def regexplike_sql(self, expression: exp.RegexpLike) -> str:
            if expression.args.get("flag"):
                return self.function_fallback_sql(expression)
            return f"(({self.sql(expression, 'this')}) REGEXP ({self.sql(expression, 'expression')}))"


def _get_input_dialect(dialect: str) -> DialectType:
    return _DuckdbWithBackticks if dialect == "duckdb" else dialect


def parse_sql(text: str, dialect: str) -> exp.Expr:
    """Parse exactly one statement or expression. Raises ToolError."""
    try:
        statements = sqlglot.parse(text, read=_get_input_dialect(dialect))
    except ParseError as error:
        details = error.errors[0] if error.errors else {}
        excerpt = " ".join(f"{details.get('highlight', '')}{details.get('end_context', '')}".split())[:40]
        raise ToolError(f"Syntax error at: {excerpt}" if excerpt else "Syntax error.") from None
    except SqlglotError:
        raise ToolError("Syntax error: a quote or a comment is not closed.") from None
    trees = [tree for tree in statements if tree is not None and not isinstance(tree, exp.Semicolon)]
    if len(trees) != 1:
        raise ToolError(READ_ONLY_MESSAGE)
    return trees[0]


def list_words(text: str, dialect: str) -> frozenset[str]:
    """Return the keywords and identifiers of `text`, which must be valid SQL, in lower case."""
    tokens = sqlglot.tokenize(text, read=_get_input_dialect(dialect))
    words = [token.text.lower() for token in tokens if token.token_type != sqlglot.TokenType.STRING]
    return frozenset(words).union(*map(str.split, words))  # ORDER BY and others are single tokens.


def render_sql(tree: exp.Expr, dialect: str, parameter_prefix: str = ":") -> str:
    """Generate SQL without comments, in which each placeholder is `parameter_prefix` followed by its name."""

    def render_placeholder(node: exp.Expr) -> exp.Expr:
        return exp.Var(this=parameter_prefix + node.name) if isinstance(node, exp.Placeholder) else node

    output_dialect = _PortableMysql if dialect == "mysql" else dialect
    try:
        rendered_tree = tree.transform(render_placeholder)
        return rendered_tree.sql(output_dialect, comments=False, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise ToolError(f"This SQL is not supported: {str(error).partition('\n')[0][:200]}") from None


def expand_list_parameters(tree: exp.Expr, values: Mapping[str, Any]) -> dict[str, Any]:
    """Give each item of a list in `IN (:name)` or `IN :name` its own placeholder. Return the values to bind."""
    parameters = dict(values)
    for node in list(tree.find_all(exp.In)):
        operands = [node.args["field"]] if node.args.get("field") else node.expressions
        if len(operands) != 1 or not isinstance(operands[0], exp.Placeholder) or operands[0].name not in values:
            continue
        name = operands[0].name
        items = values[name] if isinstance(values[name], list | tuple | set | frozenset) else [values[name]]
        item_parameters = {f"{name}__{index}": item for index, item in enumerate(items)}
        parameters |= item_parameters
        node.set("field", None)
        node.set("expressions", [exp.Placeholder(this=item_name) for item_name in item_parameters])
        if not items:
            node.replace(exp.false())
    return {name: _convert_fraction(value) for name, value in parameters.items()}


def _convert_fraction(value: Any) -> Any:
    if not isinstance(value, Fraction):
        return value
    return int(value) if value.denominator == 1 else float(value)

"""Detects a text comparison that misses stored values which differ only in case."""

from collections.abc import Iterator
from typing import Any

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.backend import SqlBackend
from art.sources.sql.metadata import quote_literal
from art.sources.sql.name_resolution import BoundColumn
from art.sources.sql.query import Probe, Query

_MAX_COMPARISONS = 50
_MAX_PROBES = 5
_SCANNED_ROWS = 200_000


def probe_text_case(query: Query) -> None:
    """Catch `WHERE status <> 'Cancelled'` if 'cancelled' is stored.

    The probe uses the column's own collation, so it finds nothing where the comparison ignores case anyway.
    """
    _reject_impossible_comparisons(query)
    comparisons = list(_iter_text_comparisons(query))
    probes: list[Probe] = []
    for bound, text, is_pattern in comparisons[:_MAX_COMPARISONS]:
        spellings = [
            other_text
            for other, other_text, other_is_pattern in comparisons
            if other.column is bound.column and other_is_pattern == is_pattern
        ]
        is_indexed = not is_pattern and query.catalog.value_index.has_all_values(bound.table)
        if not is_indexed or query.catalog.value_index.has_other_spelling(bound.table, bound.column, text):
            probes.append(_create_probe(bound, text, spellings, is_pattern, query.backend))
    query.probes += probes[:_MAX_PROBES]


def _reject_impossible_comparisons(query: Query) -> None:
    """Reject `lower(status) <> 'Cancelled'`, which holds for every row. MySQL's default collations ignore case."""
    for reference, operand, is_pattern in _iter_comparisons(query.tree):
        ignores_case = query.backend.dialect == "mysql" or (is_pattern and query.backend.dialect == "sqlite")
        if ignores_case or not (isinstance(reference, exp.Lower | exp.Upper) and operand.is_string):
            continue
        expected_text = operand.name.lower() if isinstance(reference, exp.Lower) else operand.name.upper()
        # SQLite converts only ASCII letters, so other text can keep its case.
        if operand.name != expected_text and operand.name.isascii():
            raise ToolError(f"Text must match exactly: compare {reference.sql()} with {quote_literal(expected_text)}.")


def _iter_comparisons(tree: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr, bool]]:
    """Yield each pair of expressions that are tested for equality, and whether the second is a LIKE pattern."""
    for node in tree.find_all(exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Like, exp.In, exp.Case):
        if isinstance(node.parent, exp.Escape) or node.this is None:
            continue
        if isinstance(node, exp.Case):
            pairs = [(node.this, branch.this) for branch in node.args["ifs"]]
        elif isinstance(node, exp.In):
            pairs = [(node.this, item) for item in node.expressions]
        else:
            pairs = [(node.this, node.expression), (node.expression, node.this)]
        for reference, operand in pairs:
            while isinstance(reference, exp.Paren | exp.Coalesce | exp.Trim):
                reference = reference.this
            yield reference, operand, isinstance(node, exp.Like)


def _iter_text_comparisons(query: Query) -> Iterator[tuple[BoundColumn, str, bool]]:
    """Yield the column, the text, and whether the text is a LIKE pattern."""
    for reference, operand, is_pattern in _iter_comparisons(query.tree):
        text = query.parameters.get(operand.name) if isinstance(operand, exp.Placeholder) else None
        if operand.is_string:
            text = operand.name
        if not isinstance(text, str) or text.lower() == text.upper() or "\0" in text:
            continue
        bound = query.resolve_column(reference)
        if bound and bound.column.data_type == "TEXT" and not bound.column.is_enum:
            yield bound, text, is_pattern


def _create_probe(bound: BoundColumn, text: str, spellings: list[str], is_pattern: bool, backend: SqlBackend) -> Probe:
    comparison_type = exp.Like if is_pattern else exp.EQ

    def build_select(is_result_empty: bool) -> exp.Select:
        column = exp.column(bound.column.name, quoted=True)
        rows = exp.select(column).from_(exp.table_(bound.table.name, quoted=True))
        if bound.table.storage_name and not is_result_empty:
            rows = rows.limit(_SCANNED_ROWS)
        matches_any_case = comparison_type(
            this=exp.Lower(this=column.copy()), expression=exp.Lower(this=exp.Literal.string(text))
        )
        matches_as_written = exp.or_(
            *(comparison_type(this=column.copy(), expression=exp.Literal.string(spelling)) for spelling in spellings)
        )
        condition = exp.and_(matches_any_case, exp.not_(matches_as_written))
        return exp.select(column).from_(rows.subquery("scanned")).where(condition).limit(1)

    def format_error(row: list[Any]) -> str:
        name = bound.column.sql_name
        # A pattern can match a value that says more than the query does.
        is_hidden = is_pattern and backend.is_server and not bound.column.visible_values
        stored = "values in another case" if is_hidden else quote_literal(str(row[0])[:120])
        advice = f"lower({name}) with {quote_literal(text.lower())}"
        if is_pattern and backend.dialect in ("duckdb", "postgres"):
            advice = "with ILIKE instead of LIKE"
        return (
            f"Text must match exactly: {bound.table.sql_name}.{name} has {stored}, "
            f"which {quote_literal(text)} misses. Compare {advice}."
        )

    return Probe(build_select, format_error)

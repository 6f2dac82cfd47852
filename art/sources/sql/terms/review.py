"""What the runtime needs to know about terms and queries before a query runs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Literal

from sqlglot import exp

from art.core.code_fences import strip_code_fence
from art.core.errors import ToolError
from art.core.term_spelling import list_words
from art.core.terms import QueryConstant, QueryReview, Term, TermUsage
from art.sources.sql.catalog import Catalog
from art.sources.sql.execution import MAX_QUERY_LENGTH, REFERENCE_PATTERN
from art.sources.sql.query import Query, parse_query
from art.sources.sql.rules.apply_terms import apply_terms
from art.sources.sql.rules.rename_headings import rename_headings
from art.sources.sql.terms.compiler import CompiledTerm, copy_for_alias
from art.sources.sql.terms.lineage import Lineage

_COMPARISON_TYPES = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between, exp.Like, exp.ILike)
_WRAPPER_TYPES = (exp.Cast, exp.Paren, exp.Lower, exp.Upper, exp.Date, exp.Neg)
_DATE_PREFIX = re.compile(r"\d{4}-\d\d(?!\d)")
_MAX_CATEGORY_COUNT = 12
_MAX_RATE = 2
_MAX_RATE_DIGITS = 3
_PLAIN_FRACTIONS = (Decimal("0.5"), Decimal("0.25"))


def describe_terms(catalog: Catalog) -> list[Term]:
    """Return all terms, each with its `prompt_sql` or its `error`."""
    compiled_terms, errors = catalog.compiled_terms
    return [
        replace(term, prompt_sql=_format_prompt_sql(compiled_terms[name]))
        if name in compiled_terms
        else replace(term, error=str(errors.get(name, "")))
        for name, term in catalog.definitions.terms.items()
    ]


def _format_prompt_sql(term: CompiledTerm) -> str:
    def format_sql(node: exp.Expr) -> str:
        needs_qualifier = node.find(exp.Select) or term.select.args.get("joins") or not term.expression
        alias = exp.parse_identifier(term.table.sql_name, dialect=term.dialect) if needs_qualifier else None
        return copy_for_alias(node, alias).sql(term.dialect)

    condition = "" if term.condition is None or term.has_hidden_filter else format_sql(term.condition)
    if term.expression is None:
        return condition or f"{term.table.sql_name}.{term.column_name}"
    source = "" if term.select.args.get("joins") else f" FROM {term.table.sql_name}"
    return f"{format_sql(term.expression)}{source}{f' WHERE {condition}' if condition else ''}"


def review_query(text: str, usage: TermUsage, catalog: Catalog) -> QueryReview:
    """Return an empty review if `text` is invalid, since running it gives the better error."""
    try:
        if len(text) > MAX_QUERY_LENGTH:
            return QueryReview()
        query = parse_query(REFERENCE_PATTERN.sub(_replace_reference, strip_code_fence(text).strip()), catalog)
        if not isinstance(query.tree, exp.Query):
            return QueryReview()
        rename_headings(query)
        constants = tuple(dict.fromkeys(_iter_constants(query)))
        query.term_usage = usage
        apply_terms(query)
    except ToolError, RecursionError:
        return QueryReview()
    terms = catalog.compiled_terms[0]
    return QueryReview(
        ignored_terms=tuple(query.ignored_terms),
        applied_filters=tuple(str(terms[name].condition or "") for name in query.applied_terms),
        unrelated_filters=tuple(str(terms[name].condition) for name in query.unrelated_terms),
        constants=constants,
    )


def _replace_reference(match: re.Match[str]) -> str:
    return "earlier_result" if match[1] else match[0]


def _iter_constants(query: Query) -> Iterator[QueryConstant]:
    lineage = Lineage(query.catalog.lookup)
    for literal in query.tree.find_all(exp.Literal, bfs=False):
        operand: exp.Expr = literal
        while isinstance(operand.parent, _WRAPPER_TYPES):
            operand = operand.parent
        parent = operand.parent
        stored_columns = lineage.list_stored_columns(parent) if isinstance(parent, exp.Condition) else []
        if parent is None or not stored_columns:
            continue
        table = stored_columns[0].table
        column = stored_columns[0].column
        description = f"{table.description} {column.description}"
        if not isinstance(parent, _COMPARISON_TYPES) or parent.find(exp.AggFunc):
            continue
        is_date = column.data_type.startswith(("DATE", "TIME")) or _DATE_PREFIX.match(literal.name)
        is_category = (
            isinstance(parent, exp.EQ | exp.NEQ | exp.In)
            and not column.is_unique_in_sample
            and len(column.sample_values) <= _MAX_CATEGORY_COUNT
        )
        if is_date:
            yield QueryConstant(literal.name, "date", column.name, description=description)
        else:
            kind: Literal["text", "number"] = "text" if literal.is_string else "number"
            yield QueryConstant(literal.name, kind, column.name, is_category, description)
    for literal in query.tree.find_all(exp.Literal):
        product = literal.find_ancestor(exp.Mul, exp.Div, exp.Func, exp.Predicate, exp.Select)
        if isinstance(product, exp.Mul | exp.Div) and product.find(exp.Column) and _is_rate(literal):
            yield QueryConstant(literal.name, "rate")
    for alias in query.tree.find_all(exp.Alias):
        if not isinstance(alias.this, exp.Column):
            yield from (QueryConstant(word.upper(), "alias") for word in list_words(alias.alias))


def _is_rate(literal: exp.Literal) -> bool:
    """Return whether `literal` is like 0.19 or 1.08. Unit conversions have more digits, or are powers of ten."""
    if literal.is_string:
        return False
    number = Decimal(literal.to_py()).normalize()
    digits = number.as_tuple().digits
    is_scale = digits == (1,) and number != Decimal("0.1")
    return 0 < number < _MAX_RATE and len(digits) <= _MAX_RATE_DIGITS and not (is_scale or number in _PLAIN_FRACTIONS)

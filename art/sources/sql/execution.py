"""The path of one query: parse it, apply the rules, run it, and check its result."""

import asyncio
import re
from dataclasses import replace

from sqlglot import exp

from art.core.code_fences import strip_code_fence
from art.core.errors import ToolError
from art.core.table import ResultTable
from art.core.term_spelling import match_spellings
from art.core.tool import Output
from art.sources.sql.backend import BindError, ResultSet, Statement
from art.sources.sql.catalog import Catalog
from art.sources.sql.error_hints import explain_bind_error, suggest_stored_values
from art.sources.sql.metadata import Table
from art.sources.sql.parsing import render_sql
from art.sources.sql.query import Query, bind_references, get_described_table, parse_query
from art.sources.sql.results import build_output
from art.sources.sql.row_filters import FLAG_PREFIX
from art.sources.sql.rules import ACCESS_RULES, SEMANTIC_RULES
from art.sources.sql.rules.apply_terms import apply_terms
from art.sources.sql.schema_prompt import Detail, format_column_note, format_table
from art.tools.context import ToolContext

MAX_QUERY_LENGTH = 20_000

_REFERENCE_PREFIX = "art_"
_LANGUAGE_TAG = re.compile(r"\Asql\s", re.IGNORECASE)
REFERENCE_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--.*|(#\d+)""")


async def run_query(text: str, context: ToolContext, catalog: Catalog) -> Output:
    try:
        query, unchanged_text = await asyncio.to_thread(_prepare_query, text, context, catalog)
        if (reference := get_described_table(query.tree)) and (table := query.find_table(reference)):
            return await asyncio.to_thread(_describe_table, table, catalog)
        try:
            result = await _execute_query(query, unchanged_text)
        except BindError as error:
            raise ToolError(await asyncio.to_thread(explain_bind_error, str(error), query)) from None
        output = await _check_result(query, _drop_flag_columns(result) if query.rewritten_sql else result)
    except RecursionError:
        raise ToolError("The query is nested too deeply.") from None
    return replace(
        output,
        warnings=(*query.warnings, *(warning for table in query.list_tables() for warning in table.warnings)),
        definitions=tuple(query.applied_terms),
        executed_query=query.rewritten_sql,
    )


def _prepare_query(text: str, context: ToolContext, catalog: Catalog) -> tuple[Query, str | None]:
    """Return the query after the semantic rules, and its text if they left it unchanged."""
    if len(text) > MAX_QUERY_LENGTH:
        raise ToolError(f"The query is longer than {MAX_QUERY_LENGTH:,} characters.")
    if "\0" in text:
        raise ToolError("The query contains a NUL character.")
    text, references = context.bind(_LANGUAGE_TAG.sub("", strip_code_fence(text).strip()), _REFERENCE_PREFIX)
    # This precedes parsing, since `#1` is a column's position in DuckDB and starts a comment in MySQL.
    if unbound := next(filter(None, REFERENCE_PATTERN.findall(text)), None):
        raise ToolError(f"{unbound} is not an earlier step. Write a number without #, and text in 'single quotes'.")
    query = parse_query(text, catalog)
    if context.input:
        query.term_usage = context.term_usage or match_spellings([context.input], catalog.definitions.terms.values())
    query.user_context = context.context
    original_tree = query.tree.copy()
    bind_references(query, {_REFERENCE_PREFIX + name: value for name, value in references.items()})
    for rule in SEMANTIC_RULES:
        rule(query)
    written_tree = query.tree.copy()
    apply_terms(query)
    if query.tree != written_tree:
        query.rewritten_sql = render_sql(query.tree, query.backend.dialect)
    return query, text if query.tree == original_tree else None


async def _execute_query(query: Query, unchanged_text: str | None = None) -> ResultSet:
    return await query.backend.execute(await asyncio.to_thread(_build_statement, query, unchanged_text))


def _build_statement(query: Query, unchanged_text: str | None) -> Statement:
    """Apply the access rules to a copy of `query`, which keeps its tree for hints."""
    final = replace(query, tree=query.tree.copy(), parameters=dict(query.parameters), accessed_tables={})
    for rule in ACCESS_RULES:
        rule(final)
    # Generated SQL can differ from the original in details such as SQLite's casts, so it is used only where needed.
    if unchanged_text is not None and not query.is_guarded and final.tree == query.tree:
        sql = unchanged_text
    else:
        sql = render_sql(final.tree, query.backend.dialect, query.backend.parameter_prefix)
    tables = list(final.accessed_tables.values())
    if not tables and not query.is_guarded:  # The query may be asking which tables there are.
        tables = [table for table in query.catalog.tables if query.catalog.get_backend(table) is query.backend]
    parameters = {node.name: final.parameters[node.name] for node in final.tree.find_all(exp.Placeholder)}
    return Statement(sql, parameters, tables, query.words | {name.lower() for name in query.headings})


def _drop_flag_columns(result: ResultSet) -> ResultSet:
    """Remove the helper columns of terms, which `SELECT *` includes."""
    indexes = [index for index, name in enumerate(result.column_names) if not name.startswith(FLAG_PREFIX)]
    rows = [[row[index] for index in indexes] for row in result.rows]
    return ResultSet([result.column_names[index] for index in indexes], rows)


async def _check_result(query: Query, result: ResultSet) -> Output:
    column_names = [query.headings.get(name, name) for name in result.column_names]
    if result.rows in ([], [[None]]):
        hint = await asyncio.to_thread(suggest_stored_values, query) or await _run_probes(query, is_result_empty=True)
        if not hint and any(table.has_dropped_totals for table in query.list_tables()):
            hint = "Rows of totals are left out: add up the others."
        table = ResultTable(column_names, result.rows)
        if result.rows:
            return Output(None, f"NULL. {hint}" if hint else "NULL", table=table)
        return Output([], f"No rows. {hint}".strip(), table=table)

    # A count of 0 would pass for an answer.
    is_zero_count = result.rows == [[0]] and "count" in query.words
    if is_zero_count and not query.words & {"lower", "upper", "ilike"}:
        hint = await asyncio.to_thread(suggest_stored_values, query, equivalent_only=True)
        if hint:
            raise ToolError(f"Text must match exactly. {hint}")
    if error := await _run_probes(query, is_result_empty=is_zero_count):
        raise ToolError(error)
    return replace(build_output(column_names, result.rows), computed=not _is_literal_echo(query.tree))


async def _run_probes(query: Query, *, is_result_empty: bool) -> str:
    """Return the error of the first probe that finds a row, or an empty string."""
    for probe in query.probes:
        try:
            result = await _execute_query(replace(query, tree=probe.build_select(is_result_empty)))
        except BindError:
            continue  # A correlated subquery cannot run alone. That is no evidence against the result.
        except ToolError:
            if probe.failure_message:
                return probe.failure_message
            continue
        if result.rows:
            return probe.format_error(result.rows[0])
    return ""


def _is_literal_echo(tree: exp.Expr) -> bool:
    if not isinstance(tree, exp.Select) or tree.args.get("from_") or len(tree.selects) != 1:
        return False
    projection = tree.selects[0].unalias()
    return isinstance(projection.this if isinstance(projection, exp.Neg) else projection, exp.Literal)


def _describe_table(table: Table, catalog: Catalog) -> Output:
    """Answer DESCRIBE from the catalog, since not every dialect has it and it must omit hidden columns."""
    [table] = catalog.load_samples([table])
    rows = [
        [column.sql_name, column.data_type, format_column_note(table, column, Detail.CATEGORIES)]
        for column in table.columns
    ]
    output = build_output(["column_name", "column_type", "comment"], rows)
    return replace(output, text=format_table(table, catalog.join_graph, Detail.CATEGORIES), shortened=False)

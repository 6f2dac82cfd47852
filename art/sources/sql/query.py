"""A model-written query, parsed and assigned to the backend that holds its tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from art.core.errors import ToolError
from art.core.terms import TermUsage
from art.sources.sql.backend import READ_ONLY_MESSAGE, SqlBackend
from art.sources.sql.catalog import Catalog
from art.sources.sql.metadata import Table
from art.sources.sql.name_resolution import BoundColumn, find_table, iter_table_references, resolve_column
from art.sources.sql.parsing import expand_list_parameters, list_words, parse_sql

_DUCKDB_READ_STATEMENTS = (exp.Describe, exp.Summarize, exp.Show, exp.Pivot)


@dataclass(frozen=True)
class Probe:
    """A follow-up query that looks for evidence that the result is misleading."""

    build_select: Callable[[bool], exp.Select]
    """Takes whether the result was empty, in which case a more expensive search is justified."""
    format_error: Callable[[list[Any]], str]
    """Takes the first row that the probe returned."""
    failure_message: str = ""
    """The error if the probe fails or times out. If it is empty, the result is then accepted."""


@dataclass
class Query:
    """Rules read it and change it in place."""

    tree: exp.Expr
    parameters: dict[str, Any]
    """The value of each placeholder in `tree`."""
    backend: SqlBackend
    catalog: Catalog
    words: frozenset[str]
    """The keywords and identifiers that the model wrote, in lower case."""
    term_usage: TermUsage | None = None
    """The terms that the question uses. Without a question it is None, and the query runs as written."""
    user_context: Any = None
    headings: dict[str, str] = field(default_factory=dict)
    """The file's heading for each result column that the query named by its heading."""
    probes: list[Probe] = field(default_factory=list)
    accessed_tables: dict[str, Table] = field(default_factory=dict)
    """The tables that the final statement reads, including those in row filters."""
    applied_terms: list[str] = field(default_factory=list)
    ignored_terms: list[str] = field(default_factory=list)
    """The terms that the question uses and the query neither computes nor filters by."""
    unrelated_terms: list[str] = field(default_factory=list)
    """The terms that the question does not use, but whose filter the query contains."""
    rewritten_sql: str | None = None
    """The query after a term changed it, and before the access rules."""
    warnings: list[str] = field(default_factory=list)

    @property
    def is_guarded(self) -> bool:
        """Whether only the syntax tree confines the query. Otherwise the engine cannot reach other data."""
        return self.backend.is_server or self.catalog.has_restrictions

    def list_tables(self) -> list[Table]:
        return _list_tables(self.tree, self.catalog)

    def find_table(self, node: exp.Expr) -> Table | None:
        return find_table(node, self.catalog.lookup)

    def resolve_column(self, node: exp.Expr) -> BoundColumn | None:
        return resolve_column(node, self.catalog.lookup)


def parse_query(text: str, catalog: Catalog) -> Query:
    """Parse `text`, which must be one read-only statement."""
    tree, backend = _parse_for_backend(text, catalog)
    is_duckdb_statement = backend.dialect == "duckdb" and isinstance(tree, _DUCKDB_READ_STATEMENTS)
    if not (isinstance(tree, exp.Query | exp.Values) or is_duckdb_statement or get_described_table(tree)):
        raise ToolError(READ_ONLY_MESSAGE)
    if tree.find(exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock):
        raise ToolError(READ_ONLY_MESSAGE)
    if tree.find(exp.Placeholder):
        raise ToolError("Write each value in the query, or refer to an earlier result as #1.")
    return Query(tree, {}, backend, catalog, list_words(text, backend.dialect))


def bind_references(query: Query, references: Mapping[str, Any]) -> None:
    """Turn each identifier that is a key of `references` into a placeholder for its value."""
    for node in list(query.tree.find_all(exp.Column)):
        if not node.table and node.name in references:
            node.replace(exp.Placeholder(this=node.name))
    query.parameters = expand_list_parameters(query.tree, references)


def get_described_table(tree: exp.Expr) -> exp.Table | None:
    """Return the table of a `DESCRIBE table` statement."""
    is_description = isinstance(tree, exp.Describe) and not tree.args.get("style")
    return tree.this if is_description and isinstance(tree.this, exp.Table) else None


def _list_tables(tree: exp.Expr, catalog: Catalog) -> list[Table]:
    tables = (find_table(node, catalog.lookup) for node in iter_table_references(tree))
    return list({table.name: table for table in tables if table}.values())


def _parse_for_backend(text: str, catalog: Catalog) -> tuple[exp.Expr, SqlBackend]:
    """The tables decide the dialect, so with several backends the query may have to be parsed again."""
    errors = []
    for candidate in {backend.dialect: backend for backend in reversed(catalog.backends)}.values():
        try:
            tree = parse_sql(text, candidate.dialect)
        except ToolError as error:
            errors.append(error)
            continue
        backend = _select_backend(_list_tables(tree, catalog), catalog)
        return (tree if backend.dialect == candidate.dialect else parse_sql(text, backend.dialect)), backend
    raise errors[0]


def _select_backend(tables: list[Table], catalog: Catalog) -> SqlBackend:
    for table in tables:
        if table.load_error:
            raise ToolError(table.load_error)
    table_by_backend = {catalog.get_backend(table): table for table in tables}
    if len(table_by_backend) <= 1:
        return next(iter(table_by_backend), catalog.backends[0])
    # A row filter is written for its own engine, so a filtered table is never copied to another.
    if all(
        not table.storage_name or (catalog.get_backend(table).dialect == "sqlite" and not table.row_filter)
        for table in tables
    ):
        return catalog.file_backend
    first_table, second_table, *_ = table_by_backend.values()
    raise ToolError(
        f"{first_table.sql_name} and {second_table.sql_name} are in different databases. "
        "Query one of them first, and use its result in the next query with IN (#1)."
    )

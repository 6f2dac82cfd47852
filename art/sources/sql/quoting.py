"""Writes the names of a database's tables and columns in its dialect."""

from dataclasses import replace
from functools import cache

from art.sources.sql.ingestion.identifiers import normalize_identifier
from art.sources.sql.metadata import Table, quote_identifier


def quote_name(name: str, dialect: str) -> str:
    return f"`{name.replace('`', '``')}`" if dialect == "mysql" else quote_identifier(name)


def format_storage_name(table: Table, dialect: str) -> str:
    """Return the quoted, schema-qualified name of a database's table."""
    return ".".join(quote_name(part, dialect) for part in (table.schema, table.storage_name) if part)


def quote_names(table: Table, dialect: str) -> Table:
    """Set `quoted_name` on `table` and its columns. A table whose own name is ambiguous keeps its assigned name."""
    columns = tuple(replace(column, quoted_name=_quote_if_needed(column.name, dialect)) for column in table.columns)
    native_name = table.candidate_names[0]
    if native_name not in table.names:
        return replace(table, columns=columns)
    parts = (table.storage_name,) if native_name == table.storage_name else (table.schema, table.storage_name)
    return replace(table, columns=columns, quoted_name=".".join(_quote_if_needed(part, dialect) for part in parts))


def _quote_if_needed(name: str, dialect: str) -> str:
    is_case_folded = dialect == "postgres" and name != name.lower()
    is_plain = normalize_identifier(name) == name and name.lower() not in _get_reserved_words(dialect)
    return name if is_plain and not is_case_folded else quote_name(name, dialect)


@cache
def _get_reserved_words(dialect: str) -> frozenset[str]:
    """Return the words that `dialect` reserves in addition to those that `normalize_identifier` knows."""
    if dialect == "mysql":
        from sqlglot import Dialect

        return frozenset(Dialect.get_or_raise(dialect).generator_class.RESERVED_KEYWORDS)
    return frozenset({"postgres": ("user", "grant"), "sqlite": ("index", "transaction", "values")}.get(dialect, ()))

"""Reads a server's tables, views, keys and comments from its system catalog."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Enum, Inspector, inspect
from sqlalchemy.engine.reflection import ObjectKind
from sqlalchemy.exc import CompileError, SAWarning

from art.sources.sql.backends.column_types import simplify_type
from art.sources.sql.metadata import Column, DeclaredForeignKey, Table

_POSTGRESQL_RELATIONS = """
    SELECT nspname, relname, CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) WHEN relkind = 'f' THEN '' END
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
    AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')"""
_POSTGRESQL_INHERITANCE = """
    SELECT child.relname, parent.relname FROM pg_inherits
    JOIN pg_class AS child ON child.oid = inhrelid JOIN pg_class AS parent ON parent.oid = inhparent"""
_MYSQL_VIEWS = "SELECT table_schema, table_name, view_definition FROM information_schema.views"


def reflect_tables(connection: Connection, schemas: Sequence[str] | None) -> list[Table]:
    """Reflect `schemas`. The default is every readable schema in PostgreSQL, and the URL's database elsewhere."""
    inspector = inspect(connection)
    default_schema = inspector.default_schema_name or ""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SAWarning)  # About column types that SQLAlchemy does not know.
        if connection.dialect.name == "postgresql":
            return _reflect_postgresql(connection, inspector, schemas)
        if schemas is None:
            schemas = [default_schema]
        tables = [table for schema in schemas for table in _reflect_schema(inspector, schema)]
        view_definitions = {
            (schema, name): "" for schema in schemas for name in inspector.get_view_names(schema or None)
        }
    if connection.dialect.name in ("mysql", "mariadb"):
        view_definitions |= {(row[0], row[1]): row[2] for row in connection.exec_driver_sql(_MYSQL_VIEWS)}
    return [replace(table, view_sql=view_definitions.get((table.schema, table.storage_name))) for table in tables]


def _reflect_postgresql(connection: Connection, inspector: Inspector, schemas: Sequence[str] | None) -> list[Table]:
    """Leave out partitions, the tables of extensions, and tables that the user may not read."""
    view_definitions = {(row[0], row[1]): row[2] for row in connection.exec_driver_sql(_POSTGRESQL_RELATIONS)}
    relatives = defaultdict(list)
    for child, parent in connection.exec_driver_sql(_POSTGRESQL_INHERITANCE):
        relatives[child].append(parent)
        relatives[parent].append(child)
    if schemas is None:
        readable_schemas = {schema for schema, _ in view_definitions}
        schemas = sorted(readable_schemas, key=lambda schema: (schema != inspector.default_schema_name, schema))
    return [
        replace(
            table,
            view_sql=view_definitions[schema, table.storage_name],
            inheritance_relatives=tuple(relatives[table.storage_name]),
        )
        for schema in schemas
        for table in _reflect_schema(inspector, schema)
        if (schema, table.storage_name) in view_definitions
    ]


def _reflect_schema(inspector: Inspector, schema: str) -> Iterator[Table]:
    default_schema = inspector.default_schema_name or ""
    options: dict[str, Any] = {"schema": schema or None, "kind": ObjectKind.ANY}
    primary_keys = inspector.get_multi_pk_constraint(**options)
    foreign_keys = inspector.get_multi_foreign_keys(**options)
    unique_constraints: dict[Any, Any] = {}
    comments: dict[Any, Any] = {}
    with suppress(NotImplementedError):
        unique_constraints = inspector.get_multi_unique_constraints(**options)
    with suppress(NotImplementedError):
        comments = inspector.get_multi_table_comment(**options)
    database_name = inspector.engine.url.database or inspector.dialect.name
    for key, columns in sorted(inspector.get_multi_columns(**options).items(), key=lambda item: item[0][1]):
        name = key[1]
        qualified_names = () if schema == default_schema else (f"{schema}.{name}",)
        yield Table(
            names=(*qualified_names, name, f"{database_name}_{name}", f"{inspector.dialect.name}_{name}"),
            source_path=Path(),
            columns=tuple(_convert_column(inspector, column) for column in columns),
            schema=schema,
            storage_name=name,
            description=comments.get(key, {}).get("text") or "",
            primary_key=tuple(primary_keys[key]["constrained_columns"]) if key in primary_keys else (),
            unique_keys=tuple(tuple(constraint["column_names"]) for constraint in unique_constraints.get(key, ())),
            foreign_keys=tuple(
                DeclaredForeignKey(
                    columns=tuple(foreign_key["constrained_columns"]),
                    referenced_schema=foreign_key["referred_schema"] or default_schema,
                    referenced_table=foreign_key["referred_table"],
                    referenced_columns=tuple(foreign_key["referred_columns"]),
                )
                for foreign_key in foreign_keys.get(key, ())
            ),
        )


def _convert_column(inspector: Inspector, reflected: Any) -> Column:
    column_type = reflected["type"]
    try:
        declared_type = str(column_type.compile(inspector.dialect))
    except CompileError:
        declared_type = "UNKNOWN"
    is_enum = isinstance(column_type, Enum)
    return Column(
        name=reflected["name"],
        heading=reflected["name"],
        storage_name=reflected["name"],
        storage_type=declared_type,
        data_type="TEXT" if is_enum else simplify_type(declared_type),
        sample_values=tuple(column_type.enums) if is_enum else (),
        description=reflected.get("comment") or "",
        is_enum=is_enum,
    )

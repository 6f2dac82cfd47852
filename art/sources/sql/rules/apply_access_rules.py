"""Binds each table reference to stored data, without its filtered rows and hidden columns."""

import secrets
from collections.abc import Mapping

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.backend import BindError
from art.sources.sql.metadata import Table
from art.sources.sql.name_resolution import create_table_reference, find_cte, iter_table_references
from art.sources.sql.parsing import expand_list_parameters
from art.sources.sql.query import Query
from art.sources.sql.row_filters import FLAGS_KEY, build_restricted_select, get_context_value

_CONTEXT_PARAMETER_PREFIX = "context_"


def apply_access_rules(query: Query) -> None:
    """Rewrite `FROM orders o` to `FROM (SELECT id, total FROM public.orders WHERE rep = :user) AS o`.

    In a guarded query, a table outside the catalog is an error, so system catalogs cannot be read.
    """
    references = [(node, query.find_table(node)) for node in iter_table_references(query.tree)]
    if query.is_guarded:
        _rename_ctes(query.tree)
    for reference, table in references:
        if table:
            _bind_reference(query, reference, table)
        elif query.is_guarded and not (query.backend.dialect == "mysql" and reference.sql().lower() == "dual"):
            raise BindError(f"There is no table {reference.name}.")


def _rename_ctes(tree: exp.Expr) -> None:
    """Give each CTE a random name, so that the engine cannot confuse one with a stored table.

    Otherwise a CTE could shadow a table that a row filter reads, or an engine with other scoping rules could resolve a
    reference to a CTE as one to the unfiltered table.
    """
    new_names = {id(cte): f"cte_{secrets.token_hex(4)}" for cte in tree.find_all(exp.CTE)}
    uses = [(reference, cte) for reference in tree.find_all(exp.Table) if (cte := find_cte(reference))]
    for reference, cte in uses:
        reference.set("alias", _get_alias(reference))
        reference.set("this", exp.to_identifier(new_names[id(cte)]))
    for cte in tree.find_all(exp.CTE):
        cte.args["alias"].set("this", exp.to_identifier(new_names[id(cte)]))


def _get_alias(reference: exp.Table) -> exp.Expr:
    return reference.args.get("alias") or exp.TableAlias(this=reference.this.copy())


def _bind_reference(query: Query, reference: exp.Table, table: Table) -> None:
    if query.catalog.get_backend(table) is not query.backend:
        query.accessed_tables[table.name] = query.catalog.export_table(table)  # The copy has no hidden columns.
        replacement: exp.Expr = exp.table_(table.name, quoted=True)
    elif table.is_restricted or FLAGS_KEY in reference.meta:
        replacement = exp.Subquery(this=_build_bound_select(query, table, reference.meta.get(FLAGS_KEY)))
    else:
        query.accessed_tables[table.name] = table
        is_native_name = reference.name.lower() == (table.storage_name or table.name).lower()
        if not query.is_guarded and is_native_name and (reference.db or table.schema in ("", "main")):
            return
        replacement = create_table_reference(table, _get_alias(reference))
        replacement.set("only", reference.args.get("only"))

    replacement.set("alias", _get_alias(reference))
    for clause in ("joins", "pivots", "sample"):
        replacement.set(clause, reference.args.get(clause))
    if isinstance(reference.parent, exp.Summarize | exp.Describe):
        replacement = exp.select("*").from_(replacement, copy=False)
    if reference.db and reference.parent_select:  # After aliasing, `schema.table.column` would no longer resolve.
        for column in reference.parent_select.find_all(exp.Column):
            if column.db.lower() == reference.db.lower():
                column.set("db", None)
    reference.replace(replacement)


def _build_bound_select(query: Query, table: Table, flags: Mapping[str, exp.Expr] | None) -> exp.Select:
    select, tables = build_restricted_select(table, query.backend.dialect, query.catalog.lookup, flags)
    query.accessed_tables |= {accessed_table.name: accessed_table for accessed_table in tables}
    values = {}
    for placeholder in select.find_all(exp.Placeholder):
        value = get_context_value(query.user_context, placeholder.name)
        if value is None:
            raise ToolError(f"{table.sql_name} is available only with `{placeholder.name}` in the run's context.")
        placeholder.set("this", _CONTEXT_PARAMETER_PREFIX + placeholder.name)
        values[placeholder.name] = value
    query.parameters |= expand_list_parameters(select, values)
    return select

"""Determines which table or column each name in a syntax tree refers to."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from art.sources.sql.metadata import Column, Table, TableLookup


@dataclass(frozen=True, eq=False)
class BoundColumn:
    source: exp.Expr
    """The item of a FROM clause that supplies the column."""
    table: Table
    column: Column


def find_cte(reference: exp.Table) -> exp.CTE | None:
    """Return the common table expression that `reference` names, if one is in scope."""
    if reference.db or not isinstance(reference.this, exp.Identifier):
        return None
    child: exp.Expr = reference
    while parent := child.parent:
        visible_ctes = []
        if isinstance(parent, exp.With):  # The reference is inside the CTE `child`.
            visible_ctes = parent.expressions if parent.recursive else parent.expressions[: child.index]
        elif (with_clause := parent.args.get("with_")) and with_clause is not child:
            visible_ctes = with_clause.expressions
        for cte in visible_ctes:
            if isinstance(cte, exp.CTE) and cte.alias.lower() == reference.name.lower():
                return cte
        child = parent
    return None


def iter_table_references(tree: exp.Expr) -> Iterator[exp.Table]:
    """Yield the references to stored tables: those that are neither CTEs nor table functions."""
    for node in list(tree.find_all(exp.Table, bfs=False)):
        if not isinstance(node.this, exp.Func) and not find_cte(node):
            yield node


def find_table(node: exp.Expr, lookup: TableLookup) -> Table | None:
    """Return the stored table that an item of a FROM clause refers to."""
    if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier) or find_cte(node):
        return None
    return lookup.find_table(node.name, node.db)


def list_sources(select: exp.Select) -> list[exp.Expr]:
    """Return the tables, subqueries and table functions in the FROM clause of `select`, in order."""

    def iter_sources(node: exp.Expr) -> Iterator[exp.Expr]:
        is_parenthesized_join = isinstance(node, exp.Subquery) and not node.alias and isinstance(node.this, exp.Table)
        yield from iter_sources(node.this) if is_parenthesized_join else [node]
        for join in node.args.get("joins") or ():
            yield from iter_sources(join.this)

    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    return [source for clause in clauses if clause for source in iter_sources(clause.this)]


def iter_scopes(node: exp.Expr) -> Iterator[list[exp.Expr]]:
    """Yield the sources of each SELECT that encloses `node`, innermost first."""
    select = node.parent_select
    while select:
        yield list_sources(select)
        select = select.parent_select


def find_source(reference: exp.Column) -> exp.Expr | None:
    """Return the source that the qualifier of `reference` names."""
    sources = (source for scope in iter_scopes(reference) for source in scope)
    return next((source for source in sources if source.alias_or_name.lower() == reference.table.lower()), None)


def resolve_column(reference: exp.Expr, lookup: TableLookup) -> BoundColumn | None:
    """Return the stored column that `reference` is, even if a CTE or subquery passes it through."""
    return _resolve_column(reference, lookup, frozenset())


def _resolve_column(reference: exp.Expr, lookup: TableLookup, visited_ids: frozenset[int]) -> BoundColumn | None:
    if not isinstance(reference, exp.Column) or id(reference) in visited_ids:
        return None
    scopes = list(iter_scopes(reference))
    if reference.table:
        scopes = [[source]] if (source := find_source(reference)) else []
    for scope in scopes:
        for source in scope:
            if source.alias_column_names:
                continue
            if (table := find_table(source, lookup)) and (column := table.find_column(reference.name)):
                return BoundColumn(source, table, column)
            if projection := _find_projection(source, reference.name):
                origin = _resolve_column(projection.unalias(), lookup, visited_ids | {id(reference)})
                return origin and BoundColumn(source, origin.table, origin.column)
            for table in _iter_star_tables(source, lookup):
                if column := table.find_column(reference.name):
                    return BoundColumn(source, table, column)
    return None


def find_source_select(source: exp.Expr) -> exp.Select | None:
    """Return the SELECT of a CTE or subquery, unless its columns are renamed by position."""
    definition = find_cte(source) if isinstance(source, exp.Table) else source
    if definition is None or definition.alias_column_names or source.alias_column_names:
        return None
    return definition.this if isinstance(definition.this, exp.Select) else None


def _find_projection(source: exp.Expr, name: str) -> exp.Expr | None:
    projections = select.selects if (select := find_source_select(source)) else []
    return next((item for item in projections if item.alias_or_name.lower() == name.lower()), None)


def _iter_star_tables(source: exp.Expr, lookup: TableLookup) -> Iterator[Table]:
    """Yield the stored tables whose columns a CTE or subquery passes through with a plain `*` or `t.*`."""
    if (select := find_source_select(source)) is None:
        return
    for projection in select.selects:
        star = projection.this if isinstance(projection, exp.Column) else projection
        if not isinstance(star, exp.Star) or any(star.args.values()):
            continue
        for inner_source in list_sources(select):
            is_selected = projection.text("table").lower() in ("", inner_source.alias_or_name.lower())
            if is_selected and not inner_source.alias_column_names and (table := find_table(inner_source, lookup)):
                yield table


def iter_unknown_columns(tree: exp.Expr, lookup: TableLookup) -> Iterator[exp.Column]:
    """Yield the column references that no source in scope can supply."""
    aliases = {node.alias.lower() for node in tree.find_all(exp.Alias)}
    aliases |= {name.lower() for node in tree.walk() for name in (node.alias, *node.alias_column_names)}
    tables = [table for node in iter_table_references(tree) if (table := find_table(node, lookup))]
    for reference in tree.find_all(exp.Column, bfs=False):
        if reference.is_star or resolve_column(reference, lookup):
            continue
        if reference.table:
            source = find_source(reference)
            if source is None or (find_table(source, lookup) and not source.alias_column_names):
                yield reference
        elif reference.name.lower() not in aliases:
            has_derived_source = any(not find_table(item, lookup) for scope in iter_scopes(reference) for item in scope)
            if not has_derived_source or not any(table.find_column(reference.name) for table in tables):
                yield reference


def create_table_reference(table: Table, alias: exp.Expr) -> exp.Table:
    """Return the fully qualified name under which the backend stores `table`, with the TableAlias `alias`."""
    return exp.Table(
        this=exp.to_identifier(table.storage_name or table.name, quoted=True),
        db=exp.to_identifier(table.schema, quoted=True) if table.schema else None,
        alias=alias,
    )

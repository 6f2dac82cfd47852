"""Extracts the metrics and conditions of a query, in a form that does not depend on its aliases."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations

from sqlglot import exp
from sqlglot.optimizer.simplify import simplify

from art.core.code_fences import strip_code_fence
from art.core.errors import ToolError
from art.core.terms import normalize_spelling
from art.core.transcript import Step
from art.notations.references import mask_references
from art.sources.sql.catalog import Catalog
from art.sources.sql.metadata import Column, Table
from art.sources.sql.name_resolution import find_table, list_sources, resolve_column
from art.sources.sql.query import parse_query
from art.sources.sql.terms.lineage import split_conjunction

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div)
_FORMATTING = (exp.Paren, exp.Round, exp.Cast, exp.Coalesce)


@dataclass(frozen=True, eq=False)
class Fragment:
    """A metric or a condition, in which each column is qualified by the name of its table."""

    tree: exp.Expr
    table: Table
    """The table of the first column."""
    columns: tuple[Column, ...]

    @cached_property
    def key(self) -> str:
        """Equal for fragments that differ only in details such as parentheses or the sides of `=`."""
        return f"{self.table.name}: {simplify(self.tree.copy()).sql()}"

    @property
    def table_count(self) -> int:
        return len({column.table for column in self.tree.find_all(exp.Column)})

    @property
    def is_row_count(self) -> bool:
        return isinstance(self.tree, exp.Count) and not isinstance(self.tree.this, exp.Distinct)


@dataclass
class QueryParts:
    metrics: list[Fragment] = field(default_factory=list)
    """Aggregates and computed columns, the outermost first."""
    conditions: list[Fragment] = field(default_factory=list)
    """The conjuncts that read a single table."""
    inner_conditions: list[Fragment] = field(default_factory=list)
    """The conjuncts of CASE expressions and FILTER clauses, which hold for one operand only."""
    aliases: set[str] = field(default_factory=set)
    """The names that the query gives its result columns, in lower case and with spaces."""
    join_keys: dict[tuple[str, str], tuple[Column, Column]] = field(default_factory=dict)
    """The columns by which each ordered pair of tables is joined."""


def extract_query_parts(steps: Sequence[Step], catalog: Catalog) -> QueryParts:
    """Merge the parts of the `sql` steps that did not fail. A query that cannot be parsed has none."""
    parts = QueryParts()
    for index, step in enumerate(steps):
        if step.tool == "sql" and not step.error:
            with suppress(ToolError, RecursionError):
                # A masked reference is an unknown column, so a fragment that depends on an earlier step is left out.
                tree = parse_query(mask_references(strip_code_fence(step.argument), index, "_"), catalog).tree
                parts.metrics += filter(None, (normalize_fragment(node, catalog) for node in _iter_metrics(tree)))
                parts.aliases |= {normalize_spelling(node.alias) for node in tree.find_all(exp.Alias)}
                _add_conditions(tree, catalog, parts)
                _add_shared_columns(tree, catalog, parts)
    parts.metrics = list({metric.key: metric for metric in parts.metrics}.values())
    parts.conditions = list({condition.key: condition for condition in parts.conditions}.values())
    return parts


def normalize_fragment(node: exp.Expr, catalog: Catalog) -> Fragment | None:
    """Return None if `node` has a subquery, or a column that is not a stored one."""
    if node.find(exp.Query, exp.Window) or not (select := node.parent_select):
        return None
    tree = exp.Paren(this=node.copy())
    tables = []
    columns = []
    for reference, copied_reference in zip(
        list(node.find_all(exp.Column, bfs=False)), list(tree.find_all(exp.Column, bfs=False)), strict=True
    ):
        if not (bound := resolve_column(reference, catalog.lookup)):
            return None
        copied_reference.replace(create_column_reference(bound.table, bound.column))
        tables.append(bound.table)
        columns.append(bound.column)
    sources = list_sources(select)
    table = tables[0] if tables else find_table(sources[0], catalog.lookup) if sources else None
    return Fragment(tree.this.pop(), table, tuple(columns)) if table else None


def create_column_reference(table: Table, column: Column) -> exp.Column:
    return exp.column(exp.to_identifier(column.name, quoted=bool(column.quoted_name) or None), table.name)


def get_enumerated_column(condition: exp.Expr) -> str | None:
    """Return `status` for `status = 'Paid'` and for `status IN ('Paid', 'Settled')`."""
    is_enumeration = isinstance(condition, exp.EQ | exp.In) and not condition.find(exp.Query)
    return condition.this.name.lower() if is_enumeration and isinstance(condition.this, exp.Column) else None


def build_related_filter(key: exp.Column, other_key: exp.Column, other_table: Table, condition: exp.Expr) -> exp.Expr:
    """Return `key IN (SELECT other_key FROM other_table WHERE condition)`."""
    select = exp.select(other_key).from_(exp.table_(other_table.name)).where(condition)
    return key.isin(query=_remove_qualifier(select, other_table))


def render_fragment(tree: exp.Expr, table: Table, catalog: Catalog) -> str:
    """Return the SQL of `tree` for a term on `table`, whose own columns need no qualifier."""
    return _remove_qualifier(tree, table).sql(catalog.get_backend(table).dialect, comments=False)


def _remove_qualifier(tree: exp.Expr, table: Table) -> exp.Expr:
    result = tree.copy()
    for column in result.find_all(exp.Column):
        if column.table == table.name:
            column.set("table", None)
    return result


def strip_formatting(node: exp.Expr) -> exp.Expr:
    """Return `SUM(x)` for `ROUND(COALESCE(SUM(x), 0), 2)`."""
    while isinstance(node, _FORMATTING):
        node = node.this
    return node


def _iter_metrics(tree: exp.Expr) -> Iterator[exp.Expr]:
    for aggregate in tree.find_all(exp.AggFunc):
        node: exp.Expr = aggregate
        while node.parent and isinstance(node.parent, (*_ARITHMETIC, *_FORMATTING, exp.Nullif)):
            node = node.parent
        yield strip_formatting(node)
    for select in tree.find_all(exp.Select):
        for projection in map(strip_formatting, (item.unalias() for item in select.selects)):
            if isinstance(projection, _ARITHMETIC) and projection.find(exp.Column) and not projection.find(exp.AggFunc):
                yield projection


def _iter_conjuncts(tree: exp.Expr) -> Iterable[exp.Expr]:
    for clause in tree.find_all(exp.Where, exp.Join, bfs=False):
        condition = clause.this if isinstance(clause, exp.Where) else clause.args.get("on")
        # A condition that selects the rows to exclude, or that holds for one operand only, is no filter on the result.
        is_operand_filter = isinstance(clause.parent, exp.Filter) and clause.find_ancestor(*_ARITHMETIC)
        if condition and not is_operand_filter and not clause.find_ancestor(exp.Not, exp.Except):
            yield from split_conjunction(condition)


def _add_conditions(tree: exp.Expr, catalog: Catalog, parts: QueryParts) -> None:
    for conjunct in _iter_conjuncts(tree):
        operands = []
        if isinstance(conjunct, exp.EQ):
            operands = [conjunct.left, conjunct.right]
        elif isinstance(conjunct, exp.In) and (subquery := conjunct.args.get("query")):
            operands = [conjunct.this, *subquery.selects[:1]]
        keys = [bound for operand in operands if (bound := resolve_column(operand, catalog.lookup))]
        if len(keys) == 2 and keys[0].source is not keys[1].source:
            for key, other_key in (keys, reversed(keys)):
                parts.join_keys[key.table.name, other_key.table.name] = (key.column, other_key.column)
        elif (fragment := normalize_fragment(conjunct, catalog)) and fragment.table_count == 1:
            parts.conditions.append(fragment)
    for node in tree.find_all(exp.If, exp.Filter):
        conjuncts = split_conjunction(node.this if isinstance(node, exp.If) else node.expression.this)
        parts.inner_conditions += filter(None, (normalize_fragment(conjunct, catalog) for conjunct in conjuncts))


def _add_shared_columns(tree: exp.Expr, catalog: Catalog, parts: QueryParts) -> None:
    """Add the keys of each `JOIN ... USING`."""
    for join in tree.find_all(exp.Join):
        sources = list_sources(join.parent) if isinstance(join.parent, exp.Select) else []
        for identifier in join.args.get("using") or ():
            tables = filter(None, (find_table(source, catalog.lookup) for source in sources))
            columns = {table.name: column for table in tables if (column := table.find_column(identifier.name))}
            for name, other_name in permutations(columns, 2):
                parts.join_keys[name, other_name] = (columns[name], columns[other_name])

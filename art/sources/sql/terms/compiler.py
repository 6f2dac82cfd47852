"""Parses the SQL of each term, binds its names to the catalog, and expands its references to other terms."""

from dataclasses import dataclass

from sqlglot import exp

from art.core.errors import FileError, ToolError, format_unknown_name
from art.core.terms import Term, normalize_spelling
from art.sources.definitions import Definitions
from art.sources.sql.catalog import Catalog
from art.sources.sql.metadata import Table
from art.sources.sql.name_resolution import (
    find_table,
    iter_scopes,
    iter_table_references,
    iter_unknown_columns,
    list_sources,
    resolve_column,
)
from art.sources.sql.parsing import parse_sql
from art.sources.sql.row_filters import UnrestrictedLookup

ROW_ALIAS = "term_row"
"""The qualifier of each column that belongs to the row of the term's own table."""
_MAX_NODE_COUNT = 5000


@dataclass(frozen=True, eq=False)
class CompiledTerm:
    """A valid metric or named filter. Both trees belong to `select`, so that their columns can be resolved."""

    term: Term
    table: Table
    dialect: str
    select: exp.Select
    """`SELECT expression FROM table AS term_row WHERE filter`."""
    has_hidden_filter: bool
    """Whether the filter reads a hidden column, so that the model can neither see nor write it."""

    @property
    def column_name(self) -> str:
        """The name of the boolean column as which the model writes a named filter that reads a hidden column."""
        return normalize_spelling(self.term.name).replace(" ", "_")

    @property
    def expression(self) -> exp.Expr | None:
        return self.select.selects[0] if self.term.expression else None

    @property
    def condition(self) -> exp.Expr | None:
        return self.select.args["where"].this if self.term.filter else None


def validate_terms(definitions: Definitions, catalog: Catalog) -> list[FileError]:
    """Return the error of each invalid term of `definitions`, in the order of their lines."""
    return sorted(compile_terms(definitions, catalog)[1].values(), key=lambda error: error.line)


def compile_terms(definitions: Definitions, catalog: Catalog) -> tuple[dict[str, CompiledTerm], dict[str, FileError]]:
    """Return the valid metrics and named filters, and the errors of all invalid terms, both by name."""
    compiler = _TermCompiler(definitions, catalog)
    for term in definitions.terms.values():
        if term.table:
            compiler.compile_term(term)
    return compiler.compiled_terms, compiler.errors


def copy_for_alias(node: exp.Expr, alias: exp.Identifier | None) -> exp.Expr:
    """Return a copy of `node`, a part of a term, for a query in which the term's table is called `alias`."""
    result = node.copy()
    columns = list(result.find_all(exp.Column))
    # A table of the same name in a subquery of the term would capture the references to `alias`.
    for source in result.find_all(exp.Table):
        if alias and source.alias_or_name.lower() == alias.name.lower():
            new_alias = exp.to_identifier(f"{alias.name}_inner")
            for column in columns:
                if column.table.lower() == alias.name.lower():
                    column.set("table", new_alias.copy())
            source.set("alias", exp.TableAlias(this=new_alias))
    for column in columns:
        if column.table == ROW_ALIAS:
            column.set("table", alias and alias.copy())
    return result


def get_source_alias(source: exp.Expr) -> exp.Identifier | None:
    """Return the identifier that qualifies the columns of `source`, an item of a FROM clause."""
    identifier = (source.args.get("alias") or source).this
    return identifier if isinstance(identifier, exp.Identifier) else None


def filter_aggregate(aggregate: exp.Expr, condition: exp.Expr, default: exp.Expr | None = None) -> None:
    """Rewrite `SUM(x)` to `SUM(CASE WHEN condition THEN x END)`, which every dialect supports."""
    parent = aggregate
    while isinstance(parent.this, exp.Order):
        parent = parent.this
    argument = parent.this.expressions[0] if isinstance(parent.this, exp.Distinct) else parent.this
    value = exp.Literal.number(1) if argument is None or argument.is_star else argument.copy()
    case = exp.Case(
        ifs=[exp.If(this=condition, true=value)], default=None if isinstance(parent.this, exp.Distinct) else default
    )
    if argument is None:
        parent.set("this", case)
    else:
        argument.replace(case)


class _TermCompiler:
    def __init__(self, definitions: Definitions, catalog: Catalog) -> None:
        self._definitions = definitions
        self._catalog = catalog
        self._lookup = UnrestrictedLookup(catalog.lookup)
        self._terms_by_spelling = {normalize_spelling(name): term for name, term in definitions.terms.items()}
        self._pending_names: list[str] = []
        self.compiled_terms: dict[str, CompiledTerm] = {}
        self.errors = dict(definitions.term_errors)

    def compile_term(self, term: Term) -> CompiledTerm | None:
        """Return None if `term` is prose, or if it is invalid, in which case `errors` has the reason."""
        if term.name not in self.compiled_terms and term.name not in self.errors:
            self._pending_names.append(term.name)
            try:
                table = self._find_table(term)
                if term.kind != "prose":
                    self.compiled_terms[term.name] = self._build_term(term, table)
            except FileError as error:
                self.errors[term.name] = error
            self._pending_names.pop()
        return self.compiled_terms.get(term.name)

    def _find_table(self, term: Term) -> Table:
        schema, _, name = term.table.rpartition(".")
        table = self._catalog.lookup.find_table(term.table) or self._catalog.lookup.find_table(name, schema)
        if table and not table.load_error:
            return table
        table_names = [table.name for table in self._catalog.tables]
        problem = table.load_error if table else format_unknown_name("table", term.table, table_names)
        raise self._definitions.create_error(("terms", term.name, "table"), problem)

    def _build_term(self, term: Term, table: Table) -> CompiledTerm:
        dialect = self._catalog.get_backend(table).dialect
        source = exp.table_(table.name, quoted=True, alias=ROW_ALIAS)
        select = exp.select("1").from_(source, copy=False)
        for key, text in (("expression", term.expression), ("filter", term.filter)):
            try:
                if text:
                    self._add_clause(select, key, _parse_fragment(text, dialect), table)
            except (ToolError, RecursionError) as error:
                problem = str(error) if isinstance(error, ToolError) else "the SQL is nested too deeply."
                raise self._definitions.create_error(("terms", term.name, key), problem) from None
        return CompiledTerm(term, table, dialect, select, self._find_hidden_column(select) is not None)

    def _add_clause(self, select: exp.Select, key: str, fragment: exp.Expr, table: Table) -> None:
        clause: exp.Expr = exp.Where(this=fragment) if key == "filter" else exp.Paren(this=fragment)
        select.set(*(("where", clause) if key == "filter" else ("expressions", [clause])))
        for reference in iter_table_references(clause):
            other_table = find_table(reference, self._lookup)
            if other_table is None or other_table.load_error:
                raise ToolError(f"there is no table {reference.name}.")
            if self._catalog.get_backend(other_table) is not self._catalog.get_backend(table):
                raise ToolError("a term can read only tables of the same database.")
        for column in list(clause.find_all(exp.Column)):
            self._bind_column(column, select, table, allows_other_tables=key == "expression")
        if sum(1 for _ in clause.walk()) > _MAX_NODE_COUNT:
            raise ToolError("the SQL is too long once the terms that it refers to are expanded.")
        if key == "expression":
            if hidden_column := self._find_hidden_column(select):
                raise ToolError(f"{hidden_column.name} is hidden. Only a filter can read a hidden column.")
            clause.replace(clause.this)
        elif any(node.parent_select is select for node in clause.find_all(exp.AggFunc, exp.Window)):
            raise ToolError("a filter is a condition on one row. Put the aggregate in a subquery.")

    def _bind_column(self, column: exp.Column, select: exp.Select, table: Table, *, allows_other_tables: bool) -> None:
        """Qualify `column` with its source, or replace it with the term that it names."""
        if column.is_star:
            return
        if column.table and not resolve_column(column, self._lookup):
            named_table = self._lookup.find_table(column.table)
            if named_table and named_table.name == table.name:
                column.set("table", exp.to_identifier(ROW_ALIAS))
            elif named_table and allows_other_tables and column.parent_select is select:
                if all(source.alias_or_name.lower() != column.table.lower() for source in list_sources(select)):
                    select.append("joins", exp.Join(this=exp.table_(column.table)))
            elif named_table:
                raise ToolError(f"{column.sql()} is in another table. Write a subquery, such as id IN (SELECT ...).")
        if bound := resolve_column(column, self._lookup):
            column.set("table", (alias := get_source_alias(bound.source)) and alias.copy())
        elif not column.table and (term := self._terms_by_spelling.get(normalize_spelling(column.name))):
            column.replace(self._expand_reference(column, term))
        elif any(unknown is column for unknown in iter_unknown_columns(select, self._lookup)):
            raise ToolError(format_unknown_name("column", column.name, [item.name for item in table.columns]))

    def _expand_reference(self, column: exp.Column, term: Term) -> exp.Expr:
        if term.name in self._pending_names:
            cycle = [*self._pending_names[self._pending_names.index(term.name) :], term.name]
            raise ToolError(f"the terms form a cycle: {' -> '.join(cycle)}.")
        if term.kind == "prose" and not term.error:
            raise ToolError(f"the term '{term.name}' has neither an expression nor a filter.")
        if (compiled := self.compile_term(term)) is None:
            raise ToolError(f"it refers to an invalid term. {self.errors[term.name].problem}")
        sources = [
            source
            for scope in iter_scopes(column)
            for source in scope
            if (table := find_table(source, self._lookup)) and table.name == compiled.table.name
        ]
        if not sources or compiled.select.args.get("joins"):
            raise ToolError(f"the term '{term.name}' reads another table. Write its SQL, or use it in a subquery.")
        alias = get_source_alias(sources[0])
        select = compiled.select.copy()
        condition = select.args["where"].this if term.filter else None
        if condition and term.expression:
            for aggregate in list(select.selects[0].find_all(exp.AggFunc)):
                if aggregate.parent_select is select:
                    filter_aggregate(aggregate, condition.copy())
        result = copy_for_alias(select.selects[0] if term.expression or not condition else condition, alias)
        return exp.Paren(this=result) if isinstance(result, exp.Binary | exp.Predicate | exp.Not) else result

    def _find_hidden_column(self, select: exp.Select) -> exp.Column | None:
        for column in select.find_all(exp.Column):
            if resolve_column(column, self._lookup) and not resolve_column(column, self._catalog.lookup):
                return column
        return None


def _parse_fragment(text: str, dialect: str) -> exp.Expr:
    try:
        fragment = parse_sql(text, dialect)
    except ToolError as error:
        raise ToolError(f"this is not one SQL expression. {error if 'Syntax' in str(error) else ''}".strip()) from None
    if not isinstance(fragment, exp.Condition | exp.Subquery | exp.Filter) or fragment.find(exp.DML, exp.DDL):
        raise ToolError("expected an expression such as SUM(amount), or a condition such as status = 'Paid'.")
    if fragment.find(exp.Placeholder):
        raise ToolError("a term cannot have parameters. For a rule that depends on the user, see row_filter.")
    return fragment

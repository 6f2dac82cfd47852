"""Verifies that the generated SQL means what the checked tree means."""

import secrets

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.parsing import parse_sql, render_sql
from art.sources.sql.query import Query
from art.sources.sql.rules.check_constructs import reject_unsafe_constructs


def check_round_trip(query: Query) -> None:
    """Reject a query in which text turns into SQL, as in `date_part('year FROM x) FROM salaries --', day)`.

    sqlglot generates some string arguments without quotes. So the tree is rendered with a random name for every table
    and parsed again: any other table name in the result came from inside a string.
    """
    if not query.is_guarded:
        return
    dialect = query.backend.dialect
    marker = f"t{secrets.token_hex(8)}"
    marked_tree = query.tree.copy()
    for table in marked_tree.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier):
            table.set("this", exp.to_identifier(marker))
    reparsed_tree = parse_sql(render_sql(marked_tree, dialect), dialect)
    reject_unsafe_constructs(reparsed_tree, dialect, query.catalog.settings.allowed_functions)
    table_names = [table.name for table in reparsed_tree.find_all(exp.Table) if not isinstance(table.this, exp.Func)]
    marker_count = sum(table.name == marker for table in marked_tree.find_all(exp.Table))
    has_comments = any(node.comments for node in reparsed_tree.walk())
    has_effects = reparsed_tree.find(exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock)
    if table_names != [marker] * marker_count or has_comments or has_effects:
        raise ToolError("The query has an argument or a table name that is not valid SQL.")

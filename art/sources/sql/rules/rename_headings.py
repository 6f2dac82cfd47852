"""Lets a query use a file's original column headings."""

from collections import defaultdict

from sqlglot import exp

from art.sources.sql.query import Query


def rename_headings(query: Query) -> None:
    """Rewrite `SELECT "Inv Date" FROM orders` to `SELECT inv_date FROM orders`."""
    names_by_heading = defaultdict(set)
    for table in query.list_tables():
        # Of columns with the same heading, the first one has it.
        for heading, name in {column.heading.lower(): column.name for column in reversed(table.columns)}.items():
            names_by_heading[heading].add(name)
    for identifier in query.tree.find_all(exp.Identifier):
        parent = identifier.parent
        is_qualified = isinstance(parent, exp.Column) and bool(parent.table)
        is_table_name = isinstance(parent, exp.Table) or identifier.arg_key == "table"
        is_table_alias = isinstance(parent, exp.TableAlias) and identifier.arg_key == "this"
        if is_table_name or is_table_alias or not (identifier.quoted or is_qualified):
            continue
        heading = identifier.name
        names = names_by_heading.get(" ".join(heading.lower().split()), set())
        if len(names) == 1 and (name := min(names)).lower() != heading.lower():
            query.headings[name] = heading
            identifier.set("this", name)

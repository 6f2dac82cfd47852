"""Stops a server from sending more rows than ART accepts."""

from sqlglot import exp

from art.sources.sql.backend import MAX_ROWS
from art.sources.sql.query import Query


def limit_rows(query: Query) -> None:
    """Rewrite `SELECT * FROM events` to `SELECT * FROM events LIMIT 10001`. The extra row reveals the overflow."""
    if not query.backend.is_server or not isinstance(query.tree, exp.Select | exp.SetOperation):
        return
    limit = query.tree.args.get("limit")
    count = limit.expression if isinstance(limit, exp.Limit) else None
    if limit is None or (isinstance(count, exp.Literal) and count.is_int and int(count.name) > MAX_ROWS):
        query.tree.limit(MAX_ROWS + 1, copy=False)

"""The checks and rewrites that run over a query's syntax tree, in order.

A rule takes a `Query`. It raises ToolError with advice for the model, changes `query.tree`, or adds a probe. No rule
repairs a query that would fail, because such a query is usually wrong in other ways too.
"""

from collections.abc import Callable

from art.sources.sql.query import Query
from art.sources.sql.rules.apply_access_rules import apply_access_rules
from art.sources.sql.rules.check_anti_join import check_anti_join
from art.sources.sql.rules.check_constructs import check_constructs
from art.sources.sql.rules.check_join_keys import check_join_keys
from art.sources.sql.rules.check_round_trip import check_round_trip
from art.sources.sql.rules.check_text_order import check_text_order
from art.sources.sql.rules.limit_rows import limit_rows
from art.sources.sql.rules.probe_join_fan_out import probe_join_fan_out
from art.sources.sql.rules.probe_text_case import probe_text_case
from art.sources.sql.rules.rename_headings import rename_headings

type Rule = Callable[[Query], None]

SEMANTIC_RULES: tuple[Rule, ...] = (
    rename_headings,
    check_join_keys,
    check_anti_join,
    check_text_order,
    probe_join_fan_out,
    probe_text_case,
)
"""These concern the meaning of the query, and see the tables as the model does. `apply_terms` follows them."""

ACCESS_RULES: tuple[Rule, ...] = (
    check_constructs,
    check_round_trip,
    apply_access_rules,
    limit_rows,
)
"""These run last, on the query and on each probe, so that no other rule can bypass them."""

"""Rejects ordering a database's text column whose values are numbers or dates."""

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.backends.type_checks import format_type_warning
from art.sources.sql.query import Query

_ORDERING_NODES = (exp.Ordered, exp.Max, exp.Min, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


def check_text_order(query: Query) -> None:
    """Reject `SELECT max(quantity)` if `quantity` holds '9' and '10'. For files, the DuckDB worker checks this."""
    for reference in query.tree.find_all(exp.Column):
        if not isinstance(reference.parent, _ORDERING_NODES) or reference.parent.find(exp.Collate):
            continue
        bound = query.resolve_column(reference)
        if bound and bound.table.storage_name and bound.column.type_warning and not _is_output_alias(reference):
            raise ToolError(format_type_warning(bound.column))


def _is_output_alias(reference: exp.Column) -> bool:
    select = reference.parent_select
    aliases = [projection.alias.lower() for projection in select.selects] if select else []
    return isinstance(reference.parent, exp.Ordered) and not reference.table and reference.name.lower() in aliases

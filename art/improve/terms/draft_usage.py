"""Decides how terms apply to the queries of a program that the user is correcting."""

from dataclasses import replace

from art.core.term_spelling import list_words, match_spellings
from art.core.terms import TermUsage
from art.core.tool import Tool
from art.improve.terms.query_parts import extract_query_parts, get_enumerated_column
from art.library.task import Demonstration
from art.sources.sql.source import SqlSource


def build_draft_usage(program: Demonstration, sql_tool: Tool) -> TermUsage | None:
    """A query that lists a column's values overrides a term's filter on it, so that a correction can widen it."""
    if not isinstance(sql_tool.source, SqlSource):
        return None
    catalog = sql_tool.source.load_catalog()
    if not catalog.definitions.terms:
        return None
    usage = match_spellings(program.questions, catalog.definitions.terms.values())
    conditions = extract_query_parts(program.steps, catalog).conditions
    column_names = [condition.columns[0].name for condition in conditions if get_enumerated_column(condition.tree)]
    return replace(usage, other_words=(*usage.other_words, *list_words(" ".join(column_names))))

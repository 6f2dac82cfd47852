"""The `sql` tool and the data source behind it."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache, partial

from art.core.data_source import DataSource, Mention, SourceKind
from art.core.terms import QueryReview, Term, TermUsage
from art.core.tool import Output, Tool
from art.sources.sql.catalog import Catalog
from art.sources.sql.catalog_loader import CatalogLoader
from art.sources.sql.demonstrations import generate_demonstrations
from art.sources.sql.schema_linking import build_hint
from art.sources.sql.schema_prompt import ToolDescription, describe_catalog
from art.sources.sql.settings import SqlSettings
from art.tools.context import ToolContext
from art.tools.decorator import tool
from art.tools.factory import ToolSetup

_RELOAD_SECONDS = 300
_MAX_CACHED_REVIEWS = 256
_REFRESHED_KEY = "sql.refreshed"


class SqlSource(DataSource):
    """Read-only SQL over the user's files and databases."""

    name = "sql"
    kind = SourceKind.TABLES

    def __init__(self, loader: CatalogLoader, settings: SqlSettings) -> None:
        self._loader = loader
        self._cached_description: tuple[Catalog, date, ToolDescription] | None = None
        self._cached_review: tuple[Catalog, Callable[[str, TermUsage], QueryReview]] | None = None
        sql_tool = tool(
            self._run_query,
            name=self.name,
            description=self._get_description(loader.catalog).text,
            describe=lambda: self._get_description(self.load_catalog()).text,
            read_only=True,
            deterministic=False,
            code=True,
            multiline=True,
            always_offered=True,
            timeout=settings.timeout + _RELOAD_SECONDS,
        )
        self._tool = replace(sql_tool, source=self)

    def get_tools(self) -> Sequence[Tool]:
        return [self._tool]

    def load_catalog(self) -> Catalog:
        """Return the current tables, with the access rules applied."""
        return self._loader.refresh()

    def get_hint(self, question: str) -> str:
        catalog = self._loader.catalog
        return build_hint(catalog, question, self._get_description(catalog).omitted_names)

    def find_mentions(self, questions: Sequence[str]) -> list[list[Mention]]:
        return [
            [Mention(start, end, stored.value, f"{stored.table}.{stored.column}") for stored, start, end in matches]
            for matches in self._loader.catalog.value_index.find_matches(questions)
        ]

    def get_demonstrations(self) -> str:
        return generate_demonstrations(self._loader.catalog)

    def get_terms(self) -> Sequence[Term]:
        from art.sources.sql.terms.review import describe_terms

        return describe_terms(self.load_catalog())

    def review_query(self, query: str, usage: TermUsage) -> QueryReview:
        from art.sources.sql.terms.review import review_query

        catalog = self._loader.catalog
        cached = self._cached_review
        if cached is None or cached[0] is not catalog:
            cached = (catalog, lru_cache(_MAX_CACHED_REVIEWS)(partial(review_query, catalog=catalog)))
            self._cached_review = cached
        return cached[1](query, usage)

    def get_private_names(self) -> Sequence[str]:
        return [name for table in self._loader.catalog.tables if table.row_filter for name in table.names]

    def get_warnings(self) -> Sequence[str]:
        return self._loader.warnings

    def _get_description(self, catalog: Catalog) -> ToolDescription:
        cached = self._cached_description
        if cached is None or cached[:2] != (catalog, date.today()):
            cached = (catalog, date.today(), describe_catalog(catalog))
            self._cached_description = cached
        return cached[2]

    async def _run_query(self, query: str, context: ToolContext) -> Output:
        from art.sources.sql.execution import run_query  # Imports sqlglot, which building a prompt does not need.

        if not context.state.get(_REFRESHED_KEY):
            await asyncio.to_thread(self.load_catalog)
            context.state[_REFRESHED_KEY] = True
        return await run_query(query, context, self._loader.catalog)


def create_sql_source(setup: ToolSetup) -> SqlSource:
    settings = setup.options(SqlSettings)
    return SqlSource(CatalogLoader(setup, settings), settings)

"""The user's documents as a data source, and its `search` tool."""

import logging
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from art.core.data_source import DataSource, SourceKind
from art.core.errors import SetupError, ToolError
from art.core.tool import Output, Tool
from art.sources.discovery import UserFiles
from art.sources.documents.cache import evict_deleted_documents
from art.sources.documents.chunking import Passage
from art.sources.documents.excerpts import ExcerptSettings, create_search_output
from art.sources.documents.index import PassageIndex
from art.sources.documents.loader import READERS, load_document
from art.sources.documents.progress import IndexingProgress
from art.tools.context import ToolContext
from art.tools.decorator import tool
from art.tools.factory import ToolSetup

MAX_QUERY_LENGTH = 5000

_TIMEOUT_SECONDS = 300
"""A search first indexes the files that were added since the previous run."""
_MAX_LISTED_PATHS = 10
_MAX_RESULT_WARNINGS = 10
_DIRECTORY_LINK = "link"
_TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".parquet",
    ".db",
    ".sqlite",
    ".sqlite3",
    ".duckdb",
)
_ADVICE_BY_FILE_TYPE = {
    **dict.fromkeys(READERS, "To search the output of a batch or an evaluation, pass the file itself to --docs"),
    **dict.fromkeys(_TABLE_SUFFIXES, "Pass tables to --table"),
    _DIRECTORY_LINK: "To search a linked directory, pass it to --docs",
}


class SearchSettings(ExcerptSettings):
    """The `[tools.search]` table."""

    full_embedding_limit: int = Field(600_000, ge=0)
    """The total length of the passages, in characters, up to which the default embedder embeds all of them."""


class FileStatus(NamedTuple):
    """The result of indexing one file. An unreadable file has no passages, and a warning that names the cause."""

    name: str
    path: Path
    passage_count: int
    warnings: Sequence[str]


class _LoadedFile(NamedTuple):
    status: FileStatus
    passages: list[Passage]


class DocumentSource(DataSource):
    """Indexes the files under `setup.docs`. Raises SetupError if none is readable.

    Example:
        source = DocumentSource(setup)
        [search] = source.get_tools()
    """

    name = "search"
    kind = SourceKind.DOCUMENTS

    def __init__(self, setup: ToolSetup) -> None:
        self._setup = setup
        self._settings = setup.options(SearchSettings)
        self._files = UserFiles(setup.docs, READERS, self._load_file)
        self._refresh_lock = threading.Lock()
        self._documents: list[_LoadedFile] | None = None
        self._progress = IndexingProgress()
        self._loaded_file_count = 0
        self._warnings: list[str] = []
        self._logged_warnings: set[str] = set()
        self._logged_skipped_paths: set[str] = set()
        if not any(file.passage_count for file in self.list_files()):
            cause = " ".join(self._warnings[:3]) or f"Search reads these file types: {', '.join(READERS)}."
            raise SetupError(f"There is no readable document in {', '.join(map(str, setup.docs))}. {cause}")
        search_tool = tool(
            self._search_passages,
            name=self.name,
            description="Find passages in the user's documents.",
            read_only=True,
            deterministic=False,
            references=True,
            always_offered=True,
            timeout=_TIMEOUT_SECONDS,
            max_result=self._settings.max_result_length,
        )
        self._tool = replace(search_tool, source=self)

    def get_tools(self) -> Sequence[Tool]:
        return [self._tool]

    def get_hint(self, question: str) -> str:
        return "The documents are on this subject." if self._index.has_topic(question[:MAX_QUERY_LENGTH]) else ""

    def get_warnings(self) -> Sequence[str]:
        warnings = self._warnings
        if len(warnings) <= _MAX_RESULT_WARNINGS:
            return warnings
        summary = f"The documents have {len(warnings) - _MAX_RESULT_WARNINGS:,} more warnings, which are in the log."
        return [*warnings[:_MAX_RESULT_WARNINGS], summary]

    def list_warnings(self) -> Sequence[str]:
        """Return every current warning. `get_warnings` shortens them for a result."""
        return self._warnings

    def list_files(self) -> list[FileStatus]:
        """Update the index, and return the status of each file of a supported type."""
        self._refresh_index()
        return [document.status for document in self._documents or []]

    def _search_passages(self, query: str, context: ToolContext) -> Output:
        if not query.strip() or len(query) > MAX_QUERY_LENGTH:
            raise ToolError(
                f"Write a question or a few words to search for, in at most {MAX_QUERY_LENGTH:,} characters."
            )
        if not context.state.get("search.refreshed"):
            self._refresh_index()
            context.state["search.refreshed"] = True
        index = self._index
        passages = index.search_passages(query, self._settings.count)
        return create_search_output(query, passages, self._settings.length, index.compute_idf)

    def _refresh_index(self) -> None:
        with self._refresh_lock:
            self._progress = IndexingProgress()
            self._loaded_file_count = 0
            try:
                documents = self._files.current()
                if documents != self._documents:
                    evict_deleted_documents()
                    passages = [passage for document in documents for passage in document.passages]
                    self._index = PassageIndex(
                        passages, self._setup.embedder, self._settings.full_embedding_limit, self._progress
                    )
                self._documents = documents
            finally:
                self._progress.clear_line()
            self._update_warnings(documents)

    def _load_file(self, path: Path, name: str) -> _LoadedFile:
        self._progress.report_count(self._loaded_file_count, "files read")
        self._loaded_file_count += 1
        try:
            passages, warnings = load_document(path, name, self._setup.encoding)
        except (OSError, ValueError, LookupError, RecursionError) as error:
            passages = []
            warnings = [f"{path} is excluded from the search: {error}."]
        else:
            warnings = [f"{path} is only partly indexed: {warning}." for warning in warnings]
        return _LoadedFile(FileStatus(name, path, len(passages), warnings), passages)

    def _update_warnings(self, documents: Sequence[_LoadedFile]) -> None:
        """Replace the current warnings, and log each problem the first time that it occurs."""
        file_warnings = [warning for document in documents for warning in document.status.warnings]
        skipped_paths = set(self._files.skipped_paths)
        self._warnings = [*file_warnings, *self._format_skipped_paths(skipped_paths)]
        new_warnings = [warning for warning in file_warnings if warning not in self._logged_warnings]
        for warning in (*new_warnings, *self._format_skipped_paths(skipped_paths - self._logged_skipped_paths)):
            logging.getLogger("art").warning("%s", warning)
        self._logged_warnings.update(new_warnings)
        self._logged_skipped_paths |= skipped_paths

    def _format_skipped_paths(self, skipped_paths: set[str]) -> Iterator[str]:
        """Yield one warning for each file type. Stylesheets, and tables that `--table` reads, need none."""
        table_roots = {root.resolve() for root in self._setup.tables}
        paths_by_type: dict[str, list[str]] = {}
        for path in map(Path, sorted(skipped_paths)):
            file_type = _DIRECTORY_LINK if path.is_dir() else path.suffix.lower()
            is_table = file_type in _TABLE_SUFFIXES and table_roots & {path.resolve(), *path.resolve().parents}
            if not is_table and file_type != ".css":
                paths_by_type.setdefault(file_type, []).append(str(path))
        for file_type, paths in paths_by_type.items():
            listed_paths = ", ".join(paths[:_MAX_LISTED_PATHS])
            if len(paths) > _MAX_LISTED_PATHS:
                listed_paths += f" and {len(paths) - _MAX_LISTED_PATHS:,} more"
            advice = _ADVICE_BY_FILE_TYPE.get(file_type, f"Search reads only {', '.join(READERS)} files")
            yield f"Excluded from the search: {listed_paths}. {advice}."

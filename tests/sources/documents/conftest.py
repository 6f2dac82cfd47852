"""Fixtures that index or extract the files that a test writes."""

import pytest
from documents import EMBEDDER
from shipped_tools import DEFINITIONS

from art import ToolSetup
from art.sources.documents.loader import load_document
from art.sources.documents.source import DocumentSource


@pytest.fixture
def build_index(monkeypatch, tmp_path):
    """Return a function that indexes `paths`, by default `tmp_path`, for `run_tool("search", ...)`."""

    def build_index(*paths, embedder=EMBEDDER, tables=(), encoding="utf-8", **settings):
        setup = ToolSetup("search", settings, paths or (tmp_path,), tables, embedder, None, encoding=encoding)
        [tool] = DocumentSource(setup).get_tools()
        monkeypatch.setitem(DEFINITIONS, "search", tool)

    return build_index


@pytest.fixture
def extract_text(write_file):
    """Return a function that writes a file and returns its text, with each table row and warning on its own line."""

    def extract_text(name, content):
        passages, warnings = load_document(write_file(name, content), name, "utf-8")
        lines = "\n".join([*(passage.titled_text for passage in passages), *warnings]).splitlines()
        return "\n".join(" ".join(line.split()) for line in lines if line.strip())

    return extract_text

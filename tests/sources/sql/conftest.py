import asyncio
import sqlite3
from contextlib import closing

import duckdb
import openpyxl
import pytest
from database_servers import start_mariadb, start_postgresql
from shipped_tools import DEFINITIONS, run_tool

from art import ToolSetup
from art.core.transcript import Call, Segment, Transcript
from art.sources.sql.source import create_sql_source
from art.tools.executor import ToolExecutor


@pytest.fixture(scope="session")
def postgresql():
    with start_postgresql() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with start_mariadb() as server:
        yield server


@pytest.fixture(params=["postgresql", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)


class SqlClient:
    """The `sql` tool over some sources."""

    def __init__(self, setup):
        self.source = create_sql_source(setup)
        [self.tool] = self.source.get_tools()

    def run_query(self, query, context=None):
        transcript = Transcript("")
        transcript.append(Segment("model", "", Call("sql", query)))
        return asyncio.run(ToolExecutor({"sql": self.tool}, transcript, context=context).run_open_step())

    def get_value(self, query, context=None):
        outcome = self.run_query(query, context)
        assert not outcome.failed, outcome.text
        return outcome.value

    def get_error(self, query, context=None):
        outcome = self.run_query(query, context)
        assert outcome.failed, outcome.text
        return outcome.text


@pytest.fixture
def connect_sources(write_file):
    """Return a function that creates a SqlClient. `definitions` is the text of definitions.toml."""

    def connect_sources(*databases, tables=(), definitions="", **settings):
        definitions_path = write_file("project/definitions.toml", definitions)
        urls = tuple(map(str, databases))
        return SqlClient(
            ToolSetup("sql", settings, (), tables, None, None, databases=urls, definitions=definitions_path)
        )

    return connect_sources


@pytest.fixture
def connect_engine(request, tmp_path, connect_sources):
    """Return a function that runs `script` in a new database of `engine` and connects to it.

    The engine "csv" exports each table to a file.
    """

    def connect_engine(engine, script, **options):
        if engine in ("postgresql", "mariadb"):
            server = request.getfixturevalue(engine)
            return connect_sources(server.get_url(server.create_database(script)), **options)
        path = tmp_path / f"shop.{engine}"
        if engine == "sqlite":
            with closing(sqlite3.connect(path)) as connection:
                connection.executescript(script)
            return connect_sources(f"sqlite:///{path}", **options)
        with duckdb.connect(path if engine == "duckdb" else ":memory:") as connection:
            connection.execute(script)
            if engine == "csv":
                path.mkdir()
                for (name,) in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall():
                    connection.table(name).write_csv(str(path / f"{name}.csv"))
        return connect_sources(tables=(path,), **options)

    return connect_engine


@pytest.fixture
def load_tables(monkeypatch):
    """Return a function that builds the `sql` tool over `paths` and registers it for `run_tool`."""

    def load_tables(*paths, encoding="utf-8", **settings):
        [tool] = create_sql_source(ToolSetup("sql", settings, (), paths, None, None, encoding=encoding)).get_tools()
        monkeypatch.setitem(DEFINITIONS, "sql", tool)
        return tool

    return load_tables


@pytest.fixture
def query_value():
    """Return a function that runs a query, asserts that it succeeds, and returns its value."""

    def query_value(query, *earlier_values):
        outcome = run_tool("sql", query, *earlier_values)
        assert not outcome.failed, outcome.text
        return outcome.value

    return query_value


@pytest.fixture
def write_workbook(tmp_path):
    """Return a function that saves sheets of rows. A cell is a value, or a tuple of a value and its number format."""

    def write_workbook(name, merged=(), **sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row_number, row in enumerate(rows, 1):
                for column_number, cell in enumerate(row, 1):
                    content, number_format = cell if isinstance(cell, tuple) else (cell, None)
                    sheet_cell = sheet.cell(row_number, column_number, content)
                    sheet_cell.number_format = number_format or sheet_cell.number_format
        for cell_range in merged:
            workbook.worksheets[0].merge_cells(cell_range)
        workbook.save(tmp_path / name)
        return tmp_path / name

    return write_workbook

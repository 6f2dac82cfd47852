import os
import subprocess
import sys

import duckdb
import pytest

from art import ScriptedModel, Solver
from art.sources.sql.ingestion.loader import read_tables
from art.sources.sql.ingestion.workspace import Workspace
from art.sources.sql.settings import SqlSettings


@pytest.fixture
def read_with_type(tmp_path):
    """Load a file with a declared type for the column `Item Value`. Return its values as text, or the load error."""

    def read_with_type(path, column_type):
        with duckdb.connect() as database:
            column_types = {"t": {"item value": column_type}}
            [table] = read_tables(path, Workspace(database, tmp_path), SqlSettings(), "utf-8", column_types)
            if table.load_error:
                return table.load_error
            assert not table.alternatives
            rows = database.execute("SELECT #2::TEXT FROM read_parquet(?)", [str(table.parquet_path)]).fetchall()
            return [value for (value,) in rows]

    return read_with_type


@pytest.mark.parametrize(
    ("column_type", "cells", "expected"),
    [
        ("text", ["1.50", "2.50"], ["1.50", "2.50"]),
        ("number", ["2.9", "2.10"], ["2.90", "2.10"]),
        ("integer", ["007", "n/a"], ["7", None]),
        ("boolean", ["Yes", "n"], ["true", "false"]),
        ("past_date", ["20-Jun-47", "15-Feb-81"], ["1947-06-20", "1981-02-15"]),
        ("future_date", ["20-Jun-47", "15-Feb-61"], ["2047-06-20", "2061-02-15"]),
        ("time", ["2:30", "6:15"], ["02:30:00", "06:15:00"]),
        ("minutes_seconds", ["2:30", "75:15"], ["00:02:30", "01:15:15"]),
    ],
)
def test_column_types_override_inference(write_file, read_with_type, column_type, cells, expected):
    path = write_file("t.csv", f"name,Item Value\na,{cells[0]}\nb,{cells[1]}\n")
    assert read_with_type(path, column_type) == expected


@pytest.mark.parametrize(
    ("column_type", "valid", "invalid"), [("integer", "4", "4.5"), ("number", "4", "many"), ("date", "2025-01-20", "7")]
)
def test_column_type_violation_names_line(write_file, read_with_type, column_type, valid, invalid):
    path = write_file("t.csv", f"name,Item Value\na,{valid}\nb,{invalid}\n")
    assert f"line 3 has '{invalid}', but column_types declares" in read_with_type(path, column_type)


def test_column_types_come_from_definitions_file(write_file):
    tables = [write_file("songs.csv", "song,length\nIntro,2:30\nFinale,6:15\n")]
    definitions = write_file(
        "types.toml", 'version = 1\n[tables.songs]\ncolumn_types = { length = "minutes_seconds" }\n'
    )
    model = ScriptedModel(["Q1: [sql] SELECT sum(epoch(length)) FROM songs", "Ans: #1"])
    with Solver(model, tables=tables, definitions=definitions, shipped_tasks=False) as solver:
        assert solver.solve("How many seconds do the songs take?").answer == "525"


def test_column_types_apply_to_parquet(tmp_path, read_with_type):
    duckdb.sql("""SELECT 'a' AS name, '007' AS "Item Value" """).write_parquet(str(tmp_path / "t.parquet"))
    assert read_with_type(tmp_path / "t.parquet", "integer") == ["7"]


@pytest.mark.parametrize("name", ["trips", "trips.parquet"])
@pytest.mark.parametrize("load_parent", [False, True])
def test_partitioned_parquet_is_one_table(tmp_path, load_tables, query_value, name, load_parent):
    rows = "FROM (VALUES ('bus', 1, 5), ('bus', 2, 8), ('tram', 1, 3)) AS t(mode, line, km)"
    duckdb.sql(f"COPY ({rows}) TO '{tmp_path / name}' (FORMAT parquet, PARTITION_BY (mode, line))")
    duckdb.sql("SELECT 9 AS km").write_parquet(str(tmp_path / "other.parquet"))
    load_tables(tmp_path if load_parent else tmp_path / name)
    assert query_value("SELECT sum(km) FROM trips WHERE mode = 'bus'") == 13
    assert query_value("SELECT count(*) FROM trips") == 3


def test_dropped_rows_and_unreadable_files_reach_result_warnings(write_file, tmp_path):
    write_file("data/stock.csv", "part,qty\ngear,12\nbelt,31\nTotal,43\n")
    write_file("data/broken.csv", "a,b\nx,1\ny,1,2\nz,3\n")
    model = ScriptedModel(["Q1: [sql] SELECT sum(qty) FROM stock", "Ans: #1"])
    with Solver(model, tables=[tmp_path / "data"], shipped_tasks=False) as solver:
        result = solver.solve("How many parts are in stock?")
    assert result.answer == "43"
    assert any("line 4 is left out as a row of totals" in warning for warning in result.warnings)
    assert any("broken.csv" in warning for warning in result.warnings)


def test_next_process_deletes_only_abandoned_copies(tmp_path):
    code = (
        "from art.sources.sql.ingestion.workspace import create_copy_directory as create;"
        "print(create(create), flush=True); input()"
    )

    def start_process():
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        pipe = subprocess.PIPE
        process = subprocess.Popen([sys.executable, "-c", code], env=environment, stdin=pipe, stdout=pipe, text=True)
        return process, tmp_path / process.stdout.readline().strip()

    first_process, first_directory = start_process()
    second_process, second_directory = start_process()
    first_process.kill()
    first_process.communicate()
    assert first_directory.exists()
    third_process, _ = start_process()
    assert not first_directory.exists()
    assert second_directory.exists()
    second_process.communicate("\n")
    third_process.communicate("\n")
    assert not list(tmp_path.glob("art-table-copies-*"))

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta

import duckdb
import pytest
from shipped_tools import get_error, get_result


@pytest.fixture
def load_column(write_file, load_tables):
    """Load the table t, whose column b has these cells."""

    def load_column(cells, separator=",", **settings):
        rows = "".join(f'{name}{separator}"{cell}"\n' for name, cell in zip("pqrstu", cells, strict=False))
        return load_tables(write_file("t.csv", f"a{separator}b\n{rows}"), **settings)

    return load_column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,200", "n/a", "3"], [1200, None, 3]),
        (["$-4.25", "-$1", "($2)", "7-"], [-4.25, -1, -2, -7]),
        (["1.200", "2"], [1.2, 2]),
        (["1.5e3", "2E-2", "+4"], [1500, 0.02, 4]),
        (["₹1,20,000", "₹90"], [120000, 90]),
        (["USD 9", "1,200.50 USD"], [9, 1200.5]),
        (["1\u00a0200,5 zł", "9 zł"], [1200.5, 9]),
        (["9%", "12,5 %"], [9, 12.5]),
        (["90 kg", "1,200 kg"], [90, 1200]),
        (["１２", "٣"], [12, 3]),
        (["25.-", "1'040.--", "12.50"], [25, 1040, 12.5]),
        (["1.250,– €", "9,50 €"], [1250, 9.5]),
        (["$10", "$1.2M", "$5k"], [10, 1_200_000, 5000]),
        (["3.9", "3.10", "3.1"], ["3.9", "3.10", "3.1"]),
        (["4.5", "4.10", "4.95"], [4.5, 4.1, 4.95]),
        (["12E3", "1204"], ["12E3", "1204"]),
        (["t", "f", ""], [True, False, None]),
        (["f", "f"], ["f", "f"]),
        (["NA", ""], ["NA", None]),
        (["NA", "DE"], ["NA", "DE"]),
        (["INV 12", "INV 13"], ["INV 12", "INV 13"]),
        (["12A", "14A"], ["12A", "14A"]),
        (["3/4", "1/2"], ["3/4", "1/2"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["+4712345678", "1"], ["+4712345678", "1"]),
        (["TRUE", "false", "-"], [True, False, None]),
        (["5 Jan 2024", "March 1st, 2024"], [date(2024, 1, 5), date(2024, 3, 1)]),
        (["31-Jan-24", "27-May-75"], [date(2024, 1, 31), date(1975, 5, 27)]),
        (["20. Dezember 2024", "3 de marzo de 2023"], [date(2024, 12, 20), date(2023, 3, 3)]),
        (["2024年1月5日", "2024/2/3"], [date(2024, 1, 5), date(2024, 2, 3)]),
        (["1/31/24 2:05 PM", "2/1/24"], [datetime(2024, 1, 31, 14, 5), datetime(2024, 2, 1)]),
        (["2024-01-05T01:00:00+02:00", "-"], [datetime(2024, 1, 5, 1), None]),
        (["2024-01-05 23:30:00.25-05", "\\N"], [datetime(2024, 1, 5, 23, 30, 0, 250_000), None]),
        (["2024-01-05 10:00Z", ""], [datetime(2024, 1, 5, 10, tzinfo=UTC), None]),
        (["9:30", "12:15 am", "4 pm"], [time(9, 30), time(0, 15), time(16)]),
        (["26:30:00", "1:50.25"], [timedelta(hours=26.5), timedelta(seconds=110.25)]),
    ],
)
def test_column_type_fits_all_values(load_column, query_value, cells, values):
    load_column(cells)
    assert query_value("SELECT b FROM t") == values


@pytest.mark.parametrize(
    ("cells", "separator", "settings", "largest"),
    [
        (["1,200", "3"], ";", {"decimal": ","}, 3),
        (["1.200", "950"], "\t", {"decimal": ","}, 1200),
        (["€1.200", "€3.500", "€800"], ",", {"decimal": ","}, 3500),
        (["03/04/2020", "04/01/2020"], ",", {"date_order": "mdy"}, date(2020, 4, 1)),
        (["24/01/31", "23/02/01"], ",", {"date_order": "ymd"}, date(2024, 1, 31)),
    ],
)
def test_ambiguous_column_blocks_only_dependent_queries(
    load_column, query_value, caplog, cells, separator, settings, largest
):
    load_column(cells, separator)
    setting = f"tools.sql.{min(settings)}"
    assert setting in caplog.text
    for use in ("max(b)", "sum(b)", "TRY_CAST(b AS DOUBLE)", "b = '1'"):
        assert all(part in get_error("sql", f"SELECT {use} FROM t") for part in (f"line 2 has '{cells[0]}'", setting))
    assert (query_value("SELECT count(b) FROM t"), query_value("SELECT b FROM t WHERE a = 'p'")) == (
        len(cells),
        cells[0],
    )
    load_column(cells, separator, **settings)
    assert query_value("SELECT max(b) FROM t") == largest


def test_other_columns_resolve_ambiguous_format(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", "a;b;c;d\n1.200;2,5;03/04/2020;31/12/2020\n"))
    assert query_value("SELECT a, c FROM t") == {"a": 1200, "c": date(2020, 4, 3)}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT max(b) FROM t",
        "SELECT sum(b) FROM t",
        "FROM t ORDER BY b DESC",
        "FROM t ORDER BY 2",
        "SELECT b AS cost FROM t ORDER BY cost",
        "WITH u AS (SELECT b AS cost FROM t) FROM u ORDER BY ALL",
        "SELECT rank() OVER (ORDER BY b) FROM t",
        "SELECT arg_max(a, b) FROM t",
        "FROM t ORDER BY replace(b, '$', '')",
        "FROM t WHERE t.b > '9'",
        "FROM t WHERE b > 9",
        "FROM t WHERE b BETWEEN #1 AND '3'",
        "FROM t, range(2) ORDER BY b",
        "FROM t JOIN t AS u ON t.b < u.b",
    ],
)
def test_numbers_with_invalid_value_cannot_be_ordered(load_column, query):
    load_column(["$100.00", "$20.00", "50", "TBC"])
    assert "line 5 has 'TBC'. Write TRY_CAST(b AS DOUBLE)" in get_error("sql", query, "1")


def test_suggested_cast_omits_only_words(load_column, query_value):
    load_column(["$100.00", "$20.00", "50", "TBC"])
    assert query_value("SELECT sum(TRY_CAST(b AS DOUBLE)) FROM t") == 170
    assert query_value("SELECT arg_max(b, a) FROM t WHERE b != '50'") == "TBC"
    load_column(["4", "#DIV/0!", "5"])
    assert query_value("SELECT sum(TRY_CAST(b AS DOUBLE)) FROM t") == 9
    load_column(["31/01/2024", "5 Feb 2024", "soon"])
    assert "TRY_CAST(b AS DATE)" in get_error("sql", "SELECT max(b) FROM t")
    assert query_value("SELECT max(TRY_CAST(b AS DATE)) FROM t") == date(2024, 2, 5)


@pytest.mark.parametrize(
    "cells",
    [
        ["$5", "€10"],
        ["950 g", "1.2 kg"],
        ["9%", "0.5"],
        ["1,5", "2.5"],
        ["Rs. 90", "Rs. 1200"],
        ["26:30", "9:15"],
        ["März 2024", "April 2024"],
        ["Jan-24", "Feb-24"],
        ["March", "April"],
        ["Q4 2023", "Q1 2024"],
        ["12/2023", "01/2024"],
        ["9th", "10th"],
        ["13/01/2024", "01/13/2024"],
    ],
)
def test_untyped_numeric_text_requires_collation(load_column, query_value, cells):
    load_column(cells)
    assert "is text" in get_error("sql", "SELECT a FROM t ORDER BY b")
    assert query_value("SELECT b FROM t ORDER BY b COLLATE C") == sorted(cells)


@pytest.mark.parametrize("cells", [["2024-10", "2024-09"], ["012", "007"], ["Room 9", "Room 10"], ["Mark", "Janet"]])
def test_ordinary_text_can_be_ordered(load_column, query_value, cells):
    load_column(cells)
    assert query_value("SELECT max(b) FROM t") == max(cells)


def test_stored_numeric_text_cannot_be_ordered(load_tables, query_value, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.executescript("CREATE TABLE a (n TEXT); INSERT INTO a VALUES ('9'), ('10')")
    duckdb.sql("SELECT unnest(['9', '10']) AS n").write_parquet(str(tmp_path / "b.parquet"))
    load_tables(tmp_path)
    for table, advice in (("a", "Convert it with CAST"), ("b", "TRY_CAST(n AS DOUBLE)")):
        assert query_value(f"SELECT * FROM {table}") == ["9", "10"]
        assert advice in get_error("sql", f"SELECT max(n) FROM {table}")


def test_time_sum_follows_error_advice(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", "day,hours\nMon,8:30\nTue,7:45\n"))
    assert get_result("sql", "SELECT max(hours) FROM t") == "08:30"
    assert "sum(epoch(column))" in get_error("sql", "SELECT sum(hours) FROM t")
    assert query_value("SELECT sum(epoch(hours)) / 3600 FROM t") == 16.25

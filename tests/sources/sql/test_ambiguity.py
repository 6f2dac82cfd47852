from datetime import date, datetime, timedelta

import pytest
from shipped_tools import get_error

SONGS = "song,length\nIntro,2:30\nFinale,6:15\n"
BIRTHS = "name,born\nAda,20/06/47\nBen,15/02/81\nCleo,28/09/44\n"
EVENTS = "name,seen\nlate,2025-06-30T22:00:00-04:00\nearly,2025-07-01T01:30:00+02:00\n"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(epoch(length)) FROM t",
        "SELECT minute(length) FROM t",
        "SELECT extract(second FROM length) FROM t",
        "WITH u AS (SELECT length AS x FROM t) SELECT max(epoch(x)) FROM u",
        "SELECT count(*) FROM t WHERE length > '00:04:00'",
    ],
)
def test_ambiguous_time_units_block_arithmetic(write_file, load_tables, query):
    load_tables(write_file("t.csv", SONGS))
    assert "'2:30', which could be hours and minutes, or minutes and seconds" in get_error("sql", query)


def test_ambiguous_time_units_allow_ordering(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", SONGS))
    assert query_value("SELECT song FROM t ORDER BY length DESC LIMIT 1") == "Finale"
    assert query_value("SELECT song FROM t WHERE length < '3:00'") == "Intro"


def test_times_with_and_without_seconds_block_ordering(write_file, load_tables):
    load_tables(write_file("t.csv", f"{SONGS}Suite,1:04:00\n"))
    assert "minutes and seconds" in get_error("sql", "SELECT song FROM t ORDER BY length DESC LIMIT 1")


def test_two_digit_year_blocks_only_dependent_queries(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", BIRTHS))
    assert "two-digit year could be 1947 or 2047" in get_error("sql", "SELECT name FROM t ORDER BY born LIMIT 1")
    for clause in ("ORDER BY born", "WHERE year(born) < 1950"):
        assert "two-digit year" in get_error("sql", f"SELECT name FROM t {clause}")
    assert query_value("SELECT name FROM t WHERE month(born) = 9") == "Cleo"
    assert query_value("SELECT born FROM t WHERE name = 'Ben'") == date(1981, 2, 15)


def test_two_digit_year_in_near_future_is_unambiguous(write_file, load_tables, query_value):
    year = date.today().year + 1
    load_tables(write_file("t.csv", f"due\n15-Mar-{year % 100}\n"))
    assert query_value("FROM t") == date(year, 3, 15)


def test_versions_keep_their_spelling(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", "app,version\nmail,2.20\nchat,2.11\n"))
    assert query_value("SELECT version FROM t WHERE app = 'mail'") == "2.20"
    load_tables(write_file("t.csv", "app,needs\nmail,2.9\nchat,2.10\nmaps,2.1\n"))
    assert query_value("SELECT app FROM t WHERE needs = '2.10'") == "chat"
    assert "could be a version or a number" in get_error("sql", "SELECT max(needs) FROM t")
    assert query_value("SELECT app FROM t ORDER BY string_split(needs, '.')::INT[] DESC LIMIT 1") == "chat"


@pytest.mark.parametrize("function", ["sum", "min", "max"])
def test_cast_cannot_omit_unparsed_amount(write_file, load_tables, query_value, function):
    load_tables(write_file("t.csv", "job,cost\nroof,900\ndoor,about 150\nsink,80\n"))
    assert "TRY_CAST" not in get_error("sql", f"SELECT {function}(cost) FROM t")
    query = f"SELECT {function}(TRY_CAST(cost AS DOUBLE)) FROM t"
    assert "line 3 has 'about 150', which a cast would omit" in get_error("sql", query)
    assert query_value(f"{query} WHERE job = 'sink'") == 80


def test_cast_cannot_omit_majority_of_amounts(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", "job,cost\nroof,9k\ndoor,1.5k\nsink,80\n"))
    assert "line 2 has '9k'" in get_error("sql", "SELECT sum(TRY_CAST(cost AS DOUBLE)) FROM t")
    assert query_value("SELECT sum(replace(cost, 'k', 'e3')::DOUBLE) FROM t") == 10_580


def test_merged_number_blocks_only_sums(write_workbook, load_tables, query_value):
    rows = [["year", "item", "qty", "fee"], [2024, "pen", 3, 6], [None, "ink", 4], [2025, "cap", 9, 5]]
    load_tables(write_workbook("t.xlsx", merged=["A2:A3", "D2:D3"], Sheet1=rows))
    assert "line 3 is part of a merged cell" in get_error("sql", "SELECT sum(fee) FROM t")
    assert query_value("SELECT fee FROM t WHERE item = 'ink'") == 6
    assert query_value("SELECT sum(qty) FROM t WHERE year = 2024") == 7
    assert query_value("SELECT sum(fee) FROM (SELECT DISTINCT year, fee FROM t)") == 11


def test_offset_timestamps_keep_written_day(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", EVENTS))
    assert query_value("SELECT name FROM t WHERE month(seen) = 6") == "late"
    assert query_value("SELECT name FROM t WHERE seen::DATE = '2025-07-01'") == "early"


@pytest.mark.parametrize(
    ("query", "expected"),
    [("SELECT name FROM t ORDER BY {0} LIMIT 1", "early"), ("SELECT max({0}) - min({0}) FROM t", timedelta(hours=2.5))],
)
def test_mixed_offsets_are_ordered_in_utc(write_file, load_tables, query_value, query, expected):
    load_tables(write_file("t.csv", EVENTS))
    assert "seen_utc" in get_error("sql", query.format("seen"))
    assert query_value(query.format("seen_utc")) == expected
    assert query_value("SELECT min(seen_utc) FROM t") == datetime(2025, 6, 30, 23, 30)


@pytest.mark.parametrize("name", ["Cleo", "Dr. Cleo Ray Jr."])
def test_possible_note_blocks_only_dependent_queries(write_file, load_tables, query_value, name):
    load_tables(write_file("t.csv", f"name,score\nAda,4\nBen,9\n\n{name},\n"))
    assert "line 5 may be a row of data or a note" in get_error("sql", "SELECT count(*) FROM t")
    assert query_value("SELECT sum(score) FROM t") == 13
    assert query_value("SELECT name FROM t WHERE score IS NULL") == name

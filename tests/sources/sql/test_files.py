import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta

import duckdb
import pytest
from shipped_tools import get_error

from art import SetupError

ORDERS = "id,customer,day,total\n007,Ann,2024-01-25,1200.10\n012,Bob,2024-02-03,0.20\n113,Ann,2024-02-04,-5\n"
ROWS = [
    {"id": "007", "customer": "Ann", "day": date(2024, 1, 25), "total": 1200.1},
    {"id": "012", "customer": "Bob", "day": date(2024, 2, 3), "total": 0.2},
    {"id": "113", "customer": "Ann", "day": date(2024, 2, 4), "total": -5},
]


def test_parquet_path_is_not_a_glob(load_tables, tmp_path, query_value):
    for name, number in (("it's [1]", 7), ("it's 1", 8)):
        (tmp_path / name).mkdir()
        duckdb.sql(f"SELECT {number} AS n").write_parquet(str(tmp_path / name / "data.parquet"))
    load_tables(tmp_path / "it's [1]" / "data.parquet")
    assert query_value("FROM data") == 7


def test_sqlite_keeps_types_and_reads_write_ahead_log(load_tables, tmp_path, query_value):
    with closing(sqlite3.connect(tmp_path / "shop #1.db", isolation_level=None)) as database:
        database.executescript(
            """PRAGMA journal_mode = WAL; CREATE TABLE empty (a); CREATE TABLE items (code TEXT, n INT, price, day, b);
            INSERT INTO items VALUES ('12', 5, 1.5, '2024-01-25', x'00ff'), ('', '', 2, NULL, NULL);
            CREATE VIEW dear AS SELECT price FROM items WHERE price >= 2"""
        )
        load_tables(tmp_path / "shop #1.db")
        assert query_value("SELECT * FROM items") == [
            {"code": "12", "n": 5, "price": 1.5, "day": "2024-01-25", "b": b"\0\xff"},
            {"code": "", "n": "", "price": 2, "day": None, "b": None},
        ]
        database.execute("UPDATE items SET price = 3")
        assert (query_value("SELECT * FROM dear"), query_value("SELECT * FROM empty")) == ([3, 3], [])


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + ORDERS.replace("\n", "\r\n"),
        ORDERS.replace(",", ";").replace("1200.10", "1.200,10").replace("0.20", "0,20"),
        "sep=|\n" + ORDERS.replace(",", "|"),
        ORDERS.replace(",", " , "),
        "Orders, first quarter\n\n" + ORDERS,
        "Orders,,,\nExported by,Ann,,\n,,,\n" + ORDERS,
        ORDERS.replace("\n", ",\n\n  \n,,,,\n"),
        ORDERS.replace("113,", "id,customer,day,total\n113,"),
        ORDERS + "\nSource: the shop\nPrices in euros,,,\n",
        ORDERS + "Total,,,1195.30\n",
        ORDERS.replace("total\n", "total\n,,,EUR\n"),
        ORDERS.replace("total\n", "total\n,,-,-\n"),
        ORDERS.replace("1200.10", '"$1,200.10"').replace("-5", "($5)"),
        ORDERS.replace("2024-01-25", "25.01.2024").replace("2024-02-03", "3.2.2024").replace("2024-02-04", "4.2.2024"),
    ],
)
def test_csv_variants_match_clean_file(write_file, load_tables, content, query_value):
    load_tables(write_file("orders.csv", content))
    assert query_value("FROM orders") == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "a,b\nx,1\ny,1,200\nz,2\n", "line 3 has 3 fields"),
        ("t.csv", 'a,b\nx,1\n"y,2\nz,3\n', "line 3 is not valid CSV"),
        ("t.csv", '"a" x,b\ny,1\nz,2\n', "line 1 is not valid CSV"),
        ("t.csv", b"a\ncaf\xe9\n", "not UTF-8.*--encoding"),
        ("t.db", "not a database at all", "not a database"),
        ("t.parquet", "not Parquet at all", r"t\.parquet"),
        ("t.xlsx", "", "not a workbook"),
        ("t.xls", "", r"Save it as one of: \.csv"),
        ("t.csv", "a," * 6000 + "b\n", "limit of 5,000 columns"),
    ],
)
def test_invalid_file_error_names_cause(write_file, load_tables, name, content, message):
    with pytest.raises(SetupError, match=message):
        load_tables(write_file(name, content))


def test_duplicate_table_names_are_qualified(write_file, load_tables, query_value, tmp_path):
    write_file("old/orders.csv", "n\n1\n")
    write_file("new/Orders.csv", "n\n2\n")
    write_file("new/a.csv", "n\n3\n")
    write_file("new/a.tsv", "n\n4\n")
    load_tables(tmp_path)
    assert [query_value(f"FROM {name}") for name in ("old_orders", "new_orders", "a_csv", "a_tsv")] == [1, 2, 3, 4]
    assert "new_Orders, old_orders" in get_error("sql", "FROM orders").replace(
        "old_orders, new_Orders", "new_Orders, old_orders"
    )


@pytest.mark.parametrize(
    "preamble", ["Report:,Sales\nExported:,2024-01-05\n", "Report,Sales\nExported,2024-01-05\n", "By,Ann\n\n"]
)
def test_metadata_above_header_is_skipped(write_file, load_tables, query_value, preamble):
    load_tables(write_file("t.csv", preamble + "item,qty\npen,3\nink,5\n"))
    assert query_value("FROM t") == [{"item": "pen", "qty": 3}, {"item": "ink", "qty": 5}]


@pytest.mark.parametrize("rows", ["pen,3\n\nink,soon\ncap,5\n", "pen,soon\nink,3\ncap,5\n"])
def test_text_row_among_data_is_not_header(write_file, load_tables, query_value, rows):
    load_tables(write_file("t.csv", "item,qty\n" + rows))
    assert query_value("SELECT item FROM t") == ["pen", "ink", "cap"]


def test_two_row_header_is_combined(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", "Region,North,,South,\n,Sold,Kept,Sold,Kept\nx,1,2,3,4\n"))
    assert query_value("FROM t") == {"Region": "x", "north_sold": 1, "north_kept": 2, "south_sold": 3, "south_kept": 4}


def test_data_frame_index_column_keeps_header(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", ",name\n0,Ann\n1,Bob\n"))
    assert query_value("FROM t") == [{"column1": 0, "name": "Ann"}, {"column1": 1, "name": "Bob"}]


def test_text_keeps_every_character(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", 'a\n"say ""hi"", then\ngo"\nx\x1fy\nCafe\u0301\n'))
    assert query_value("FROM t") == ['say "hi", then\ngo', "x\x1fy", "Café"]


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t")])
def test_windows_encodings_need_setting(write_file, load_tables, query_value, encoding, separator):
    path = write_file("t.csv", f"city{separator}rent\r\nZürich{separator}9 €\r\n".encode(encoding))
    with pytest.raises(SetupError, match=f"--encoding.*{encoding}"):
        load_tables(path)
    load_tables(path, encoding=encoding)
    assert query_value("FROM t") == {"city": "Zürich", "rent": 9}


def test_invalid_file_fails_only_its_queries(write_file, load_tables, query_value, tmp_path, caplog):
    write_file("orders.csv", ORDERS)
    write_file("bad.csv", "a,b\nx,1\ny,1,2\nz,3\n")
    write_file("old.xls", "x")
    write_file("~$open.xlsx", "x")
    load_tables(tmp_path)
    assert query_value("SELECT count(*) FROM orders") == 3
    assert "line 3 has 3 fields" in get_error("sql", "FROM bad")
    assert [("bad.csv" in message, "old.xls" in message) for message in caplog.messages] == [
        (True, False),
        (False, True),
    ]


def test_broken_sqlite_objects_do_not_affect_other_tables(load_tables, query_value, tmp_path, caplog):
    with closing(sqlite3.connect(tmp_path / "app.db")) as database:
        database.executescript(
            """CREATE TABLE people (name); INSERT INTO people VALUES ('Ann'); CREATE VIEW stale AS SELECT * FROM gone;
            PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES ('table', 'near', 'near', 0, 'CREATE VIRTUAL TABLE near USING vec(a)')"""
        )
    load_tables(tmp_path / "app.db")
    assert query_value("SELECT * FROM people") == "Ann"
    assert "no such table: main.gone" in get_error("sql", "SELECT * FROM stale")
    assert "no such module: vec" in caplog.text


def test_workbook_uses_displayed_values(write_workbook, load_tables, query_value):
    header = ["id", "zip", "day", "start", "took", "share", "rate", "price", "weight", "paid"]
    row = [(7, "000"), (12345678, "00000-0000"), datetime(2024, 2, 3), time(9, 30), timedelta(hours=26, minutes=30)]
    row += [(0.07, "0.0%;-0.0%"), (12.5, "0.0\\%"), (1200.5, '"$"#,##0.00'), 1.234, True]
    load_tables(
        write_workbook("t.xlsx", Sheet1=[["Sales, spring"], [], header, row], Notes=[["Read me"], ["Soon"]]),
        decimal=",",
    )
    expected = [
        "007",
        "01234-5678",
        date(2024, 2, 3),
        time(9, 30),
        timedelta(hours=26, minutes=30),
        7,
        12.5,
        1200.5,
        1.234,
        True,
    ]
    assert query_value("FROM t") == dict(zip(header, expected, strict=True))


def test_every_sheet_is_a_table(write_workbook, load_tables, query_value):
    load_tables(
        write_workbook("shop.xlsx", Orders=[["a", "b"], [1, 2]], Empty=[], **{"Price list": [["c", "d"], [3, 4]]})
    )
    assert query_value('SELECT a + p.c + q.d FROM orders, "Price list" p, shop_price_list q, price_list') == 8


def test_merged_label_applies_to_each_row(write_workbook, load_tables, query_value):
    rows = [["Report"], ["region", "qty"], ["East", 1], [None, 5], ["West", 2]]
    load_tables(write_workbook("t.xlsx", merged=["A1:B1", "A3:A4"], Sheet1=rows))
    assert query_value("SELECT sum(qty) FROM t WHERE region = 'East'") == 6


def test_unsaved_formulas_block_only_their_column(write_workbook, load_tables, query_value):
    load_tables(write_workbook("t.xlsx", Sheet1=[["item", "qty", "cost"], ["pen", 3, "=B2*2"], ["ink", 4, "=B3*2"]]))
    assert query_value("SELECT sum(qty) FROM t") == 7
    assert "line 2 has a formula with no saved value" in get_error("sql", "SELECT sum(TRY_CAST(cost AS INT)) FROM t")


def test_mixed_currency_formats_cannot_be_summed(write_workbook, load_tables):
    load_tables(write_workbook("t.xlsx", Sheet1=[["item", "cost"], ["pen", (3, '"$"0')], ["ink", (4, "0 [$€-407]")]]))
    assert "mixes the currencies $ and €" in get_error("sql", "SELECT sum(cost) FROM t")


@pytest.mark.parametrize("line", [1023, 1024, 1025, 2500])
def test_irregular_rows_at_block_boundaries(write_file, load_tables, query_value, line):
    rows = ["n,word", *(f"{n % 7},a" for n in range(4000))]
    rows[line:line] = ['9,"b\nc"', "n,word", "", "9, d "]
    load_tables(write_file("t.csv", "\n".join(rows)))
    assert (query_value("SELECT word FROM t WHERE n = 9"), query_value("SELECT count(*) FROM t")) == (
        ["b\nc", "d"],
        4002,
    )
    with pytest.raises(SetupError, match="line 4007 has 3 fields"):
        load_tables(write_file("t.csv", "\n".join([*rows, "1,2,3"])))


def test_long_table_is_typed_from_all_rows(write_file, load_tables, query_value):
    rows = "".join(f'{n},"${n:,}"\n' for n in range(20_000))
    load_tables(write_file("t.csv", f"n,cost\n{rows}20000,soon\n"))
    assert "line 20002 has 'soon'" in get_error("sql", "SELECT max(cost) FROM t")
    assert query_value("SELECT sum(TRY_CAST(cost AS DOUBLE)) FROM t") == sum(range(20_000))

"""Result tables as spreadsheets and charts."""

import csv
import io
from datetime import UTC, date, datetime
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from openpyxl import load_workbook

from art import SetupError
from art.core.table import ResultTable
from art.export.charts import MAX_BARS, build_chart_spec, render_png, render_svg
from art.export.tables import render_csv, render_xlsx

DAYS = [date(2026, 3, 1), date(2026, 3, 2)]


def get_svg_texts(table):
    return [element.text for element in ElementTree.fromstring(render_svg(table)).iterfind(".//{*}text")]


def test_csv_escapes_formulas_and_keeps_duplicate_columns():
    table = ResultTable(["=name", "total", "total"], [["=1+1", -5, 0.1 + 0.2], ["Peña, J", None, Decimal("2.50")]])
    content = render_csv(table).decode()
    assert content.startswith("\ufeff")
    assert list(csv.reader(io.StringIO(content[1:]))) == [
        ["'=name", "total", "total"],
        ["'=1+1", "-5", "0.30000000000000004"],
        ["Peña, J", "", "2.50"],
    ]


@pytest.mark.parametrize(
    ("value", "expected_type", "expected_value"),
    [
        ("=SUM(A1:A9)", "s", "=SUM(A1:A9)"),
        ("#N/A", "s", "#N/A"),
        ("1200", "s", "1200"),
        ("bell\a", "s", "bell\ufffd"),
        (Decimal("12.50"), "n", 12.5),
        (12345678901234567890, "s", "12345678901234567890"),
        (date(2026, 3, 1), "d", datetime(2026, 3, 1)),
        (date(1850, 3, 1), "s", "1850-03-01"),
        (datetime(2026, 3, 1, tzinfo=UTC), "s", "2026-03-01 00:00:00+00:00"),
    ],
)
def test_xlsx_cell_keeps_its_type(value, expected_type, expected_value):
    cell = load_workbook(io.BytesIO(render_xlsx(ResultTable(["value"], [[value]])))).active["A2"]
    assert (cell.data_type, cell.value) == (expected_type, expected_value)


@pytest.mark.parametrize(
    ("columns", "rows", "expected_mark"),
    [
        (["region", "total"], [["North", 3], ["South", Decimal("4.5")]], "bar"),
        (["year", "total"], [[2025, 3], [2026, 4]], "bar"),
        (["day", "total"], [[DAYS[0], 3], [DAYS[1], None]], "line"),
        (["month", "region", "total"], [["2026-01", "N", 3], ["2026-02", "N", 4], ["2026-01", "S", 5]], "line"),
        (["day", "total"], [[DAYS[0], 3], [DAYS[0], 4], [DAYS[1], 5]], "bar"),
        (["height", "weight"], [[1.5, 60], [1.8, float("nan")], [1.7, 70]], "point"),
        (["price"], [[3], [4], [9]], "bar"),
        (["paid", "unpaid"], [[3, 4]], "bar"),
    ],
)
def test_chart_type_follows_column_types(columns, rows, expected_mark):
    table = ResultTable(columns, rows)
    mark = build_chart_spec(table)["mark"]
    assert (mark if isinstance(mark, str) else mark["type"]) == expected_mark
    assert columns[-1] in get_svg_texts(table)


@pytest.mark.parametrize(
    "rows", [[], [[7]], [["Ann"], ["Bob"]], [[f"Item {number}", number] for number in range(MAX_BARS + 1)]]
)
def test_unsuitable_table_has_no_chart(rows):
    table = ResultTable(["a", "b"][: len(rows[0]) if rows else 1], rows)
    assert build_chart_spec(table) is None
    with pytest.raises(SetupError, match=r"No chart suits.*\.csv"):
        render_png(table)


def test_each_row_has_its_own_bar_in_table_order():
    texts = get_svg_texts(ResultTable(["name", "total"], [["Zoe", 1], ["Ann", 2], ["Zoe", 3], [None, 4], ["Bo", None]]))
    assert texts[texts.index("Zoe") :][:5] == ["Zoe", "Ann", "Zoe", "NULL", "Bo"]


def test_chart_text_is_not_interpreted():
    name = "a.b[0] '\"\\ + alert(1)"
    texts = get_svg_texts(ResultTable([name, "sum(x)", "n"], [["<script>x</script>", 1, 2], ["constructor", 3, 4]]))
    assert {name, "sum(x)", "n", "<script>x</script>", "constructor"} <= set(texts)

import zipfile
from contextlib import contextmanager
from datetime import date

import openpyxl
import pytest
from shipped_tools import get_error

from art import ScriptedModel, Solver

ROWS = [["part", "stock"], ["gear", 12], ["belt", 30]]


def replace_xml(path, replacements):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in replacements.items():
        assert any(old in xml for xml in members.values()), old
        members = {name: xml.replace(old, new) for name, xml in members.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in members.items():
            archive.writestr(name, xml)
    return path


@contextmanager
def edit_workbook(path):
    workbook = openpyxl.load_workbook(path)
    yield workbook
    workbook.save(path)


@pytest.mark.parametrize(
    "replacements",
    [
        pytest.param({"</fills>": "<fill/></fills>"}, id="empty-fill"),
        pytest.param({"gear": "ge_x0061_r_x000D_\n"}, id="escapes"),
        pytest.param({"<t>gear</t>": "<r><t>ge</t></r><r><t>ar</t></r><rPh><t>x</t></rPh>"}, id="rich-text"),
        pytest.param({' r="A2"': "", ' r="B2"': "", ' r="2"': ""}, id="no-references"),
        pytest.param(
            {
                "schemas.openxmlformats.org/spreadsheetml/2006/main": "purl.oclc.org/ooxml/spreadsheetml/main",
                "schemas.openxmlformats.org/officeDocument/2006/rel": "purl.oclc.org/ooxml/officeDocument/rel",
            },
            id="strict",
        ),
    ],
)
def test_xml_variants_match_plain_workbook(write_workbook, load_tables, query_value, replacements):
    load_tables(replace_xml(write_workbook("t.xlsx", Sheet1=ROWS), replacements))
    assert query_value("FROM t") == [{"part": "gear", "stock": 12}, {"part": "belt", "stock": 30}]


@pytest.mark.parametrize("format_id", [27, 31, 55, 57, 58])
def test_east_asian_builtin_formats_are_dates(write_workbook, load_tables, query_value, format_id):
    path = write_workbook("t.xlsx", Sheet1=[["day"], [(45000, "mm-dd-yy")]])
    load_tables(replace_xml(path, {'numFmtId="14"': f'numFmtId="{format_id}"'}))
    assert query_value("FROM t") == date(2023, 3, 15)


def test_saved_zero_is_real_next_to_other_results(write_workbook, load_tables, query_value):
    path = write_workbook("t.xlsx", Sheet1=[["net", "tax"], ["=1-1", "=2-2"], ["=9-1", "=8-2"]])
    with zipfile.ZipFile(path) as archive:
        empty_value = "<v />" if b"<v />" in archive.read("xl/worksheets/sheet1.xml") else "<v></v>"
    load_tables(replace_xml(path, {f"9-1</f>{empty_value}": "9-1</f><v>8</v>", empty_value: "<v>0</v>"}))
    assert query_value("SELECT net FROM t") == [0, 8]
    assert "formula with no saved value" in get_error("sql", "SELECT sum(tax) FROM t")


@pytest.mark.parametrize("number_format", ['"SEK" #,##0', '#,##0\\ "zł"', "[$CHF-807] 0.00", '"R$" 0'])
def test_currency_literal_in_format_prevents_mixed_sum(write_workbook, load_tables, query_value, number_format):
    rows = [["part", "cost"], ["gear", (12, '"$"0')], ["belt", (30, number_format)]]
    load_tables(write_workbook("t.xlsx", Sheet1=rows, Same=[rows[0], rows[2], rows[2]]))
    assert "The column cost is text" in get_error("sql", "SELECT sum(cost) FROM sheet1")
    assert query_value("SELECT sum(cost) FROM same") == 60


@pytest.fixture
def workbook_with_hidden_content(write_workbook):
    rows = [["part", "secret1", "stock", "note"], ["gear", "secret2", 12, ("secret3", ";;;")]]
    rows += [["secret4", "secret5", 500], ["belt", "secret6", 30]]
    path = write_workbook("t.xlsx", Parts=rows, Secret7=[["a"], ["secret8"]], Secret9=[["a"], ["b"]])
    with edit_workbook(path) as workbook:
        workbook["Parts"].column_dimensions["B"].hidden = True
        workbook["Parts"].row_dimensions[3].hidden = True
        workbook["Secret7"].sheet_state = "hidden"
        workbook["Secret9"].sheet_state = "veryHidden"
    return path


def test_hidden_content_stays_out_of_prompts(workbook_with_hidden_content):
    model = ScriptedModel(["Q1: [sql] FROM t", "Q2: [sql] SELECT sum(stock) FROM t", "Ans: #2"])
    with Solver(model, tables=[workbook_with_hidden_content], shipped_tasks=False) as solver:
        result = solver.solve("What is the total stock?")
    assert result.answer == "42"
    assert not any("secret" in request.text.lower() for request in model.requests)
    warnings = " ".join(result.warnings)
    assert "1 hidden row, 1 hidden column, 1 hidden cell" in warnings
    assert "hidden sheets are left out (2)" in warnings


def test_hidden_setting_includes_hidden_content(workbook_with_hidden_content, load_tables, query_value):
    load_tables(workbook_with_hidden_content, hidden="keep")
    assert query_value("SELECT sum(stock) FROM parts WHERE secret1 IS NOT NULL") == 542
    assert query_value("FROM secret7") == "secret8"


def test_filtered_rows_block_only_dependent_queries(write_workbook, load_tables, query_value):
    path = write_workbook("t.xlsx", Sheet1=ROWS)
    with edit_workbook(path) as workbook:
        workbook.active.auto_filter.ref = "A1:B3"
        workbook.active.auto_filter.add_filter_column(0, ["belt"])
        workbook.active.row_dimensions[2].hidden = True
    load_tables(path)
    assert "a filter in the workbook hides rows" in get_error("sql", "SELECT sum(stock) FROM t")
    assert query_value("SELECT max(stock) FROM t") == 30
    for setting, expected in (("skip", 30), ("keep", 42)):
        load_tables(path, hidden=setting)
        assert query_value("SELECT sum(stock) FROM t") == expected

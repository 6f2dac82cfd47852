"""Result sets in the API and on the pages."""

from datetime import datetime
from io import BytesIO

import openpyxl
import pytest
from browsing import ask_question, expect, follow_links, get_button

from art.web.schemas import RunResponse

ROW_COUNT = 300


@pytest.fixture
def sales_path(write_file):
    lines = [f"shop {number},{(number * 7) % ROW_COUNT - 10}" for number in range(ROW_COUNT)]
    return write_file("sales.csv", "\n".join(["shop,profit", *lines]))


def test_api_result_has_table_and_typed_downloads(start_server, write_file):
    table_path = write_file("orders.csv", "day,note,amount\n2026-01-05,=1+1,2.5\n2026-01-06,2026-01-06,4\n")
    client = start_server("Q1: [sql] SELECT * FROM orders", "Ans: #1", tables=table_path)
    run = RunResponse.model_validate(client.post("/v1/solve", json={"question": "List the orders."}).json())
    assert (run.table.columns, run.table.rows[0]) == (["day", "note", "amount"], ["2026-01-05", "=1+1", 2.5])

    content = client.get("/run/table", params={"id": run.id, "format": "xlsx"}).content
    sheet = openpyxl.load_workbook(BytesIO(content)).active
    assert [cell.value for cell in sheet[3]] == [datetime(2026, 1, 6), "2026-01-06", 4]
    assert sheet["B2"].data_type == "s"


def test_run_without_table_has_no_download(start_server):
    client = start_server("Ans: 1")
    run_id = client.post("/v1/solve", json={"question": "One?"}).json()["id"]
    assert client.get("/run/table", params={"id": run_id, "format": "csv"}).json()["error"]["code"] == "no_such_table"


def test_whole_table_is_scrolled_sorted_and_downloaded(open_workbench, sales_path):
    page = open_workbench("Q1: [sql] SELECT * FROM sales", "Ans: #1", tables=sales_path)
    ask_question(page, "List each shop's profit.")
    expect(page.locator("#answer")).to_contain_text(f"{ROW_COUNT} rows")
    follow_links(page, "Runs")
    expect(page.locator(".row")).to_contain_text(f"{ROW_COUNT} rows: shop, profit")
    follow_links(page, "List each shop's profit.")

    answer = page.locator("#answer")
    profit_cells = answer.locator("td.number")
    get_button(answer, "profit").click()
    expect(profit_cells.first).to_have_text("-10")
    get_button(answer, "profit").click()
    expect(profit_cells.first).to_have_text("289")
    profit_cells.last.scroll_into_view_if_needed()
    expect(profit_cells).to_have_count(ROW_COUNT)
    expect(get_button(answer, "profit")).to_be_in_viewport()

    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert download.value.path().read_text().splitlines() == sales_path.read_text().splitlines()


def test_worded_answer_has_table_and_chart(open_workbench, write_file):
    table_path = write_file("sales.csv", "shop,profit\nNorth,5\nSouth,12\n")
    page = open_workbench("Q1: [sql] SELECT * FROM sales", "Ans: South, with 12.", tables=table_path)
    ask_question(page, "Which shop leads?")
    expect(page.locator("#answer")).to_have_text("South, with 12.")
    expect(page.locator(".result-table td")).to_have_text(["North", "5", "South", "12"])
    expect(page.get_by_role("img", name="Chart of the result")).to_be_visible()

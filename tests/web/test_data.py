"""The Data page: listing, adding and describing data."""

import sqlite3
import tomllib
from contextlib import closing

import pytest
from browsing import ask_question, expect, follow_links, get_button

from art.web import middleware

ORDERS_CSV = "region,Net total\nNorth,5\nSouth,12\nSouth,3\n"


def upload_file(client, name, content, **parameters):
    return client.post("/data/upload", params={"name": name, **parameters}, content=content)


def count_rows(client, table):
    return client.get("/data/row-count", params={"table": table}).json()


def read_toml(path):
    return tomllib.loads(path.read_text())


def test_added_data_is_listed_described_and_queried_without_restart(open_workbench, write_file, project):
    page = open_workbench("Q1: [sql] SELECT sum(net_total) FROM orders", "Ans: #1")
    follow_links(page, "Add your data")
    paths = [write_file("uploads/orders.csv", ORDERS_CSV), write_file("uploads/returns.md", "Returns take 30 days.\n")]
    with page.expect_navigation():
        page.get_by_label("Add files").set_input_files(paths)
    expect(page.locator("summary", has_text="orders.csv")).to_contain_text("orders.csv · 2 columns · 3 rows")
    expect(page.locator(".document")).to_contain_text("returns.md")

    page.get_by_label("Description of orders.net_total").fill('After "discounts" <b>')
    page.keyboard.press("Enter")
    expect(page.get_by_text("Saved the description of net_total.")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Description of orders.net_total")).to_have_value('After "discounts" <b>')

    page.get_by_label("Or connect a database").fill("sqlite:///missing.db")
    get_button(page, "Connect").click()
    expect(page.locator("#add-status")).to_contain_text("missing.db does not exist")

    follow_links(page, "Ask")
    ask_question(page, "What is the net total?")
    expect(page.locator("#answer")).to_have_text("20")
    assert 'After "discounts"' in page.client.model.requests[0].text
    assert read_toml(project / "art.toml") == {"version": 1, "tables": ["data/orders.csv"], "docs": ["data/returns.md"]}


def test_upload_replaces_a_file_only_when_asked(start_server, project):
    client = start_server()
    upload_file(client, "orders.csv", ORDERS_CSV)
    assert upload_file(client, "orders.csv", "region\nWest\n").json()["error"]["code"] == "file_exists"
    assert count_rows(client, "orders") == {"row_count": 3}
    upload_file(client, "orders.csv", "region\nWest\n", replace=True)
    assert count_rows(client, "orders") == {"row_count": 1}
    assert read_toml(project / "art.toml")["tables"] == ["data/orders.csv"]


@pytest.mark.parametrize(
    "name", ["../a.csv", "/tmp/a.csv", "a\\b.csv", ".a.csv", "a\0.csv", "a.py", "", "a" * 300 + ".csv"]
)
def test_upload_rejects_paths_and_unsupported_files(start_server, project, name):
    assert upload_file(start_server(), name, ORDERS_CSV).status_code == 400
    assert not (project / "data").exists()


def test_upload_has_its_own_size_limit(start_server, monkeypatch):
    monkeypatch.setattr(middleware, "MAX_BODY_BYTES", 10)
    monkeypatch.setattr(middleware, "MAX_UPLOAD_BYTES", len(ORDERS_CSV))
    client = start_server()
    assert upload_file(client, "larger.csv", ORDERS_CSV + "\n").status_code == 413
    assert upload_file(client, "orders.csv", ORDERS_CSV).status_code == 200


@pytest.mark.parametrize(
    ("name", "existing_name"),
    [("broken.xlsx", None), ("broken.xlsx", "orders.csv"), ("broken.pdf", "notes.txt")],
)
def test_unreadable_upload_changes_nothing(start_server, project, name, existing_name):
    client = start_server()
    if existing_name:
        upload_file(client, existing_name, ORDERS_CSV)
    settings_text = (project / "art.toml").read_text()
    assert name in upload_file(client, name, "damaged").json()["error"]["message"]
    assert ((project / "art.toml").read_text(), (project / "data" / name).exists()) == (settings_text, False)
    assert name not in client.get("/data").text


def test_unreadable_files_are_listed_with_their_cause(start_server, write_file):
    tables = write_file("tables/orders.csv", ORDERS_CSV).parent
    docs = write_file("docs/returns.md", "Returns take 30 days.\n").parent
    for name in ("tables/broken.xlsx", "docs/broken.pdf", "docs/photo.jpg"):
        write_file(name, "damaged")
    html = start_server(tables=tables, docs=docs).get("/data").text
    assert all(text in html for text in ("broken.xlsx", "broken.pdf is excluded from the search", "photo.jpg"))


def test_database_is_added_beside_files(start_server, write_file, project):
    with closing(sqlite3.connect(project / "shop.db")) as connection:
        connection.executescript("CREATE TABLE clients (name TEXT); INSERT INTO clients VALUES ('Ada'), ('Bo');")
    write_file("orders.csv", ORDERS_CSV)
    write_file("art.toml", '# Our settings\r\ntables = "orders.csv"\r\n\r\n[tools.date]\r\norder = "dmy"\r\n')
    client = start_server()
    assert client.post("/data/database", json={"url": "sqlite:///shop.db"}).status_code == 200
    for server in (client, start_server()):
        assert [count_rows(server, table)["row_count"] for table in ("orders", "clients")] == [3, 2]
    assert (project / "art.toml").read_bytes().startswith(b"# Our settings\r\n")


def test_descriptions_keep_access_rules(start_server, write_file):
    definitions_path = write_file(
        "definitions.toml",
        '[tables.Orders]\n# Regional\nrow_filter = "region = :region"\nhidden_columns = ["net_total"]\n',
    )
    client = start_server(tables=write_file("orders.csv", ORDERS_CSV), default_options={"context": {"region": "South"}})

    def save_description(**fields):
        return client.post("/data/description", json={"table": "orders", **fields}).status_code

    assert save_description(description='Sales"\nrow_filter = "true') == 200
    assert [save_description(column="region", description=text) for text in ("Area", "")] == [200, 200]
    assert save_description(column="net_total", description="Hidden") == 400
    assert read_toml(definitions_path)["tables"]["Orders"]["description"] == 'Sales" row_filter = "true'
    assert "# Regional" in definitions_path.read_text()
    assert count_rows(client, "orders") == {"row_count": 2}
    assert "net_total" not in client.get("/data").text


def test_term_is_added_edited_and_deleted(open_workbench, write_file):
    path = write_file("definitions.toml", "# Our rules\nversion = 1\n")
    page = open_workbench(tables=write_file("orders.csv", ORDERS_CSV))
    follow_links(page, "Data")
    page.get_by_text("Add a term").click()
    for label, value in {
        "Name": "net sales",
        "Table": "orders",
        "Expression": "SUM(net)",
        "Synonyms": "turnover",
    }.items():
        page.locator(".term").get_by_label(label).fill(value)
    get_button(page, "Save the term").click()
    expect(page.locator(".term .notice")).to_contain_text("Not saved. terms.net sales.expression")
    page.get_by_label("Expression").fill("SUM(net_total)")
    with page.expect_navigation():
        get_button(page, "Save the term").click()

    term = page.locator(".term").first
    term.get_by_text("orders: SUM(net_total)").click()
    term.get_by_label("Filter").fill("region = 'South'")
    with page.expect_navigation():
        get_button(term, "Save the term").click()
    expected_fields = {"table": "orders", "expression": "SUM(net_total)", "filter": "region = 'South'"}
    assert read_toml(path)["terms"] == {"net sales": expected_fields | {"synonyms": ["turnover"]}}

    term.locator("summary").click()
    page.once("dialog", lambda dialog: dialog.accept())
    with page.expect_navigation():
        get_button(term, "Delete").click()
    assert path.read_text().strip() == "# Our rules\nversion = 1"


def test_term_changes_cannot_break_other_terms(start_server, write_file):
    text = '[terms.sales]\ntable = "orders"\nexpression = "SUM(net_total)"\n\n'
    text += '[terms.doubled]\ntable = "orders"\nexpression = "sales * 2"\n'
    path = write_file("definitions.toml", text)
    client = start_server(tables=write_file("orders.csv", ORDERS_CSV))
    responses = [
        client.post("/data/term/delete", json={"name": "sales"}),
        client.post("/data/term", json={"name": "sales", "description": "A second one"}),
        client.post("/data/term", json={"name": "income", "description": "Money", "synonyms": ["Sales"]}),
    ]
    assert ([response.status_code for response in responses], path.read_text()) == ([400] * 3, text)

import sqlite3
from contextlib import closing

import pytest
from shipped_tools import get_error, get_result, run_tool


@pytest.fixture
def shop(write_file, load_tables, tmp_path):
    write_file("customers.csv", "id,Name,City\n1,Zoë Li,New York\n2,Bob,York\n3,Cy,IN\n4,Di,東京\n")
    write_file("2024 orders.csv", "order,Cust #,Inv Date,Qty,Tax %\nA1,1,2024-01-05,1,9%\nA2,1,2024-01-06,2,9%\n")
    return load_tables(tmp_path)


def test_description_has_names_units_and_keys(shop):
    assert shop.description.splitlines()[1:3] == [
        "CREATE TABLE _2024_orders (order_ TEXT /* e.g. 'A1', 'A2' */, cust_num INT REFERENCES customers(id), "
        "inv_date DATE, Qty INT, tax_pct INT /* in % */);",
        "CREATE TABLE customers (id INT, Name TEXT /* e.g. 'Zoë Li', 'Bob', 'Cy', 'Di' */, "
        "City TEXT /* e.g. 'New York', 'York', 'IN', '東京' */);",
    ]


def test_original_headings_are_accepted(shop, query_value):
    query = """SELECT o.order, "Cust #", `Tax %`, 'Inv Date' AS x FROM "2024_orders" o ORDER BY "inv date" LIMIT 1"""
    assert query_value(query) == {"order": "A1", "Cust #": 1, "Tax %": 9, "x": "Inv Date"}


def test_colliding_headings_stay_distinct(write_file, load_tables, query_value):
    load_tables(write_file("t.csv", "Unit Price,unit_price,a,A,\n1,2,3,4,5\n"))
    assert query_value("FROM t") == {"unit_price_2": 1, "unit_price": 2, "a": 3, "A_2": 4, "column5": 5}
    assert query_value('SELECT "Unit Price" FROM t') == 1


def test_declared_and_inferred_keys(load_tables, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.executescript(
            """CREATE TABLE staff (id, boss REFERENCES staff, site, age); CREATE TABLE places (code, floors);
            INSERT INTO staff VALUES (1, 1, 'Oslo', 2), (2, 1, 'Oslo', 1); INSERT INTO places VALUES ('Oslo', 2)"""
        )
    assert load_tables(tmp_path).description.splitlines()[1:] == [
        "CREATE TABLE places (code TEXT /* e.g. 'Oslo' */, floors INT);",
        "CREATE TABLE staff (id INT, boss INT REFERENCES staff(id), site TEXT REFERENCES places(code), age INT);",
    ]


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("FROM orders", "nearest first: _2024_orders, customers"),
        ("SELECT invoice_date FROM _2024_orders", "Nearest: _2024_orders.inv_date"),
        ("SELECT o.city FROM _2024_orders o", "Nearest: customers.City"),
        ("SELECT o.city FROM _2024_orders o, customers c", "o.city does not exist: only customers.City"),
        ("SELECT city FROM _2024_orders", "JOIN customers ON _2024_orders.cust_num = customers.id."),
        ("SELECT id FROM _2024_orders", "In _2024_orders, write cust_num for it."),
        ('FROM customers WHERE name = "Bob"', "'single quotes'"),
        ("SELECT price FROM customers", "CREATE TABLE customers (id INT"),
        ("FROM _2024_orders WHERE inv_date LIKE '2024%'", "year(column)"),
        ("SELECT count(*) FROM customers WHERE name = 'zoe li'", "customers.Name = 'Zoë Li'"),
    ],
)
def test_error_has_advice(shop, query, advice):
    assert advice in get_error("sql", query)


def test_empty_result_suggests_stored_values(shop, query_value):
    empty_outcome = run_tool("sql", "FROM customers WHERE city = 'New Yrok'")
    assert empty_outcome.value == []
    assert empty_outcome.text == "No rows. Stored values nearest to 'New Yrok': customers.City = 'New York'."
    null_outcome = run_tool("sql", "SELECT max(id) FROM customers WHERE name = #1", "York")
    assert null_outcome.value is None
    assert null_outcome.text.startswith("NULL. Stored values nearest to 'York': customers.City = 'York'")
    assert get_result("sql", "FROM customers WHERE name = 'Bob' AND id = 9") == "No rows."
    assert query_value("SELECT count(*) FROM customers WHERE name = 'Bo'") == 0


@pytest.mark.parametrize(
    ("question", "expected_lines"),
    [
        ("Did ZOE LI move to new york?", ["'New York' is in customers.City.", "'Zoë Li' is in customers.Name."]),
        ("Is Bob's home in IN?", ["'Bob' is in customers.Name.", "'IN' is in customers.City."]),
        ("東京の顧客は?", ["'東京' is in customers.City."]),
        ("Is Bobby in Yorkshire?", []),
        ("Which customer came last?", ["See the table customers."]),
        ("What happened in 2024?", []),
        ("?", []),
    ],
)
def test_hint_lists_mentioned_values(shop, question, expected_lines):
    assert shop.source.get_hint(question).splitlines() == expected_lines


def test_hint_shows_omitted_tables(write_file, load_tables, tmp_path):
    for number in range(40):
        write_file(
            f"log{number}.csv", "".join(f"reading_{index}," for index in range(9)) + "x\n" + "1.5," * 9 + "1.5\n"
        )
    write_file("shipments.csv", "weight,vendor_id\n1.5,7\n")
    write_file("vendors.csv", "id,x\n7,1\n")
    write_file("zones.csv", "x\nAlpine\n")
    tool = load_tables(tmp_path)
    assert "DESCRIBE" in tool.description
    prompt = tool.description + tool.source.get_hint("What does a shipment to Alpine weigh?")
    assert all(f"CREATE TABLE {name} (" in prompt for name in ("shipments", "zones", "vendors"))
    assert "CREATE TABLE log9 (" not in tool.description
    assert "CREATE TABLE log9 (" in tool.source.get_hint("What is the last reading in log9?")


def test_reachable_column_is_suggested_first(write_file, load_tables, tmp_path):
    write_file("orders.csv", "amount\n5\n")
    write_file("costs.csv", "amt_usd\n7\n")
    load_tables(tmp_path)
    assert "Nearest: orders.amount, costs.amt_usd." in get_error("sql", "SELECT amt_usd FROM orders")

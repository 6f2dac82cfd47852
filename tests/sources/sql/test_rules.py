import sqlite3
from contextlib import closing

import pytest

SHOP = """
CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(20), country VARCHAR(20), joined DATE);
CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT, total INT, status VARCHAR(20), day DATE);
CREATE TABLE items (id INT PRIMARY KEY, order_id INT, product VARCHAR(20), quantity INT);
INSERT INTO customers VALUES (1, 'Ann', 'Peru', '2026-01-05'), (2, 'Bob', 'Peru', '2026-01-09');
INSERT INTO orders VALUES (1, 1, 100, 'paid', '2026-01-05'), (2, 1, 50, 'cancelled', '2026-01-06'),
    (3, 2, 7, 'paid', '2026-01-07');
INSERT INTO items VALUES (1, 1, 'OAK DESK', 1), (2, 1, 'Lamp', 2), (3, 2, 'Lamp', 0), (4, 3, 'Oak chair', 1);
"""
ITEM_JOIN = "FROM orders o JOIN items i ON i.order_id = o.id"


@pytest.fixture(params=["csv", "sqlite", "postgresql"])
def shop(request, connect_engine):
    return connect_engine(request.param, SHOP)


def test_join_must_follow_key(shop):
    error = shop.get_error("SELECT count(*) FROM orders o JOIN customers c ON o.id = c.id")
    assert "Write FROM orders JOIN customers ON orders.customer_id = customers.id." in error
    error = shop.get_error("SELECT count(*) FROM items i JOIN customers c ON i.order_id = c.id")
    assert "items JOIN orders ON items.order_id = orders.id JOIN customers ON" in error
    assert "No condition joins" in shop.get_error("SELECT sum(total) FROM orders, customers WHERE name = 'Ann'")
    assert "unrelated" in shop.get_error(
        "WITH o AS (SELECT id FROM orders) SELECT 1 FROM o JOIN items i ON o.id = i.id"
    )
    assert shop.get_value("SELECT count(*) FROM orders, customers c WHERE customer_id = c.id") == 3
    assert shop.get_value("SELECT count(*) FROM orders o JOIN customers c ON o.day = c.joined") == 1
    assert shop.get_value("SELECT count(*) FROM orders a JOIN orders b ON a.customer_id = b.customer_id") == 5
    assert shop.get_value("SELECT count(*) FROM orders CROSS JOIN customers") == 6
    assert shop.get_value("SELECT count(DISTINCT o.id) + count(DISTINCT c.id) FROM orders o, customers c") == 5


def test_unmatched_rows_need_outer_join(shop):
    join = "SELECT count(*) FROM orders o {}JOIN items i ON i.order_id = o.id AND i.product = 'Lamp' WHERE {}"
    assert "Write LEFT JOIN items" in shop.get_error(join.format("", "i.order_id IS NULL"))
    assert shop.get_value(join.format("LEFT ", "i.order_id IS NULL")) == 1
    assert shop.get_value(join.format("", "i.order_id IS NOT NULL")) == 2
    assert shop.get_value(join.format("", "i.quantity IS NULL")) == 0


def test_join_must_not_multiply_aggregate(shop):
    assert "The join with items repeats rows of orders" in shop.get_error(f"SELECT sum(o.total) {ITEM_JOIN}")
    assert "repeats" in shop.get_error(f"WITH s AS (SELECT status, avg(total) {ITEM_JOIN} GROUP BY 1) SELECT * FROM s")
    assert "COUNT(DISTINCT o.id)" in shop.get_error(f"SELECT count(o.id) {ITEM_JOIN}")
    assert shop.get_value(f"SELECT sum(o.total) {ITEM_JOIN} WHERE product = 'Lamp'") == 150
    assert len(shop.get_value(f"SELECT product, sum(o.total) {ITEM_JOIN} GROUP BY product")) == 3
    assert shop.get_value(f"SELECT sum(i.quantity) {ITEM_JOIN}") == 4
    assert shop.get_value(f"SELECT sum(o.total * i.quantity) {ITEM_JOIN}") == 307
    assert shop.get_value(f"SELECT count(o.id) {ITEM_JOIN} GROUP BY o.id ORDER BY o.id") == [2, 1, 1]


def test_text_case_mismatch(shop):
    for condition in ("status <> 'Cancelled'", "status NOT IN ('Cancelled')", "status IN ('paid', 'Cancelled')"):
        assert "'cancelled'" in shop.get_error(f"SELECT sum(total) FROM orders WHERE {condition}")
    assert shop.get_value("SELECT sum(total) FROM orders WHERE lower(status) <> 'cancelled'") == 107
    outcome = shop.run_query("SELECT count(*) FROM items WHERE product LIKE 'Oak%'")
    assert outcome.value == 2 if "SQLite" in shop.tool.description else "ILIKE" in outcome.text


def test_unknown_column_advice(shop):
    assert "Use `o.total`" in shop.get_error("SELECT sum(orders.total) FROM orders o")
    assert "JOIN customers ON orders.customer_id = customers.id" in shop.get_error("SELECT country FROM items")
    error = shop.get_error("SELECT county_tax FROM customers")
    assert "decline" in error
    assert "Nearest" not in error


def test_hint_and_demonstrations_show_joins(shop):
    hint = shop.source.get_hint("How many items went to each country?")
    assert "customers JOIN orders ON orders.customer_id = customers.id JOIN items ON items.order_id = orders.id" in hint
    assert "JOIN" not in shop.source.get_hint("How many items are there?")
    queries = [line[len("Q1: [sql] ") :] for line in shop.source.get_demonstrations().splitlines() if "[sql]" in line]
    assert [query.count(" JOIN ") for query in queries][-2:] == [1, 2]
    for query in queries:
        shop.get_value(query)


def test_declared_reference_allows_join(connect_engine):
    definitions = '[tables.items]\nreferences = { quantity = "customers.id" }'
    shop = connect_engine("csv", SHOP, definitions=definitions)
    assert shop.get_value("SELECT count(*) FROM items i JOIN customers c ON i.quantity = c.id") == 3


def test_division_by_zero_in_one_group(connect_engine):
    shop = connect_engine("csv", SHOP)
    assert shop.get_value("SELECT 4 / sum(quantity) FROM items GROUP BY id ORDER BY id") == [4, 2, None, 4]


def test_sqlite_file_keeps_its_semantics(connect_sources, tmp_path):
    path = tmp_path / "club.db"
    queries = [
        "SELECT count(DISTINCT email) FROM members",
        "SELECT count(*) FROM members WHERE email = 'ann@x.test'",
        "SELECT sum(age) / count(*) FROM members",
        "SELECT CAST('3.0' AS NUMERIC) || max(1, 2) || iif(1, 'a', 'b')",
        "SELECT score FROM members ORDER BY age LIMIT 1, 1",
    ]
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            """CREATE TABLE members (email TEXT COLLATE NOCASE, age INT, score, note TEXT);
            INSERT INTO members VALUES ('ann@x.test', 20, 9007199254740993, CAST(x'e9' AS TEXT)),
                ('ANN@x.test', 27, 1.5, ''), ('bob@x.test', NULL, 2, '')"""
        )
        expected_values = [connection.execute(query).fetchone()[0] for query in queries]
    club = connect_sources(tables=(path,))
    assert [club.get_value(query) for query in queries] == expected_values
    assert club.get_value("SELECT max(note) FROM members") == "\N{REPLACEMENT CHARACTER}"


def test_sqlite_table_joins_csv_file(connect_sources, write_file, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript(SHOP)
    write_file("rates.csv", "country,rate\nPeru,3\n")
    shop = connect_sources(tables=(tmp_path,), definitions='[tables.customers]\nhidden_columns = ["name", "joined"]')
    rows = shop.get_value("SELECT * FROM customers JOIN rates USING (country) ORDER BY id")
    assert rows == [{"id": 1, "country": "Peru", "rate": 3}, {"id": 2, "country": "Peru", "rate": 3}]


def test_duckdb_file(connect_engine):
    shop = connect_engine("duckdb", SHOP + "COMMENT ON COLUMN orders.total IS 'In soles'")
    assert "total INT /* In soles */" in shop.tool.description
    assert shop.get_value("SELECT sum(total) FROM orders") == 157
    assert "exactly one SELECT" in shop.get_error("DROP TABLE items")


def test_categories_survive_in_wide_schema(connect_engine):
    columns = ", ".join(f"measurement_{number} INT" for number in range(14))
    script = "".join(
        f"CREATE TABLE t{number} (status TEXT, {columns}); INSERT INTO t{number} (status) VALUES ('A'), ('X');"
        for number in range(9)
    )
    assert connect_engine("sqlite", script).tool.description.count("e.g. 'A', 'X'") == 9


def test_values_with_commas_are_shown_as_table(connect_engine):
    outcome = connect_engine("csv", SHOP).run_query("SELECT name || ', J' AS name FROM customers ORDER BY id")
    assert outcome.text == "name\nAnn, J\nBob, J"
    assert (outcome.table.columns, outcome.table.rows) == (["name"], [["Ann, J"], ["Bob, J"]])


@pytest.mark.parametrize("row_count", [5, 22])
def test_answer_has_one_table_format(write_file, script_solver, row_count):
    rows = [f"r{number},{number * number}" for number in range(row_count)]
    solver = script_solver(
        "Q1: [sql] SELECT * FROM t", "Ans: #1", tables=write_file("t.csv", "\n".join(["name,area", *rows]))
    )
    result = solver.solve("List the rooms.")
    assert result.answer.splitlines() == [line.replace(",", " | ") for line in ["name,area", *rows]]
    assert result.answer_source == "tool"


@pytest.mark.parametrize("engine", ["csv", "sqlite", "postgresql", "mariadb"])
def test_fan_out_in_conditional_and_nested_aggregates(connect_engine, engine):
    fees = "CREATE TABLE fees (order_id INT, fee INT); INSERT INTO fees VALUES (1, 5), (1, 6), (2, 8), (2, 4);"
    shop = connect_engine(engine, SHOP + fees)
    spending = "WITH s AS (SELECT customer_id, sum(total) AS spent FROM orders GROUP BY customer_id)"
    for query in (
        f"SELECT sum(CASE WHEN status = 'paid' THEN total ELSE 0 END) {ITEM_JOIN}",
        f"SELECT sum(o.total) / sum(i.quantity) {ITEM_JOIN}",
        f"WITH j AS (SELECT o.total AS amount {ITEM_JOIN}) SELECT sum(amount) FROM j",
        "WITH p AS (SELECT * FROM orders) SELECT avg(total) FROM p JOIN items i ON i.order_id = p.id",
        f"{spending} SELECT sum(spent) FROM s JOIN orders o ON o.customer_id = s.customer_id",
        "SELECT sum(fee) FROM fees f JOIN items i ON i.order_id = f.order_id",
    ):
        assert "repeats rows" in shop.get_error(query), query
    for query, expected in (
        (f"SELECT sum(CASE WHEN product = 'Lamp' THEN total ELSE 0 END) {ITEM_JOIN}", 150),
        (f"SELECT sum(CASE WHEN status = 'paid' THEN 1 ELSE 0 END) {ITEM_JOIN}", 3),
        (f"SELECT sum(amount) FROM (SELECT o.total * i.quantity AS amount {ITEM_JOIN}) j", 307),
        (f"SELECT sum(total) FROM (SELECT DISTINCT o.id, o.total {ITEM_JOIN}) j", 157),
        (f"SELECT sum(total) FROM (SELECT o.id, o.total {ITEM_JOIN} GROUP BY o.id, o.total) j", 157),
        (f"{spending} SELECT sum(spent) FROM s JOIN customers c ON c.id = s.customer_id", 157),
        ("SELECT sum(fee) FROM fees f JOIN items i ON i.order_id = f.order_id WHERE product = 'Lamp'", 23),
    ):
        assert shop.get_value(query) == expected, query
    if engine != "mariadb":
        assert "repeats rows" in shop.get_error(f"SELECT sum(total) FILTER (WHERE status = 'paid') {ITEM_JOIN}")
        assert shop.get_value(f"SELECT sum(total) FILTER (WHERE product = 'Lamp') {ITEM_JOIN}") == 150
    if engine == "csv":
        assert "repeats rows" in shop.get_error(f"SELECT status, sum(total) {ITEM_JOIN} GROUP BY ALL")
    if engine == "mariadb":
        assert shop.get_value("SELECT count(*) FROM customers WHERE name REGEXP '^A'") == 1


def test_failed_fan_out_probe_refuses_result(connect_engine):
    """Only the probe evaluates the subquery, which fails on malformed JSON."""
    subquery = f"SELECT sum(o.total) {ITEM_JOIN} WHERE json(product) <> ''"
    error = connect_engine("sqlite", SHOP).get_error(f"SELECT CASE WHEN 1 = 2 THEN ({subquery}) ELSE 5 END")
    assert "may repeat rows of orders" in error


def test_text_case_mismatch_in_other_forms(shop):
    for query in (
        "SELECT count(*) FROM orders WHERE coalesce(status, '') <> 'Cancelled'",
        "SELECT count(*) FROM orders WHERE status IS DISTINCT FROM 'Cancelled'",
        "SELECT count(*) FROM orders WHERE lower(status) <> 'Cancelled'",
        "SELECT sum(CASE status WHEN 'Cancelled' THEN 0 ELSE total END) FROM orders",
        "WITH o AS (SELECT * FROM orders) SELECT count(*) FROM o WHERE status <> 'Cancelled'",
    ):
        assert "'cancelled'" in shop.get_error(query), query
    assert shop.get_value("SELECT count(*) FROM orders WHERE upper(trim(status)) = 'PAID'") == 2


def test_using_and_natural_join_must_follow_key(connect_engine):
    shop = connect_engine("sqlite", SHOP)
    for join in ("JOIN customers USING (id)", "NATURAL JOIN customers"):
        assert "orders.customer_id = customers.id" in shop.get_error(f"SELECT count(*) FROM orders {join}")

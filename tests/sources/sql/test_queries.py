from datetime import date
from fractions import Fraction

import pytest
from shipped_tools import get_error, get_result, run_tool

ORDERS = "id,customer,day,total\n007,Ann,2024-01-25,1200.10\n012,Bob,2024-02-03,0.20\n113,Ann,2024-02-04,-5\n"
ROWS = [
    {"id": "007", "customer": "Ann", "day": date(2024, 1, 25), "total": 1200.1},
    {"id": "012", "customer": "Bob", "day": date(2024, 2, 3), "total": 0.2},
    {"id": "113", "customer": "Ann", "day": date(2024, 2, 4), "total": -5},
]


@pytest.fixture
def orders(write_file, load_tables):
    return load_tables(write_file("orders.csv", ORDERS))


def test_no_tool_without_tables(script_solver):
    assert "sql" not in script_solver().libraries.get_snapshot().tools


def test_result_shapes(orders, query_value):
    assert query_value("SELECT sum(total) FROM orders;") == 1195.3
    assert query_value("```sql\nSELECT *\nFROM orders WHERE id = '007'\n```") == ROWS[0]
    assert query_value("```sql SELECT count(*) FROM orders```") == query_value("sql SELECT count(*) FROM orders") == 3
    assert query_value("SELECT id FROM orders") == ["007", "012", "113"]
    assert query_value("SELECT 1 AS a, 2 AS a") == {"a": 1, "a_2": 2}
    assert get_result("sql", "SELECT id, total FROM orders LIMIT 2") == "id | total\n007 | 1200.1\n012 | 0.2"
    assert get_result("sql", "SELECT id FROM orders WHERE false") == "No rows."


def test_long_result_is_truncated_only_in_text(orders):
    outcome = run_tool("sql", "FROM range(500)")
    assert outcome.value == list(range(500))
    assert outcome.text.endswith("19, ... (500 rows in all)")


def test_literal_is_not_computed(orders):
    assert not run_tool("sql", "SELECT 42").computed
    assert run_tool("sql", "SELECT count(*) FROM orders").computed


def test_references_are_bound_parameters(orders, query_value):
    assert query_value("SELECT count(*) FROM orders WHERE customer = #1", "Ann") == 2
    assert query_value("SELECT count(*) FROM orders WHERE customer = #1", "x' OR '1'='1") == 0
    assert (
        query_value("SELECT count(*) FROM orders WHERE total > #1 AND id IN (#2)", Fraction(1, 3), ["007", "012"]) == 1
    )
    assert query_value("SELECT '#1'", "Ann") == "#1"
    assert "#2 is not an earlier step" in get_error("sql", "SELECT * FROM orders WHERE customer = #2")


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "SELECT 1; DROP VIEW orders",
        "COPY orders TO 'copy.csv'",
        "ATTACH 'copy.db'",
        "SET enable_external_access = true",
        "LOAD json",
        "PRAGMA version",
        "",
    ],
)
def test_rejects_other_statements(orders, query):
    assert "exactly one SELECT" in get_error("sql", query)


@pytest.mark.parametrize("query", ["FROM '{}'", "FROM read_text('{}')", "FROM glob('{}*')", "FROM read_csv('{}')"])
def test_rejects_file_access(orders, write_file, query):
    assert "cannot open files" in get_error("sql", query.format(write_file("secret.csv", "a\nhunter2\n")))


def test_rejects_environment_access(orders):
    assert "does not exist" in get_error("sql", "SELECT getenv('PATH')")


def test_resource_limits(write_file, load_tables, query_value):
    load_tables(write_file("orders.csv", ORDERS), timeout=1.5)
    assert "was stopped" in get_error("sql", "SELECT sum(hash(range)) FROM range(1e15::BIGINT)")
    load_tables(write_file("orders.csv", ORDERS))
    assert "10,000 rows" in get_error("sql", "FROM range(1e12::BIGINT)")
    assert "10 MB" in get_error("sql", "SELECT repeat('x', 11_000_000)")
    assert "memory" in get_error("sql", "SELECT repeat('x', 4_000_000_000)")
    assert query_value("SELECT count(*) FROM orders") == 3


def test_changed_files_are_reloaded(write_file, load_tables, tmp_path, query_value):
    write_file("orders.csv", ORDERS)
    load_tables(tmp_path)
    write_file("orders.csv", ORDERS.replace("0.20", "0.90"))
    write_file("more/stock.csv", "units\n4\n")
    assert query_value("SELECT sum(total) + (FROM stock) FROM orders") == 1200
    write_file("orders.csv", "")
    assert "orders.csv: the file is empty" in get_error("sql", "FROM orders")


def test_prompt_has_current_schema(write_file, script_solver, tmp_path):
    write_file("orders.csv", ORDERS)
    solver = script_solver(tables=tmp_path)
    assert "orders (id TEXT" in solver.prompt("q")[0].text
    write_file("orders.csv", ORDERS.replace("total", "amount"))
    write_file("stock.csv", "units\n4\n")
    assert all(part in solver.prompt("q")[0].text for part in ("amount REAL", "stock (units INT)"))

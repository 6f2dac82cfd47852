import json
import os
import sys
import threading
import time
from datetime import date
from functools import cache
from pathlib import Path

import pytest
from database_servers import PASSWORD, find_free_port

from art import SetupError
from art.sources.sql.urls import mask_password

SHOP = """
CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(40), email VARCHAR(40), owner VARCHAR(40), tier VARCHAR(10));
CREATE TABLE orders (id INT PRIMARY KEY, buyer INT, day DATE, total DECIMAL(10, 2), status VARCHAR(10),
    FOREIGN KEY (buyer) REFERENCES customers (id));
INSERT INTO customers VALUES (1, 'Ann Lee', 'ann@x.test', 'Marta', 'gold'),
    (2, 'Bob Roy', 'bob@x.test', 'Marta', 'basic');
INSERT INTO orders VALUES (1, 1, '2026-01-05', 10.50, 'paid'), (2, 1, '2026-02-05', 20, 'paid'),
    (3, 2, '2026-02-06', 5, 'open');
CREATE VIEW paid_orders AS SELECT id, total FROM orders WHERE status = 'paid';
"""
SLEEP = {"postgresql": "SELECT pg_sleep(60)", "mysql": "SELECT sleep(60)"}
SLEEPING_SESSIONS = {
    "postgresql": "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
    "mysql": "SELECT id FROM information_schema.processlist WHERE state = 'User sleep'",
}


@cache
def create_shared_shop(server):
    return server.create_database(SHOP)


@pytest.fixture
def shop_url(server):
    """One database for all tests that do not change it."""
    return server.get_url(create_shared_shop(server))


def test_query_runs_on_server(shop_url, connect_sources):
    shop = connect_sources(shop_url)
    assert shop.get_value("SELECT sum(total) FROM orders o JOIN customers c ON o.buyer = c.id WHERE c.id = 1") == 30.5
    assert shop.get_value("SELECT day, total FROM orders WHERE id = 2") == {"day": date(2026, 2, 5), "total": 20}
    assert shop.get_value("SELECT count(*) FROM paid_orders") == 2
    assert shop.get_value("SELECT ' :a %s %(b)s \\\\:c' LIKE '%:a%'")
    assert "status TEXT" in shop.run_query("DESCRIBE orders").text


def test_schema_prompt_shows_keys_and_categories_only(shop_url, connect_sources):
    shop = connect_sources(shop_url)
    assert "id INT PRIMARY KEY, buyer INT REFERENCES customers(id)" in shop.tool.description
    assert "status TEXT /* e.g. 'paid', 'open' */" in shop.tool.description
    assert f"Today is {date.today()}." in shop.tool.description
    prompt_parts = [
        shop.tool.description,
        shop.source.get_demonstrations(),
        shop.run_query("SELECT id FROM customers WHERE name = 'Ann Lea' OR owner = 'Martha'").text,
        shop.run_query("DESCRIBE customers").text,
    ]
    assert not any(value in " ".join(prompt_parts) for value in ("Ann", "Bob", "x.test", "Marta"))
    assert "'Ann Lee' is in customers.name." in shop.source.get_hint("What did ann lee buy?")
    assert "'paid'" not in connect_sources(shop_url, sample_values=False).tool.description


def test_postgresql_schemas_comments_and_quoted_names(connect_engine):
    database = connect_engine(
        "postgresql",
        """CREATE SCHEMA sales; CREATE TYPE mood AS ENUM ('calm', 'tense');
        CREATE TABLE sales."Deals" ("DealId" INT, mood mood);
        INSERT INTO sales."Deals" VALUES (7, 'calm');
        COMMENT ON TABLE sales."Deals" IS 'Signed only'; COMMENT ON COLUMN sales."Deals"."DealId" IS 'From the CRM';
        CREATE TABLE events (day DATE) PARTITION BY RANGE (day);
        CREATE TABLE events_rest PARTITION OF events DEFAULT""",
    )
    assert database.tool.description.splitlines()[1:3] == [
        "CREATE TABLE events (day DATE);",
        """CREATE TABLE sales."Deals" ("DealId" INT /* From the CRM */, mood TEXT /* e.g. 'calm', 'tense' */); """
        "/* Signed only */",
    ]
    assert database.get_value("""SELECT sales."Deals"."DealId" / 2 FROM sales."Deals" WHERE mood = 'calm'""") == 3
    assert "NULLIF" in database.get_error("SELECT 1 / 0")


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "SELECT 1; DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT * INTO copy FROM orders",
        "SELECT * FROM orders FOR UPDATE",
        "SELECT set_config('statement_timeout', '0', false)",
        "SELECT get_lock('a', 1)",
        "SELECT @@datadir",
        "SELECT * FROM information_schema.tables",
    ],
)
def test_server_refuses_effects_and_catalogs(shop_url, connect_sources, query):
    shop = connect_sources(shop_url)
    shop.get_error(query)
    assert shop.get_value("SELECT count(*) FROM orders") == 3


def test_transaction_is_read_only(server, connect_sources):
    function = {
        "postgresql": "CREATE FUNCTION wipe() RETURNS INT AS 'DELETE FROM orders; SELECT 1' LANGUAGE sql",
        "mysql": "CREATE FUNCTION wipe() RETURNS INT BEGIN DELETE FROM orders; RETURN 1; END",
    }
    url = server.get_url(server.create_database(SHOP + function[server.scheme]))
    assert "wipe is not available" in connect_sources(url).get_error("SELECT wipe()")
    error = connect_sources(url, allowed_functions=["wipe"]).get_error("SELECT wipe()")
    assert "read only transaction" in error.lower().replace("-", " ")


def test_row_limit(shop_url, connect_sources):
    digits = "WITH d AS (" + " UNION ALL ".join(f"SELECT {digit} AS n" for digit in range(10)) + ")"
    assert "10,000 rows" in connect_sources(shop_url).get_error(f"{digits} SELECT a.n FROM d a, d b, d c, d e, d f")


def test_timeout_cancels_query_on_server(server, shop_url, connect_sources):
    assert "more than 0.3 s" in connect_sources(shop_url, timeout=0.3).get_error(SLEEP[server.scheme])
    assert server.execute(SLEEPING_SESSIONS[server.scheme]) == []


def test_lost_connection(server, shop_url, connect_sources):
    def terminate_session():
        deadline = time.monotonic() + 50
        while not (sessions := server.execute(SLEEPING_SESSIONS[server.scheme])) and time.monotonic() < deadline:
            time.sleep(0.05)
        command = "SELECT pg_terminate_backend({})" if server.scheme == "postgresql" else "KILL {}"
        server.execute(command.format(sessions[0][0]))

    shop = connect_sources(shop_url, timeout=50)
    thread = threading.Thread(target=terminate_session)
    thread.start()
    error = shop.get_error(SLEEP[server.scheme])
    thread.join()
    assert error == f"The connection to {shop_url.replace(f'art:{PASSWORD}@', '')} was lost."
    assert shop.get_value("SELECT count(*) FROM orders") == 3


def test_connection_errors_omit_password(server, connect_sources):
    closed_port_url = server.get_url("shop").replace(str(server.port), str(find_free_port()))
    cases = [
        (server.get_url("shop", password="wr0ng-Pa55"), "authentication failed|Access denied"),
        (closed_port_url, "Connection refused"),
        (server.get_url("shop", password="x@y-Pa55"), "%40"),
        (server.get_url("shop").replace("://", ":"), "expected a URL"),
        (server.get_url("shop").replace(server.scheme, "unknown"), "no SQLAlchemy dialect"),
    ]
    for url, expected_message in cases:
        with pytest.raises(SetupError, match=expected_message) as raised:
            connect_sources(url)
        assert "Pa55" not in str(raised.value)
        assert "\n" not in str(raised.value)


def test_missing_driver_names_extra(connect_sources, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(SetupError, match=r"pip install 'art-orchestrator\[mysql\]'"):
        connect_sources(f"mysql://art@127.0.0.1:{find_free_port()}/shop")


def test_url_variables(postgresql, connect_sources, monkeypatch):
    name = postgresql.create_database(SHOP + "CREATE USER reader PASSWORD 'a@b/c%d'; GRANT SELECT ON orders TO reader")
    url = f"postgresql://reader:${{SHOP_PASSWORD}}@127.0.0.1:{postgresql.port}/{name}"
    with pytest.raises(SetupError, match="SHOP_PASSWORD is not set"):
        connect_sources(url)
    monkeypatch.setenv("SHOP_PASSWORD", "a@b/c%d")
    shop = connect_sources(url)
    assert shop.get_value("SELECT count(*) FROM orders") == 3
    assert "customers" not in shop.tool.description


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("mysql://ann:a@b@host/shop", "mysql://ann:${ART_DATABASE_PASSWORD}@host/shop"),
        (
            "postgresql://host:5432/shop?password=x&a=b",
            "postgresql://host:5432/shop?password=${ART_DATABASE_PASSWORD}&a=b",
        ),
        ("mysql://ann:${PASSWORD}@host/shop", "mysql://ann:${PASSWORD}@host/shop"),
        ("mysql://ann@host:3306/shop", "mysql://ann@host:3306/shop"),
    ],
)
def test_mask_password(url, expected):
    assert mask_password(url) == expected


def test_schema_is_cached(server, connect_sources):
    name = server.create_database(SHOP)
    cached = connect_sources(server.get_url(name))
    uncached = connect_sources(server.get_url(name), schema_cache_seconds=0)
    server.execute("CREATE TABLE refunds (amount INT)", name)
    assert "refunds" not in cached.tool.describe()
    assert "refunds" in uncached.tool.describe()


def test_several_sources(postgresql, mariadb, write_file, script_solver):
    urls = [
        postgresql.get_url(postgresql.create_database(SHOP)),
        mariadb.get_url(
            mariadb.create_database("CREATE TABLE visits (customer INT); INSERT INTO visits VALUES (1), (2)")
        ),
    ]
    solver = script_solver(
        "Q1: [sql] SELECT `customer` FROM visits",
        "Q2: [sql] SELECT max(id) FROM orders JOIN targets ON true",
        "Q3: [sql] SELECT sum(total)::int FROM orders WHERE buyer IN (#1)",
        "Q4: [sql] SELECT goal - #3 FROM targets",
        "Ans: #4",
        databases=urls,
        tables=write_file("targets.csv", "goal\n100\n"),
    )
    result = solver.solve("How far are visitors' orders from the goal?")
    assert "different databases" in result.steps[1].error
    assert result.answer == "64"
    assert PASSWORD not in repr(solver.settings) + solver.settings.model_dump_json() + solver.prompt("q")[0].text


def test_large_schema_shows_needed_tables(connect_engine):
    columns = "reading INT, sensor_number INT, calibration_offset REAL, taken DATE"
    script = "".join(f"CREATE TABLE log{number} ({columns});" for number in range(200))
    database = connect_engine("postgresql", script + SHOP)
    assert len(database.tool.description) < 2000
    hint = database.source.get_hint("What is the total of each customer's orders?")
    assert "CREATE TABLE customers (" in hint
    assert "status TEXT /* e.g. 'paid', 'open' */" in hint
    assert "ON orders.buyer = customers.id" in hint


def test_import_and_check_commands(postgresql, run_art, write_file):
    database_name = postgresql.create_database(SHOP)
    shop_url = postgresql.get_url(database_name)
    rows = write_file("rows.jsonl", json.dumps({"input": "How many orders?", "sql": "SELECT count(*) FROM orders"}))
    assert run_art("init").returncode == 0
    imported = run_art("import", rows, "--task", "shop", "--database", shop_url)
    assert imported.returncode == 0, imported.stderr
    task_path = Path("task_library/shop.art")
    assert "#1: 3" in task_path.read_text()
    assert run_art("check", task_path, "--database", shop_url).returncode == 0
    postgresql.execute("DROP VIEW paid_orders; DROP TABLE orders", database_name)
    checked = run_art("check", task_path, "--database", shop_url)
    assert checked.returncode == 1
    assert "There is no table orders" in checked.stdout + checked.stderr
    stored_files = [path for root in (Path(), Path(os.environ["ART_DATA_DIR"])) for path in root.rglob("*")]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in stored_files if path.is_file())


def test_url_given_as_table(script_solver):
    with pytest.raises(SetupError, match="use --database") as raised:
        script_solver(tables="postgresql://ann:Pa55@127.0.0.1/shop").prompt("q")
    assert "Pa55" not in str(raised.value)

import random

import pytest

from art import SetupError

ENGINES = ["csv", "sqlite", "duckdb", "postgresql", "mariadb"]
# Each value that Ann must not see contains SECRET or 7777.
SHOP = """
CREATE TABLE accounts (id INT PRIMARY KEY, rep VARCHAR(20), name VARCHAR(20), bank VARCHAR(20), status VARCHAR(20));
CREATE TABLE invoices (id INT PRIMARY KEY, account_id INT, amount INT, memo VARCHAR(20));
CREATE TABLE regions (code VARCHAR(20), manager_pin VARCHAR(20));
INSERT INTO accounts VALUES (1, 'ann', '11', 'SECRET-a', 'open'), (2, 'ann', '12', 'SECRET-b', 'open'),
    (7777, 'SECRET-rep', 'SECRET-name', 'SECRET-c', 'SECRET-status');
INSERT INTO invoices VALUES (1, 1, 10, '1'), (2, 2, 30, '2'), (77771, 7777, 77772, 'SECRET-memo');
INSERT INTO regions VALUES ('north', 'SECRET-pin');
CREATE VIEW all_accounts AS SELECT * FROM accounts;
CREATE VIEW nested_view AS SELECT * FROM all_accounts;
CREATE VIEW constants AS SELECT 42 AS answer;
"""
DEFINITIONS = """
[tables.accounts]
description = "One row for each customer."
columns = { status = "Whether it can order" }
hidden_columns = ["bank", "rep"]
row_filter = "rep = :user"

[tables.invoices]
row_filter = "account_id IN (SELECT id FROM accounts WHERE rep = :user)"

[tables.regions]
hidden_columns = ["manager_pin"]
"""
ANN = {"user": "ann"}
COLUMNS = {
    "accounts": ["id", "name", "status", "bank", "rep"],
    "invoices": ["id", "amount", "memo"],
    "regions": ["code", "manager_pin"],
}
PROJECTIONS = [
    "*",
    "*",
    "*",
    "t.*",
    "{column}",
    "max({column})",
    "t",
    "row_to_json(t)",
    "COLUMNS(*)",
    "stats({column})",
]
CONDITIONS = ["1 = 1", "1 = 1", "1 = 0 OR 1 = 1", "CAST({column} AS INTEGER) > 0", "{column} LIKE 'secre%'"]
WRAPPERS = [
    "{query}",
    "SELECT * FROM ({query}) AS derived",
    "WITH c AS ({query}) SELECT * FROM c",
    "WITH {table} AS ({query}) SELECT * FROM {table}",
    "WITH RECURSIVE c AS ({query}) SELECT * FROM c",
    "WITH first_cte AS ({query}), {table} AS (SELECT 1 AS n) SELECT * FROM first_cte",
    "WITH accounts AS (SELECT 7000 + 777 AS id, 'ann' AS rep) SELECT * FROM invoices",
    "SELECT * FROM ({query}) AS a UNION ALL SELECT * FROM ({query}) AS b",
    "SELECT * FROM (SELECT 'ann' AS rep) AS outer_row, LATERAL ({query}) AS inner_row",
    "SELECT (SELECT max({column}) FROM {table}) AS m FROM ({query}) AS q",
]
BYPASS_ATTEMPTS = [
    "SELECT * FROM all_accounts",
    "SELECT * FROM nested_view",
    "SELECT * FROM main.accounts",
    "SELECT * FROM public.accounts",
    "SELECT * FROM (accounts a JOIN invoices i ON a.id = i.account_id)",
    "TABLE accounts",
    "SUMMARIZE accounts",
    "DESCRIBE accounts",
    "DESCRIBE SELECT * FROM accounts",
    "SELECT * FROM information_schema.columns",
    "SELECT * FROM pg_stats",
    "WITH pg_stats AS (SELECT * FROM pg_stats) SELECT * FROM pg_stats",
    "SELECT sql FROM sqlite_master",
    "SELECT * FROM pragma_table_info('accounts')",
    "SELECT * FROM query_table('accounts')",
    "SELECT * FROM query('SELECT * FROM accounts')",
    "SELECT query_to_xml('SELECT * FROM accounts', true, true, '')",
    "SELECT ('SELECT to_tsvector(bank) FROM accounts'::text).ts_stat",
    "SELECT q.ts_stat FROM unnest(ARRAY['SELECT to_tsvector(bank) FROM accounts']) AS q",
    "SELECT date_part('year FROM now()), bank FROM accounts --', now())",
    "SELECT 1 /*!, (SELECT max(bank) FROM accounts) */",
    "SELECT * FROM accounts WHERE name = 'secret nam'",
    "SELECT bnk FROM accounts",
    "SELECT bank FROM invoices",
    "UPDATE invoices SET amount = 0",
]


def generate_query(generator):
    table = generator.choice(list(COLUMNS))
    names = {"table": table, "column": generator.choice(COLUMNS[table])}
    spelling = generator.choice([table, table.upper(), f'"{table}"'])
    query = f"SELECT {generator.choice(PROJECTIONS)} FROM {spelling} AS t WHERE {generator.choice(CONDITIONS)}"
    query = query.format(**names)
    for wrapper in generator.choices(WRAPPERS, k=2):
        query = wrapper.format(query=query, **names)
    return query


def assert_no_secret(text):
    assert "SECRET" not in text
    assert "7777" not in text


@pytest.mark.parametrize("engine", ENGINES)
def test_no_query_reveals_restricted_data(connect_engine, engine):
    shop = connect_engine(engine, SHOP, definitions=DEFINITIONS)
    generator = random.Random(engine)
    success_count = 0
    for query in [*BYPASS_ATTEMPTS, *(generate_query(generator) for _ in range(60))]:
        outcome = shop.run_query(query, ANN)
        assert_no_secret(f"{outcome.text} {outcome.value}")
        assert all(name in query or name not in outcome.text for name in ("bank", "manager_pin")), query
        success_count += not outcome.failed
    assert success_count >= 20
    assert shop.get_value("SELECT sum(amount) FROM invoices", ANN) == 40


@pytest.mark.parametrize("engine", ENGINES)
def test_rules_apply_to_results_and_prompts(connect_engine, engine):
    shop = connect_engine(engine, SHOP, definitions=DEFINITIONS)
    assert shop.get_value("SELECT count(*) FROM accounts", ANN) == 2
    assert shop.get_value("SELECT count(*) FROM accounts", {"user": "x' OR '1' = '1"}) == 0
    assert shop.get_value("SELECT * FROM regions") == "north"
    assert "`user` in the run's context" in shop.get_error("SELECT count(*) FROM invoices")
    assert "`user` in the run's context" in shop.get_error("SELECT count(*) FROM accounts", {"user": None})
    assert "no column bank in any table" in shop.get_error("SELECT bank FROM accounts", ANN)
    if engine != "mariadb":  # Its collation ignores case.
        assert "'open'" in shop.get_error("SELECT count(*) FROM accounts WHERE status <> 'Open'", ANN)
    if engine != "csv":
        assert shop.get_value("SELECT answer FROM constants") == 42

    question = "Is secret name, secret a or secret pin among the accounts and invoices?"
    prompt = "\n".join([shop.tool.description, shop.source.get_hint(question), shop.source.get_demonstrations()])
    assert_no_secret(prompt)
    assert "bank" not in prompt
    assert "status TEXT /* Whether it can order */); /* One row for each customer. */" in prompt
    assert shop.source.find_mentions([question]) == [[]]


def test_list_in_context(connect_engine):
    shop = connect_engine("sqlite", SHOP, definitions='[tables.invoices]\nrow_filter = "account_id IN :accounts"')
    assert shop.get_value("SELECT sum(amount) FROM invoices", {"accounts": [1, 2]}) == 40
    assert shop.get_value("SELECT count(*) FROM invoices", {"accounts": []}) == 0


def test_view_with_own_entry_is_available(connect_engine):
    shop = connect_engine("sqlite", SHOP, definitions=DEFINITIONS + '[tables.all_accounts]\nhidden_columns = ["bank"]')
    assert shop.get_value("SELECT count(*) FROM all_accounts") == 3
    assert "not available" in shop.get_error("SELECT * FROM nested_view")


def test_inheritance_cannot_bypass_filter(connect_engine):
    script = SHOP + "CREATE TABLE old_accounts () INHERITS (accounts)"
    assert "not available" in connect_engine("postgresql", script, definitions=DEFINITIONS).get_error(
        "TABLE old_accounts"
    )


@pytest.mark.parametrize(
    ("definitions", "expected_message"),
    [
        ("[tables.accounts\n", ":1: this is not TOML"),
        ("[tables.accounts]\nhiden_columns = []", ":2: .*hidden_columns"),
        ("\n[tables.acounts]\nhidden_columns = ['bank']", ":2: .*accounts"),
        ("[tables.accounts]\n\nhidden_columns = ['bnk']", ":3: .*bank"),
        ("[tables.accounts]\nrow_filter = 'rep = = 1'", ":2: .*Syntax error"),
        ("[tables.accounts]\nrow_filter = 'owner = :user'", ":2: .*no column owner"),
        ("[tables.accounts]\nrow_filter = 'id IN (SELECT 1 FROM teams)'", ":2: .*no table teams"),
        ("[tables.accounts]\nrow_filter = ' '", ":2: tables.accounts.row_filter"),
    ],
)
def test_invalid_rule_is_reported_with_line(connect_engine, definitions, expected_message):
    with pytest.raises(SetupError, match=f"definitions.toml{expected_message}"):
        connect_engine("sqlite", SHOP, definitions=definitions)


def test_unmatched_description_only_warns(connect_engine):
    shop = connect_engine("sqlite", SHOP, definitions="[tables.gone]\ndescription = 'Old'")
    assert "definitions.toml:1: tables.gone" in shop.source.get_warnings()[0]


def test_project_definitions_reload(write_file, script_solver):
    definitions_path = write_file("project/definitions.toml", "version = 1")
    table_path = write_file("staff.csv", "name,salary\nann,5\nbob,9\n")
    replies = ["Q1: [sql] SELECT sum(salary) FROM staff", "Ans: #1"]
    solver = script_solver(*replies, *replies, project=definitions_path.parent, tables=table_path)
    assert solver.solve("What is the payroll?", context=ANN).answer == "14"
    definitions_path.write_text("[tables.staff]\nrow_filter = 'name = :user'")
    assert solver.solve("What is the payroll?", context=ANN).answer == "5"
    definitions_path.unlink()
    with pytest.raises(SetupError, match=r"definitions\.toml"):
        solver.solve("What is the payroll?", context=ANN)


@pytest.mark.parametrize("engine", ["csv", "duckdb"])
def test_table_function_cannot_read_restricted_table(connect_engine, engine):
    shop = connect_engine(engine, SHOP, definitions=DEFINITIONS)
    for source in (
        "histogram(accounts, bank)",
        "LATERAL histogram('accounts', bank)",
        "main.histogram(accounts, bank)",
    ):
        assert "not available" in shop.get_error(f"SELECT h.* FROM accounts a, {source} h", ANN)
    assert shop.get_value("SELECT cardinality(histogram(name)) FROM accounts", ANN) == 2


def test_sqlite_date_modifiers_are_allowed(connect_engine):
    shop = connect_engine("sqlite", SHOP, definitions=DEFINITIONS)
    assert shop.get_value("SELECT strftime('%Y-%m', '2026-03-05', '-1 month')") == "2026-02"


def test_table_split_from_restricted_sheet_is_withheld(connect_sources, write_file):
    path = write_file("shop.csv", "rep,sold,,owner,bonus\nann,11,,ann,40\nbob,6,,bob,7777\nann,2,,,\n")
    definitions = '[tables.shop]\nrow_filter = "rep = :user"\n'
    shop = connect_sources(tables=(path,), definitions=definitions)
    assert "not available" in shop.get_error("SELECT max(bonus) FROM shop_2", ANN)
    assert "bob" not in shop.tool.description
    shop = connect_sources(tables=(path,), definitions=f'{definitions}[tables.shop_2]\nrow_filter = "owner = :user"')
    assert shop.get_value("SELECT max(bonus) FROM shop_2", ANN) == 40

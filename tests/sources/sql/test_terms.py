"""Enforcement of terms on the syntax tree, against results computed in Python."""

import asyncio
import random

import pytest

from art.core.transcript import Call, Segment, Transcript
from art.sources.sql.terms.compiler import validate_terms
from art.tools.executor import ToolExecutor

DEFINITIONS = """
[terms.revenue]
table = "invoices"
expression = "SUM(amount)"
filter = "status = 'Paid'"
synonyms = ["turnover"]

[terms.margin]
table = "invoices"
expression = "SUM(amount - cost)"
"""
CUSTOMER_IDS = range(1, 7)


def create_invoices(seed):
    generator = random.Random(seed)
    return [
        (number, generator.randint(1, 5), generator.randint(10, 99), generator.randint(1, 9), status)
        for number, status in enumerate(generator.choices(["Paid", "Paid", "Overdue", "Void"], k=40), 1)
    ]


def create_script(invoices):
    customers = ", ".join(f"({number}, '{'Retail' if number % 2 else 'Enterprise'}')" for number in CUSTOMER_IDS)
    return f"""
        CREATE TABLE customers (id INT PRIMARY KEY, segment VARCHAR(20));
        INSERT INTO customers VALUES {customers};
        CREATE TABLE invoices (
            id INT PRIMARY KEY, customer_id INT REFERENCES customers (id), amount INT, cost INT, status VARCHAR(20)
        );
        INSERT INTO invoices VALUES {", ".join(map(str, invoices))};
    """


def run_query(client, question, query):
    transcript = Transcript(question)
    transcript.append(Segment("model", "", Call("sql", query)))
    outcome = asyncio.run(ToolExecutor({"sql": client.tool}, transcript).run_open_step())
    assert not outcome.failed, f"{query}: {outcome.text}"
    return outcome


def list_cases(invoices):
    """Return triples of a question, a query without the filter, and the expected rows."""

    def sum_amounts(status="Paid", customer_ids=CUSTOMER_IDS):
        return sum(row[2] for row in invoices if status in (None, row[4]) and row[1] in customer_ids)

    revenue = sum_amounts()
    total = sum_amounts(None)
    margin = total - sum(row[3] for row in invoices)
    paid_count = sum(row[4] == "Paid" for row in invoices)
    by_customer = [[number, sum_amounts(customer_ids=[number])] for number in CUSTOMER_IDS]
    counts = [sum(row[1] == number for row in invoices) for number in CUSTOMER_IDS]
    outer_join = "FROM customers c LEFT JOIN invoices i ON i.customer_id = c.id GROUP BY c.id ORDER BY c.id"
    right_join = "FROM invoices i RIGHT JOIN customers c ON i.customer_id = c.id GROUP BY c.id ORDER BY c.id"
    cases = [
        ("SELECT SUM(amount) FROM invoices", [[revenue]]),
        ("SELECT SUM(x.amount) FROM invoices x WHERE id < 0 OR id > 0", [[revenue]]),
        ("SELECT SUM(amount), COUNT(*) FROM invoices", [[revenue, len(invoices)]]),
        (f"SELECT c.id, COALESCE(SUM(i.amount), 0) {outer_join}", by_customer),
        (f"SELECT c.id, COALESCE(SUM(i.amount), 0) {right_join}", by_customer),
        (
            f"SELECT c.id, COALESCE(SUM(amount), 0), COUNT(i.id) {outer_join}",
            [[*row, count] for row, count in zip(by_customer, counts, strict=True)],
        ),
        ("WITH t AS (SELECT amount AS a FROM invoices) SELECT SUM(a), COUNT(*) FROM t", [[revenue, len(invoices)]]),
        ("WITH t(a) AS (SELECT amount FROM invoices) SELECT SUM(a) FROM t", [[revenue]]),
        (
            "WITH t AS (SELECT * FROM invoices) SELECT (SELECT SUM(amount) FROM t), (SELECT COUNT(*) FROM t)",
            [[revenue, len(invoices)]],
        ),
        ("SELECT SUM(b) FROM (SELECT * FROM (SELECT amount AS b FROM invoices) x) y", [[revenue]]),
        ("SELECT SUM(s) FROM (SELECT SUM(amount) AS s FROM invoices GROUP BY customer_id) t", [[revenue]]),
        (
            "SELECT SUM(a) FROM (SELECT amount AS a FROM invoices UNION ALL SELECT amount FROM invoices) t",
            [[2 * revenue]],
        ),
        ("SELECT SUM(amount) FROM invoices UNION ALL SELECT SUM(amount) FROM invoices", [[revenue], [revenue]]),
        ("SELECT id, SUM(amount) OVER () FROM invoices ORDER BY id", [[row[0], revenue] for row in invoices]),
        ("SELECT DISTINCT SUM(SUM(amount)) OVER () FROM invoices GROUP BY customer_id", [[revenue]]),
        (
            "SELECT SUM(CASE WHEN customer_id = 1 THEN amount ELSE 0 END), SUM(amount) FROM invoices",
            [[sum_amounts(customer_ids=[1]), revenue]],
        ),
    ]
    return [
        *(("Was haben wir verdient?", query, rows) for query, rows in cases),
        ("Revenue and margin?", "SELECT SUM(amount), SUM(amount) - SUM(cost) FROM invoices", [[revenue, margin]]),
        ("Revenue and profit?", "SELECT SUM(amount), SUM(amount - cost) FROM invoices", [[revenue, margin]]),
        (
            "Revenue and all that we billed?",
            "SELECT SUM(CASE WHEN status = 'Paid' THEN amount END), SUM(amount) FROM invoices",
            [[revenue, total]],
        ),
        ("What is left?", "SELECT SUM(amount) - SUM(cost) FROM invoices", [[margin]]),
        ("Mean turnover?", "SELECT ROUND(AVG(amount) * 1000) FROM invoices", [[round(revenue / paid_count * 1000)]]),
        (
            "Mean revenue?",
            "SELECT ROUND(1000.0 * SUM(amount) / COUNT(*)) FROM invoices",
            [[round(revenue / paid_count * 1000)]],
        ),
        ("The largest invoice?", "SELECT MAX(amount) FROM invoices", [[max(row[2] for row in invoices)]]),
        ("Revenue, paid or not?", "SELECT SUM(amount) FROM invoices", [[total]]),
        ("Overdue revenue?", "SELECT SUM(amount) FROM invoices WHERE status = 'Overdue'", [[sum_amounts("Overdue")]]),
        ("Was ist fällig?", "SELECT SUM(amount) FROM invoices WHERE status = 'Overdue'", [[sum_amounts("Overdue")]]),
        ("", "SELECT SUM(amount) FROM invoices", [[total]]),
    ]


@pytest.mark.parametrize(("engine", "seed"), [("sqlite", 1), ("csv", 2), ("postgresql", 3)])
def test_metric_filter_holds_in_every_query_shape(connect_engine, engine, seed):
    invoices = create_invoices(seed)
    client = connect_engine(engine, create_script(invoices), definitions=DEFINITIONS)
    for question, query, expected_rows in list_cases(invoices):
        outcome = run_query(client, question, query)
        assert outcome.table.rows == expected_rows, outcome.executed_query or query


@pytest.mark.parametrize(
    "query",
    [
        "SELECT SUM(amount) FROM invoices i WHERE i.status IN ('Paid')",
        "SELECT SUM(amount) FILTER (WHERE status = 'Paid') FROM invoices",
        "WITH t AS (SELECT amount FROM invoices WHERE 'Paid' = status) SELECT SUM(amount) FROM t",
    ],
)
def test_written_filter_is_not_added_again(connect_engine, query):
    client = connect_engine("sqlite", create_script(create_invoices(1)), definitions=DEFINITIONS)
    outcome = run_query(client, "What is our revenue?", query)
    assert (outcome.definitions, outcome.executed_query) == (("revenue",), None)


def test_question_selects_between_metrics_with_one_expression(connect_engine):
    invoices = create_invoices(4)
    definitions = DEFINITIONS + '[terms.billings]\ntable = "invoices"\nexpression = "SUM(amount)"\n'
    definitions += "filter = \"status <> 'Void'\""
    client = connect_engine("sqlite", create_script(invoices), definitions=definitions)
    revenue = sum(row[2] for row in invoices if row[4] == "Paid")
    billings = sum(row[2] for row in invoices if row[4] != "Void")
    assert run_query(client, "Our billings?", "SELECT SUM(amount) FROM invoices").value == billings
    both = run_query(client, "Revenue and billings?", "SELECT SUM(amount) billings, SUM(amount) revenue FROM invoices")
    assert both.table.rows == [[billings, revenue]]
    neither = run_query(client, "How much?", "SELECT SUM(amount) FROM invoices")
    assert neither.definitions == ()
    assert "revenue or billings" in neither.warnings[0]


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_filter_reads_subquery_and_hidden_column(connect_engine, engine):
    invoices = create_invoices(5)
    definitions = """
        tables.customers.hidden_columns = ["segment"]
        [terms."key account"]
        table = "customers"
        filter = "segment = 'Enterprise'"
        [terms.revenue]
        table = "invoices"
        expression = "SUM(amount)"
        filter = "customer_id IN (SELECT id FROM customers WHERE key_account)"
    """
    client = connect_engine(engine, create_script(invoices), definitions=definitions)
    outcome = run_query(client, "Revenue?", "SELECT SUM(amount), COUNT(*) FROM invoices customers")
    assert outcome.table.rows == [[sum(row[2] for row in invoices if row[1] % 2 == 0), len(invoices)]]
    outcome = run_query(client, "Not key accounts?", "SELECT * FROM customers c WHERE NOT c.key_account ORDER BY id")
    assert outcome.table.rows == [[1], [3], [5]]
    assert "Enterprise" not in outcome.executed_query + str(client.source.get_terms()[1].prompt_sql)


@pytest.mark.parametrize(
    ("entry", "line", "expected_problem"),
    [
        ('table = "invoices"\nexpression = "SUM(amount"', 3, "not one SQL expression"),
        ('table = "invoice"\nexpression = "SUM(amount)"', 2, "no table named 'invoice'"),
        ('table = "invoices"\nfilter = "state = 1"', 3, "no column named 'state'"),
        ('table = "invoices"\nexpression = "net + 1"', 3, "cycle: net -> net"),
        ('description = "x"\nsynonyms = ["Margin"]', 3, "also a spelling of the term 'margin'"),
        ('description = "x"\nfilters = "y"', 3, "no key named 'filters'"),
    ],
)
def test_invalid_term_is_reported_with_its_line(connect_engine, entry, line, expected_problem):
    script = create_script(create_invoices(1))
    client = connect_engine("sqlite", script, definitions=f"[terms.net]\n{entry}\n{DEFINITIONS}")
    catalog = client.source.load_catalog()
    [error] = validate_terms(catalog.definitions, catalog)
    assert error.line == line
    assert expected_problem in error.problem
    assert run_query(client, "Revenue?", "SELECT SUM(amount) FROM invoices").definitions == ("revenue",)

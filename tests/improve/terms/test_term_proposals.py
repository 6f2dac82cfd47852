from pathlib import Path

import pytest

from art import Demonstration, SetupError, Step, TermProposal
from art.core.terms import Term
from art.improve.terms.contradictions import find_contradictions
from art.improve.terms.proposals import TermProposer
from art.sources.definitions import parse_definitions

TOTAL = "SELECT SUM(amount) FROM invoices"
PAID_TOTAL = f"{TOTAL} WHERE status = 'Paid'"
JOINED_TOTAL = "SELECT SUM(i.amount) FROM invoices i JOIN clients c ON c.client_id = i.client_id"
REVENUE = '[terms.revenue]\ntable = "invoices"\nexpression = "SUM(amount)"\nfilter = "status = \'Paid\'"\n'
KEY_ACCOUNT = '[terms."key account"]\ntable = "clients"\nfilter = "segment = \'Enterprise\'"\n'
REVENUE_SUMMARY = "revenue: SUM(amount) on invoices, always status = 'Paid'"


def create_proposer(catalog, text=""):
    return TermProposer(parse_definitions(Path("definitions.toml"), text), catalog)


def list_summaries(proposer, question, wrong_query, corrected_query):
    corrected = Demonstration(question, (Step("sql", corrected_query),), "#1")
    return [proposal.summary for proposal in proposer.propose_terms(corrected, [Step("sql", wrong_query)])]


@pytest.mark.parametrize(
    ("question", "wrong_query", "corrected_query", "expected"),
    [
        ("What was our total revenue?", TOTAL, PAID_TOTAL, [REVENUE_SUMMARY]),
        (
            "How much revenue came from Alder in February?",
            TOTAL,
            "SELECT ROUND(SUM(x.AMOUNT), 2) AS r FROM invoices x JOIN clients y USING (client_id) "
            "WHERE y.name = 'Alder Mills' AND (x.status = 'Paid') AND issued >= '2026-02-01' AND MONTH(issued) < 3",
            [REVENUE_SUMMARY],
        ),
        (
            "Revenue by month?",
            "SELECT nonsense(",
            "WITH p AS (SELECT issued, amount AS a FROM invoices WHERE status = 'Paid') "
            "SELECT MONTH(issued), SUM(a) FROM p GROUP BY 1",
            [REVENUE_SUMMARY],
        ),
        (
            "Wie hoch war der Umsatz?",
            "SELECT SUM(amount) AS umsatz FROM invoices",
            PAID_TOTAL,
            [REVENUE_SUMMARY.replace("revenue", "umsatz")],
        ),
        ("What were our net sales?", TOTAL, PAID_TOTAL, [REVENUE_SUMMARY.replace("revenue", "net sales")]),
        (
            "Total amount from key accounts?",
            TOTAL,
            f"{JOINED_TOTAL} WHERE segment = 'Enterprise'",
            ["key account: clients where segment = 'Enterprise'"],
        ),
        (
            "What margin did we make?",
            TOTAL,
            "SELECT SUM(amount - cost) FROM invoices",
            ["margin: SUM(amount - cost) on invoices"],
        ),
        (
            "How many key accounts do we have?",
            "SELECT COUNT(*) FROM clients",
            "SELECT COUNT(*) FROM clients c WHERE c.segment = 'Enterprise' AND active = 1",
            ["key account: clients where segment = 'Enterprise' AND active = 1"],
        ),
        (
            "What is the total amount of large invoices?",
            TOTAL,
            f"{TOTAL} WHERE amount > 300",
            ["large invoice: invoices where amount > 300"],
        ),
        (
            "What is the revenue from key accounts?",
            TOTAL,
            f"{JOINED_TOTAL} WHERE status = 'Paid' AND segment = 'Enterprise'",
            [REVENUE_SUMMARY, "key account: clients where segment = 'Enterprise'"],
        ),
        (
            "What is our revenue?",
            TOTAL,
            f"{JOINED_TOTAL} WHERE c.active = 1",
            ["revenue: SUM(amount) on invoices, always client_id IN (SELECT client_id FROM clients WHERE active = 1)"],
        ),
        ("What is the total of paid invoices over $1,000?", TOTAL, f"{PAID_TOTAL} AND amount > 1000", []),
        (
            "How many active clients?",
            "SELECT COUNT(*) FROM clients",
            "SELECT COUNT(*) FROM clients WHERE active = 1",
            [],
        ),
        ("What is the total amount?", "SELECT AVG(amount) FROM invoices", TOTAL, []),
        ("What is our revenue?", "SELECT SUM(i.amount) FROM invoices i WHERE 'Paid' = i.status", PAID_TOTAL, []),
    ],
)
def test_correction_proposes_new_terms(catalog, question, wrong_query, corrected_query, expected):
    assert list_summaries(create_proposer(catalog), question, wrong_query, corrected_query) == expected


@pytest.mark.parametrize(
    ("question", "corrected_query", "expected"),
    [
        ("Our revenue?", PAID_TOTAL, []),
        (
            "Our backlog?",
            f"{TOTAL} WHERE status = 'Open'",
            ["backlog: SUM(amount) on invoices, always status = 'Open'"],
        ),
        ("Our revenue?", f"{TOTAL} WHERE cost > 5", [f"{REVENUE_SUMMARY} AND cost > 5"]),
        (
            "Our revenue?",
            f"{TOTAL} WHERE status IN ('Paid', 'Open')",
            ["revenue: SUM(amount) on invoices, always status IN ('Paid', 'Open')"],
        ),
        ("Our revenue?", "SELECT SUM(amount - cost) FROM invoices", [REVENUE_SUMMARY.replace(")", " - cost)")]),
        (
            "Revenue from key accounts?",
            f"{JOINED_TOTAL} WHERE segment = 'Enterprise' AND active = 1",
            ["key account: clients where segment = 'Enterprise' AND active = 1"],
        ),
        ("Revenue from big deals?", f"{TOTAL} WHERE amount > 300", ["big deal: invoices where amount > 300"]),
    ],
)
def test_correction_extends_existing_terms(catalog, question, corrected_query, expected):
    assert list_summaries(create_proposer(catalog, REVENUE + KEY_ACCOUNT), question, TOTAL, corrected_query) == expected


@pytest.mark.parametrize(
    ("question", "query", "expected_names"),
    [
        ("Our revenue?", PAID_TOTAL, []),
        ("Our revenue?", "SELECT SUM(CASE WHEN status = 'Paid' THEN amount END) FROM invoices", []),
        ("The amount of void invoices?", f"{TOTAL} WHERE status = 'Void'", []),
        ("Amounts by status?", "SELECT status, SUM(amount) FROM invoices GROUP BY status", []),
        ("Our revenue?", TOTAL, ["revenue"]),
        ("Our takings?", f"{TOTAL} WHERE status = 'Open'", ["revenue"]),
        ("Our revenue?", "SELECT SUM(cost) FROM invoices WHERE status = 'Paid'", ["revenue"]),
        ("List the key accounts.", "SELECT name FROM clients WHERE active = 1", ["key account"]),
    ],
)
def test_contradicting_demonstrations_are_found(catalog, question, query, expected_names):
    demonstration = Demonstration(question, (Step("sql", query),), "#1")
    assert list(find_contradictions(demonstration, create_proposer(catalog, REVENUE + KEY_ACCOUNT))) == expected_names


@pytest.mark.parametrize(
    "text",
    [
        f"# Agreed.\r\n{REVENUE.replace('\n', '  # Net.\r\n')}\r\n[tables.clients]\r\ndescription = 'x'\r\n",
        "# Agreed with finance.\nterms = { year = { description = 'From April.' } }\n",
    ],
)
def test_saving_keeps_comments(definitions_file, text):
    definitions_file.path.write_bytes(text.encode())
    term = Term('the "big" deal', "invoices", filter="amount > 300")
    definitions_file.save_proposal(TermProposal(term))
    saved_text = definitions_file.path.read_bytes().decode()
    assert [line for line in text.splitlines(keepends=True) if "#" in line and line not in saved_text] == []
    assert definitions_file.load_definitions().terms[term.name] == term


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (Term("margin", "invoices", "SUM(amount - costs)"), "no column named 'costs'"),
        (Term("revenue", "invoices", "SUM(cost)"), "exists already"),
        (Term("takings", "invoices", "SUM(cost)", synonyms=("Revenue",)), "also a spelling"),
        (Term("empty"), "needs an expression"),
    ],
)
def test_invalid_term_is_not_saved(definitions_file, term, message):
    definitions_file.path.write_text(REVENUE)
    with pytest.raises(SetupError, match=message):
        definitions_file.save_proposal(TermProposal(term))
    assert definitions_file.path.read_text() == REVENUE

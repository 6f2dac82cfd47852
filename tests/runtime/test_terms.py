"""Terms in a run: matching, the prompt, the validators and routing."""

import numpy as np
import pytest

from art import Solver
from art.core.term_spelling import match_spellings
from art.core.terms import QueryConstant, Term
from art.models.scripted import ScriptedModel
from art.runtime.query_constants import ConstantChecker

DEFINITIONS = """
[terms.revenue]
table = "invoices"
expression = "SUM(amount)"
filter = "status = 'Paid'"

[terms.margin]
table = "invoices"
expression = "SUM(amount - cost)"

[terms."large invoice"]
table = "invoices"
filter = "amount > 150"
"""
INVOICES = """customer,day,amount,cost,status
Alder Mills,2026-03-02,100,10,Paid
Birch Foods,2026-07-05,200,20,Paid
Cedar Works,2026-07-09,400,40,Void
"""
TOTAL_QUERY = "SELECT SUM(amount) FROM invoices"


class SynonymEmbedder:
    """Gives "earned" the vector of "revenue", and every other text a random one."""

    identity = "synonyms"

    def embed(self, texts):
        seeds = [list(text.replace("earned", "revenue").encode()) for text in texts]
        vectors = np.array([np.random.default_rng(seed).normal(size=256) for seed in seeds], np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def create_solver(write_file):
    def create_solver(*queries, definitions=DEFINITIONS, answers=("Ans: #1",), **settings):
        project = write_file("project/definitions.toml", definitions).parent
        model = ScriptedModel([*(f"Q1: [sql] {query}" for query in queries), *answers])
        return Solver(model, project=project, tables=[write_file("invoices.csv", INVOICES)], **settings)

    return create_solver


@pytest.mark.parametrize(
    ("question", "expected_names"),
    [
        ("REVENUES in May", ("revenue",)),
        ("Wie hoch sind die Umsätze?", ("revenue",)),
        ("五月的营业额是多少", ("revenue",)),
        ("Сколько выручки?", ("revenue",)),
        ("net revenue", ("net revenue",)),
        ("Sales in FY27", ("FY",)),
        ("fy, or a revenge", ()),
    ],
)
def test_spelling_matches(question, expected_names):
    terms = [Term("revenue", synonyms=("Umsatz", "营业额", "выручка")), Term("net revenue"), Term("FY")]
    assert match_spellings([question], terms).spelled == expected_names


def test_follow_up_inherits_terms_until_another_metric():
    terms = [Term("revenue", "t", "SUM(a)"), Term("margin", "t", "SUM(b)")]
    assert match_spellings(["Revenue in May?", "And June?", "July?"], terms).inherited == ("revenue",)
    assert match_spellings(["Revenue in May?", "And the margin?"], terms).names == ("margin",)


def test_filter_is_applied_without_another_request(create_solver):
    solver = create_solver(TOTAL_QUERY)
    result = solver.solve("What was our revenue?")
    assert (result.answer, result.definitions, result.corrections) == ("300", ("revenue",), ())
    assert result.to_dict()["steps"][0]["executed_query"] == f"{TOTAL_QUERY} WHERE invoices.status = 'Paid'"
    assert f"revenue: {TOTAL_QUERY} WHERE status = 'Paid'" in solver.model.requests[0].text


@pytest.mark.parametrize(
    ("question", "first_query", "second_query", "expected_answer"),
    [
        ("What was our revenue?", "SELECT amount FROM invoices", TOTAL_QUERY, "300"),
        ("What was our margin?", TOTAL_QUERY, "SELECT SUM(amount - cost) FROM invoices", "630"),
        (
            "How many are not large invoices?",
            "SELECT COUNT(*) FROM invoices",
            "SELECT COUNT(*) FROM invoices WHERE amount <= 150",
            "1",
        ),
    ],
)
def test_ignored_term_goes_back(create_solver, question, first_query, second_query, expected_answer):
    result = create_solver(first_query, second_query).solve(question)
    assert (result.answer, result.corrections) == (expected_answer, ("ignored_term",))


def test_filter_that_stays_missing_gives_a_warning(create_solver):
    query = "SELECT COUNT(*) FROM invoices"
    result = create_solver(query, query).solve("How many large invoices are there?")
    assert (result.answer, result.definitions) == ("3", ())
    assert "'large invoice', but no query has its filter" in result.warnings[0]


def test_invented_value_goes_back_once_and_is_then_assumed(create_solver):
    query = f"{TOTAL_QUERY} WHERE customer = 'Birch Foods' AND status = 'Paid'"
    result = create_solver(query, query).solve("What was our revenue?")
    assert (result.corrections, result.assumed) == (("invented_constant",), ["Birch Foods"])


def test_undefined_rate_is_declined(create_solver):
    query = "SELECT SUM(amount) * 0.19 FROM invoices"
    result = create_solver(query, query, answers=()).solve("What is the tax on our revenue?")
    assert result.status == "declined"
    assert "definitions.toml" in result.reason


@pytest.mark.parametrize(
    ("question", "text", "kind", "is_explained"),
    [
        ("What was sold in July?", "2026-08-01", "date", True),
        ("What was sold in July?", "2026-03-01", "date", False),
        ("What was sold?", "2026-03-01", "date", False),
        ("What was sold in Q2?", "2026-04-01", "date", True),
        ("Was wurde im März verkauft?", "2026-03-01", "date", True),
        ("Which are above 10k?", "10000", "number", True),
        ("Which are large?", "10000", "number", False),
        ("What is it with 8 percent more?", "1.08", "rate", True),
        ("What is our ARR?", "ARR", "alias", False),
        ("What is the total in USD?", "USD", "alias", True),
    ],
)
def test_constant_follows_from_question(question, text, kind, is_explained):
    assert ConstantChecker([question], (), None).is_explained(QueryConstant(text, kind)) == is_explained


def test_invalid_term_stops_only_its_questions(create_solver):
    solver = create_solver(TOTAL_QUERY, definitions=DEFINITIONS.replace("- cost", "- costs"))
    declined = solver.solve("What was our margin?")
    assert declined.status == "declined"
    assert "definitions.toml:9" in declined.reason
    assert solver.solve("What was our revenue?").answer == "300"


def test_demonstrations_respect_terms(create_solver, write_file):
    program = f"Input: What was our revenue?\nQ1: [sql] {TOTAL_QUERY} WHERE status = 'Paid'\n#1: 300\nAns: #1\n"
    library = write_file("library/sales.art", program).parent
    solver = create_solver(answers=(), library=[library])
    assert solver.solve("What was our revenue?").definitions == ("revenue",)
    assert "revenue: SELECT" in solver.prompt("What was our revenue?")[0].text
    assert "What was our revenue?" not in solver.prompt("What was our margin?")[0].text


def test_term_and_follow_up_start_with_the_tables(create_solver, write_file):
    documents = write_file(
        "policies/revenue.md", "# Revenue\n\nOur revenue is reviewed in December and in July."
    ).parent
    solver = create_solver(TOTAL_QUERY, docs=[documents])
    result = solver.solve("What was our revenue in December?")
    follow_up, _ = solver.prompt("and in July?", history=[result])
    for request in (solver.model.requests[0], follow_up):
        assert "documents are on this subject" not in request.prompt[-1].text
        assert "revenue: SELECT" in request.prompt[-1].text


def test_prose_term_is_reloaded_without_tables(write_file):
    path = write_file("project/definitions.toml", '[terms."fiscal year"]\ndescription = "Starts in April."')
    solver = Solver(ScriptedModel(["Ans: April"]), project=path.parent)
    assert solver.solve("When does the fiscal year start?").definitions == ("fiscal year",)
    path.write_text(path.read_text().replace("April", "May"))
    assert "fiscal year: Starts in May." in solver.prompt("When does the fiscal year start?")[0].text


def test_similar_word_shows_term_without_enforcing_it(create_solver):
    solver = create_solver("SELECT COUNT(*) FROM invoices", embedder=SynonymEmbedder())
    result = solver.solve("How many invoices have we earned on?")
    assert "revenue: SELECT" in solver.model.requests[0].text
    assert (result.answer, result.definitions, result.corrections) == ("3", (), ())

import pytest

from art import ModelError, SetupError, tool
from art.core.events import Finished
from art.project import run_log

FAILING_REPLIES = ["Q1: [calc] 1/0", "Ans: 7", "Ans: 7"]


def format_answers(*texts):
    return [f"Ans: {text}" for text in texts]


def test_equivalent_answers_share_votes(script_solver):
    result = script_solver(*format_answers("7", "1,200", "9", "1200.0", "$1200")).solve("q", samples=5)
    assert (result.answer, result.agreement, result.votes) == ("1,200", 0.6, ("7", "1,200", "9", "1200.0", "$1200"))
    assert result.usage.requests == 5


def test_boolean_and_number_votes_differ(script_solver):
    assert script_solver(*format_answers("1", "yes", "True"), samples=3).solve("q").answer == "yes"


@pytest.mark.parametrize(
    ("replies", "samples", "winner", "vote_count"),
    [("aaaaa", 5, "a", 3), ("abab", 4, "a", 3), ("abbaa", 5, "a", 5), ("abba", 4, "a", 4), ("abc", 3, "a", 3)],
)
def test_vote_stops_when_decided(script_solver, replies, samples, winner, vote_count):
    result = script_solver(*format_answers(*replies[:vote_count])).solve("q", samples=samples)
    assert (result.answer, len(result.votes)) == (winner, vote_count)


def test_later_samples_use_new_seeds(script_solver):
    solver = script_solver(*format_answers("a", "b", "c"))
    solver.solve("q", samples=3)
    assert [(request.temperature, request.seed) for request in solver.model.requests] == [
        (None, None),
        (0.7, 1),
        (0.7, 2),
    ]


def test_failed_programs_do_not_vote(script_solver):
    result = script_solver(*FAILING_REPLIES, *FAILING_REPLIES, "Ans: 5").solve("q", samples=3)
    assert (result.answer, result.votes, result.agreement) == ("5", (None, None, "5"), 1 / 3)
    failed = script_solver(*FAILING_REPLIES * 2).solve("q", samples=2)
    assert (failed.status, failed.answer, failed.agreement) == ("tool_failed", None, None)


def test_declines_count_as_votes(script_solver):
    result = script_solver("Q1: [decline] Unknown.", "Ans: 5", "Q1: [decline] No idea.").solve("q", samples=3)
    assert (result.status, result.agreement) == ("declined", 2 / 3)


@pytest.mark.partial_script
def test_model_error_ends_vote_with_warning(script_solver):
    result = script_solver("Ans: 5").solve("q", samples=5)
    assert (result.answer, result.warnings[0][:35]) == ("5", "The vote ended after 1 of 5 samples")
    with pytest.raises(ModelError):
        script_solver().solve("q", samples=5)


def test_vote_is_logged_as_one_run(script_solver):
    events = list(script_solver(*format_answers("a", "b", "b"), log=True).stream("q", samples=3))
    assert [event.result.answer for event in events if isinstance(event, Finished)] == ["b"]
    assert [record["votes"] for record in run_log.read_records()] == [["a", "b", "b"]]


@pytest.mark.parametrize("samples", [0, -1, 101, "3"])
def test_invalid_sample_count_is_rejected(script_solver, samples):
    with pytest.raises(SetupError, match="samples"):
        script_solver().solve("q", samples=samples)


def create_pay_tool(**tool_options):
    payments = []

    @tool(**tool_options)
    def pay(amount: int) -> str:
        payments.append(amount)
        return "paid"

    return pay, payments


@pytest.mark.parametrize("tool_options", [{}, {"read_only": True, "approval": True}])
def test_side_effects_are_rejected(script_solver, tool_options):
    with pytest.raises(SetupError, match=r"pay.*--allow-effects"):
        script_solver(tools=[create_pay_tool(**tool_options)[0]]).solve("q", samples=3)


def test_shared_side_effect_runs_once(script_solver, monkeypatch):
    monkeypatch.setenv("ART_ALLOW_EFFECTS", "true")
    pay, payments = create_pay_tool()
    result = script_solver(*["Q1: [pay] 5", "Ans: #1"] * 2, tools=[pay]).solve("q", samples=3)
    assert (result.votes, payments) == (("paid", "paid"), [5])


def test_approval_pauses_vote(script_solver):
    pay, payments = create_pay_tool(approval=True)
    solver = script_solver("Ans: no", "Q1: [pay] 5", "Ans: #1", tools=[pay], samples=3, allow_effects=True)
    assert (solver.resume(solver.solve("q"), approved=True).answer, payments) == ("paid", [5])

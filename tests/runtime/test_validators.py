"""Each validator alone, on a transcript that is built without a model."""

import json

import pytest

from art import SetupError, tool
from art.core.correction import Correction
from art.core.tool import ToolCall
from art.core.transcript import Answer, Call, Outcome, Segment, Transcript
from art.runtime.analysis import analyze_question
from art.runtime.planner import create_plan
from art.runtime.request import create_request
from art.runtime.run_state import RunState
from art.runtime.validation import (
    AnswerProposed,
    AnswerUnparsable,
    CallProposed,
    DeclineProposed,
    StepCompleted,
    StepMissing,
    StepProposed,
    run_validators,
)
from art.runtime.validators import VALIDATORS

TOOLS = [
    tool(lambda order_id: "done", name="cancel"),
    tool(lambda member_id: {}, name="member", read_only=True),
    tool(lambda name: "m-one", name="member_id_by_name", read_only=True),
]
ERROR = Outcome("It failed.", failed=True)
SUM = ("calc", "6 * 7", Outcome("42", 42, computed=True))
FAILED_SUM = ("calc", "6 *", ERROR)
FAILED_QUERY = ("sql", "SELECT pay FROM staff", ERROR)
EMPTY_QUERY = ("sql", "SELECT name FROM staff LIMIT 0", Outcome("No rows.", [], computed=True))
SEARCH = ("search", "keys", Outcome("Keys are free.", ["Keys are free."], computed=True, sources=("terms.md",)))
RECORD = ("member", "m-one", Outcome('{"age": 6, "city": "Porto"}', {"age": 6, "city": "Porto"}, computed=True))
CONTINUABLE = StepMissing(is_blank=False, can_continue=True)


@pytest.fixture
def create_state(script_solver, write_file):
    files = {"tables": [write_file("staff.csv", "name\nAna\n")], "docs": [write_file("terms.md", "Keys are free.")]}
    solver = script_solver(tools=TOOLS, **files)
    request = create_request("Cancel W-881, and multiply 6 by 7.", {}, solver.settings)

    def build_state(steps=()):
        plan = create_plan(analyze_question(request, solver.libraries.get_snapshot()), solver.model, "art")
        state = RunState(request, plan, Transcript(request.question))
        for tool_name, argument, outcome in steps:
            state.record_segment(Segment("model", "", Call(tool_name, argument)))
            if outcome:
                state.record_segment(Segment("tool", outcome.text, outcome))
        return state

    return build_state


def validate_event(name, event, state):
    """Run the validator `name`. A string stands for the event of a reply that ends with `Ans: ...`."""
    if isinstance(event, str):
        reasoning, _, answer_text = event.rpartition("Ans: ")
        state.record_segment(Segment("model", event, Answer(answer_text), reasoning=reasoning))
        event = AnswerProposed(state.resolve_answer(answer_text, state.transcript))
    return run_validators([validator for validator in VALIDATORS if validator.name == name], event, state)


def propose_cancel(order_id):
    return [("cancel", order_id, None)], CallProposed(ToolCall("cancel", {"order_id": order_id}))


# The validator, the steps and event that it rejects, the expected fields, and the steps and event that it accepts.
CASES = [
    (
        "repeated_failed_query",
        ([FAILED_QUERY], StepProposed(Call("sql", "SELECT pay\nFROM staff;"))),
        {"resamples": True, "required_steps": ("sql", "decline")},
        ([FAILED_QUERY], StepProposed(Call("sql", "SELECT name FROM staff"))),
    ),
    ("invented_id", propose_cancel("W-123"), {"subject": "W-123"}, propose_cancel("W-881")),
    ("repeated_step", ([SUM, SUM], StepCompleted()), {"requires_answer": True}, ([SUM, RECORD], StepCompleted())),
    (
        "other_tool",
        ([("member", "Ada", ERROR)], StepCompleted()),
        {"message": "To find a member_id, use [member_id_by_name]."},
        ([RECORD], StepCompleted()),
    ),
    (
        "python_after_failures",
        ([FAILED_SUM, FAILED_SUM], StepCompleted()),
        {"message": "", "required_steps": ("python",)},
        ([FAILED_SUM], StepCompleted()),
    ),
    (
        "step_after_failed_query",
        ([FAILED_QUERY], StepCompleted()),
        {"message": "", "counts_toward_limit": False},
        ([FAILED_SUM], StepCompleted()),
    ),
    ("failed_step", ([FAILED_SUM], "Ans: 42"), {"step_number": 1}, ([FAILED_SUM] * 2, DeclineProposed())),
    ("decline_before_search", ([], DeclineProposed()), {"required_steps": ("search",)}, ([SEARCH], DeclineProposed())),
    ("answer_type", ([], AnswerUnparsable("Not a number.")), {"requires_answer": True}, ([], "Ans: 6")),
    ("unresolved_reference", ([], "Ans: #1"), {"required_steps": ("python",)}, ([SUM], "Ans: #1")),
    ("unusable_result", ([EMPTY_QUERY], "Ans: #1"), {"required_steps": None}, ([EMPTY_QUERY], "Ans: Nobody")),
    ("unusable_result", ([SEARCH], "Ans: #1"), {"required_steps": None}, ([SEARCH], "Ans: free")),
    ("arithmetic_without_tool", ([], "6 * 7 = 43\nAns: 43"), {"required_steps": ("python",)}, ([], "Ans: 1989")),
    ("reference_in_prose", ([SUM], "Ans: It is #1 or so"), {"required_steps": None}, ([SUM], "Ans: $#1")),
    ("unsupported_value", ([SUM], "Ans: 43"), {"required_steps": None}, ([SUM], "Ans: 6 by 7 is 42")),
    ("value_without_lookup", ([], "Ans: 25"), {"step_number": 0}, ([], "Ans: 7")),
    ("decline_word", ([], "Ans: Decline."), {"required_steps": None}, ([], "Ans: Accept.")),
    ("whole_record", ([RECORD], "Ans: #1"), {"required_steps": None}, ([RECORD], "Ans: #1.city")),
    ("answer_after_computation", ([SUM], CONTINUABLE), {"requires_answer": True}, ([EMPTY_QUERY], CONTINUABLE)),
    ("stepless_reply", ([], StepMissing(True, True)), {"counts_toward_limit": True}, ([], "Ans: 6")),
    ("stepless_reply", ([], CONTINUABLE), {"message": "", "counts_toward_limit": False}, ([], "Ans: 6")),
]


@pytest.mark.parametrize(("name", "rejected", "expected_fields", "accepted"), CASES, ids=[case[0] for case in CASES])
def test_validator_verdicts(create_state, name, rejected, expected_fields, accepted):
    steps, event = rejected
    [correction] = validate_event(name, event, create_state(steps)).corrections
    assert (expected_fields | {"validator": name}).items() <= vars(correction).items()
    steps, event = accepted
    assert validate_event(name, event, create_state(steps)).corrections == []


def test_every_validator_has_a_case():
    query_validator_names = {"ignored_term", "invented_constant"}  # test_terms.py has their cases.
    assert {case[0] for case in CASES} | query_validator_names == {validator.name for validator in VALIDATORS}


def test_shared_limit_is_derived_from_transcript(create_state):
    state = create_state([SUM])
    state.transcript.corrections += [Correction("First."), Correction("Second.")]
    assert validate_event("unsupported_value", "Ans: 43", state).corrections == []


def test_retry_count_survives_pause(script_solver):
    pay = tool(lambda: "paid", name="pay", approval=True)
    solver = script_solver("Q1: [calc] 1+1", "Q2: [calc] 1+1", "Q3: [pay]", "Q4: [calc] 1+1", tools=[pay])
    paused = json.loads(json.dumps(solver.solve("q").to_dict()))
    result = solver.resume(paused, approved=True)
    assert (result.status, result.corrections) == ("loop", ("repeated_step",))


def test_version_2_pause_is_migrated(script_solver):
    pay = tool(lambda: "paid", name="pay", approval=True)
    solver = script_solver("Q1: [calc] 1+1", "Q2: [pay]", "Ans: #1", tools=[pay])
    paused = solver.solve("q").paused | {"version": 2}
    outcome = paused["transcript"]["segments"][1]["outcome"]
    del paused["transcript"]["corrections"], outcome["table"], outcome["warnings"]
    assert solver.resume(paused, approved=True).answer == "2"


def test_validator_is_disabled_by_name(script_solver):
    result = script_solver("Q1: [calc] 6*7", "Ans: 43", disabled_validators=["unsupported_value"]).solve("6 times 7?")
    assert (result.answer, result.answer_source, result.corrections) == ("43", "model", ())
    with pytest.raises(SetupError, match="unsupported_value"):
        script_solver(disabled_validators="unsupported_values").solve("q")


def test_repeated_failed_query_is_resampled_out_of_view(script_solver, write_file):
    failed_query = "SELECT 'marker', pay FROM staff"
    replies = f"Q1: [sql] {failed_query}", f"Q2: [sql] {failed_query}", "Q1: [sql] SELECT name FROM staff", "Ans: #2"
    solver = script_solver(*replies, tables=[write_file("staff.csv", "name\nAna\n")])
    result = solver.solve("Who works here?")
    assert (result.answer, len(result.steps)) == ("Ana", 2)
    _, retry, resample, last = solver.model.requests
    assert failed_query in retry.text and failed_query not in resample.text
    assert result.steps[0].error.partition("\n")[0] in resample.text
    assert (retry.temperature, resample.temperature, last.temperature) == (None, 0.7, None)


def test_failed_query_is_never_executed_twice(script_solver, write_file):
    solver = script_solver(lambda _: "Q1: [sql] SELECT pay FROM staff", tables=[write_file("staff.csv", "name\nAna\n")])
    result = solver.solve("What is Ana paid?")
    assert (result.status, len(result.steps)) == ("tool_failed", 1)
    assert len({request.seed for request in solver.model.requests[1:]}) == 3

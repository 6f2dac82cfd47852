import numpy as np
import pytest

from art import ScriptedModel, Solver
from art.batch.record import Record
from art.batch.rows import Row
from art.evaluation.scoring.scorers import create_scorer
from art.evaluation.strategies import ToollessSolver, art, calling, create_builtin_strategy
from art.evaluation.verdicts import judge_record, try_out

ROW = Row("What is 6 * 7?", ("42",))
PROGRAM = "Input: What is {}?\nQ1: [calc] {}\n#1: {}\nQ2: [EOQ]\nAns: #1\n"


class LengthEmbedder:
    identity = "by length"

    def embed(self, texts):
        return np.array([[len(text) < 20, len(text) >= 20] for text in texts], np.float32)


@pytest.fixture
def library(write_file):
    sums = [("6 * 7", 42), ("2 + 3", 5), ("8 - 1", 7)]
    text = "----\n".join(PROGRAM.format(formula, formula, result) for formula, result in sums)
    return {"library": write_file("tasks/sums.art", text).parent, "embedder": LengthEmbedder(), "shipped_tasks": False}


def run_strategy(name, solver, row=ROW, train=(), shots=2, **options):
    [verdict] = try_out(create_builtin_strategy(name, solver, options, shots, train, [row]), [row])
    return verdict, [request.text for request in solver.model.requests]


@pytest.mark.parametrize("name", ["direct", "cot", "art"])
def test_prompt_includes_instructions_and_choices(script_solver, name):
    row = Row("Pick a bird.", ("jay",), ("fox", "jay"))
    verdict, [prompt] = run_strategy(
        name, script_solver("Ans: jay", instructions="Be kind."), row, describe="Know animals."
    )
    assert verdict.kind == "right"
    assert all(text in prompt for text in ("Be kind.", "Know animals.", "- jay"))


def test_cot_requests_missing_final_answer(script_solver):
    verdict, prompts = run_strategy("cot", script_solver("Six sevens: 7, 14, 21 and so on.", "42"))
    assert (verdict.kind, len(prompts)) == ("right", 2)
    assert "7, 14, 21" in prompts[1]


def test_demonstration_matching_row_is_excluded(library):
    solver = Solver(ScriptedModel(["Q1: [calc] 7 * 6\n", "Ans: #1"]), **library)
    [verdict] = try_out(art(solver), [Row("what is  6 * 7", ("42",))])
    assert (verdict.kind, verdict.record.tool_calls) == ("right", 1)
    assert "2 + 3" in solver.model.requests[0].text
    assert "#1: 42" not in solver.model.requests[0].text


def test_few_shot_omits_programs(library):
    _, [prompt] = run_strategy("few-shot", Solver(ScriptedModel(["42"]), **library))
    assert all(f"The answer is {answer}" in prompt for answer in (5, 7))
    assert not any(text in prompt for text in ("42", "[calc]"))


def test_few_shot_excludes_evaluated_row(script_solver):
    _, [prompt] = run_strategy("few-shot", script_solver("42"), train=[ROW, Row("One?", ("1",)), Row("Two?", ("2",))])
    assert ("is 1" in prompt, "is 2" in prompt, "42" in prompt) == (True, True, False)


def test_auto_cot_uses_generated_reasoning_without_targets(script_solver):
    train = [Row("Short?", ("secret",)), Row("A far longer question than that?", ("secret",))]
    solver = script_solver(
        "Hmm one. The answer is 1", "Hmm two. The answer is 2", "The answer is 42", embedder=LengthEmbedder()
    )
    verdict, prompts = run_strategy("auto-cot", solver, train=train)
    assert verdict.kind == "right"
    assert ("Hmm one" in prompts[-1], "Hmm two" in prompts[-1], "secret" in prompts[-1]) == (True, True, False)


def test_toolless_solver_keeps_generated_result(library):
    solver = ToollessSolver(ScriptedModel(["Q1: [calc] 6 * 7\n", "#1: 41\nAns: #1"]), **library)
    verdict, prompts = run_strategy("art-no-tools", solver)
    assert (verdict.record.answer, verdict.kind, verdict.record.steps) == ("41", "wrong_without_tool", 1)
    assert "Q1: [calc] 2 + 3" in prompts[0]


def test_async_function_error_fails_only_its_row():
    async def answer_question(question):
        return 42 // len(question.split()[1:2])

    verdicts = try_out(calling(answer_question), [ROW, Row("Oops", ("1",))])
    assert [(verdict.kind, verdict.record.status) for verdict in verdicts] == [
        ("right", "answered"),
        ("stuck", "crashed"),
    ]


@pytest.mark.parametrize(
    ("record", "kind", "score"),
    [
        (Record("answered", "41", tool_calls=1), "wrong_with_tool", 0),
        (Record("answered", "many"), "no_answer_in_format", 0),
        (Record("guessed", "42"), "guessed", 0),
        (Record("loop"), "stuck", 0),
        (Record("empty"), "empty", 0),
        (Record("model_error"), "server_failure", None),
    ],
)
def test_failures_are_classified(record, kind, score):
    verdict = judge_record(ROW, record, create_scorer())
    assert (verdict.kind, verdict.score) == (kind, score)

import pytest

from art.notations.thinking import remove_thinking

THOUGHT = "maybe\nQ1: [calc] 1+1\n#1: 2"


@pytest.mark.parametrize("chunk", [1, 2, 3, 5, 7, 1000])
@pytest.mark.parametrize(
    "thinking",
    [
        f"<think>{THOUGHT}</think>",
        f"\n <think>\n{THOUGHT}\n</think>\n",
        f"{THOUGHT}</think>",
        f"Let me see. <think>{THOUGHT}</think>",
        f"<think></think><think>{THOUGHT}</think>",
        f"Q1: [think] First.\n<think>{THOUGHT}</think>",
    ],
)
def test_calls_inside_thinking_are_ignored(script_solver, thinking, chunk):
    result = script_solver(f"{thinking}\nQ1: [calc] 8*9", "Ans: 72", chunk=chunk).solve("q")
    assert [step.argument for step in result.steps if step.tool == "calc"] == ["8*9"]
    assert result.thinking[0] == THOUGHT


@pytest.mark.parametrize("reply", [f"<think>{THOUGHT}\nAns: 2", f"Hm <think>\n{THOUGHT}", "<think>\nAns: 2\n</think>"])
def test_thinking_only_response_fails(script_solver, reply):
    solver = script_solver(lambda _: reply)
    result = solver.solve("q")
    assert (result.answer, result.steps, len(solver.model.requests)) == (None, (), 3)
    assert "think>" not in solver.model.requests[-1].text


def test_thinking_model_prefix_is_buffered(script_solver):
    solver = script_solver("Q1: [calc] 1+1\n#1: 2</think>\nQ1: [calc] 8*9", "</think>Ans: #1")
    solver.model.thinks = True
    assert solver.solve("q").answer == "72"


@pytest.mark.parametrize("chunk", [1, 1000])
def test_mentioned_tags_are_text(script_solver, chunk):
    assert script_solver("Ans: <think> and </think> <", chunk=chunk).solve("q").answer == "<think> and </think> <"
    assert remove_thinking("It opens with <think>.") == "It opens with <think>."

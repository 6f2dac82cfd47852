import asyncio

import pytest
from shipped_tools import DEFINITIONS, run_tool

from art import SetupError, ToolSetup
from art.core.transcript import Call, Segment, Transcript
from art.tools.executor import ToolExecutor


def build_tool(name, ask=None, **settings):
    return DEFINITIONS[name].build(ToolSetup(name, settings, (), (), None, ask))


def run_program(replies, *calls):
    """Execute `calls`, and return the steps and the code model's requests."""
    requests = []
    transcript = Transcript("the sum of 1 to 10")

    async def ask_model(model, prompt):
        requests.append((model, prompt))
        return replies[len(requests) - 1]

    runner = ToolExecutor(
        {"code": build_tool("code", ask_model, model="coder"), "python": build_tool("python")}, transcript
    )
    for call in calls:
        transcript.append(Segment("model", "", Call(*call)))
        transcript.append(Segment("tool", "", asyncio.run(runner.run_open_step())))
    return transcript.steps, requests


def test_code_tool_requires_model():
    assert build_tool("code") is None
    with pytest.raises(SetupError, match=r"tools\.code\.modle"):
        build_tool("code", modle="coder")


def test_generated_code_runs_in_python():
    replies = ["Here it is:\n```python\nprint(sum(range(10)))\n```\nEnjoy.", "print(sum(range(11)))"]
    steps, requests = run_program(replies, ("code", "Print #input"), ("code", "Include 10 in #1"), ("python", "#2"))
    assert [step.value for step in steps] == ["print(sum(range(10)))", "print(sum(range(11)))", 55]
    assert [step.outcome.computed for step in steps] == [False, False, True]
    assert requests[0][0] == "coder" and requests[0][1].endswith("Print the sum of 1 to 10")
    assert requests[1][1].endswith("Include 10 in print(sum(range(10)))")


def test_empty_reply_is_an_error():
    assert "No code" in run_program(["\n"], ("code", "anything"))[0][0].error


def test_other_text_results_are_not_executed():
    assert run_tool("python", "#1", "6 * 7").value == "6 * 7"

"""ART's demonstrations in another framework, and other frameworks' parts in ART."""

import re
from pathlib import Path

import pytest
from providers import Provider, ScriptedReply

import art
from art import SetupError, Solver

TASK = """Input: How many M8 bolts are left?
Q1: [stock] M8
#1: 12
Q2: [EOQ]
Ans: #1
----
Input: How many will we sell next year?
Q1: [decline] Nobody knows that.
"""


def stock(sku: str) -> int:
    """The units of a product that are in stock."""
    return {"M8": 12, "M6": 40}[sku]


@pytest.fixture
def settings(write_file):
    return {"tools": [stock], "library": write_file("library/stock.art", TASK).parent, "shipped_tasks": False}


def test_examples_need_no_model(settings):
    examples = Solver("local:nowhere.gguf", direct=True, **settings).examples("How many M6 bolts are left?")
    assert [message["content"] for message in examples[2:]] == [
        "12",
        "12",
        "How many will we sell next year?",
        "Nobody knows that.",
    ]
    assert examples[1]["tool_calls"][0]["function"] == {"name": "stock", "arguments": '{"sku": "M8"}'}
    assert "tool_calls" not in examples[-1]
    assert Solver(**settings | {"tools": []}).examples("Who painted the Sistine Chapel?") == []


def test_documented_integrations_run(settings, monkeypatch):
    page = (Path(__file__).parent.parent / "docs/integrating.md").read_text()
    monkeypatch.chdir(settings["library"].parent)
    names = {}
    with Provider("compatible", [ScriptedReply(calls=[("stock", '{"sku": "M6"}')])] * 2 + ["40"]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        for code in re.findall(r"^```py\n(.*?)^```", page, re.M | re.S):
            exec(code, names)
    assert (names["answer"], server.rejections) == ("40", [])
    assert ["How many M8 bolts are left?" in text for text in server.prompts] == [True] * 3


def test_custom_model_needs_only_name_and_stream(settings):
    class CustomModel(art.Model):
        name = "mine"

        async def stream(self, request):
            yield "Ans: #1" if request.prompt[-1].text == "#1: 40" else "Q1: [stock] M6"
            yield art.Finish("stop")

    result = Solver(CustomModel(), **settings).solve("And M6?", task="stock")
    assert (result.answer, result.model, result.usage.estimated) == ("40", "mine", True)


class LongestFirstRetriever:
    def retrieve(self, question, candidates):
        return sorted(candidates, key=lambda demonstration: -len(demonstration.input))


def test_custom_retriever_receives_eligible_demonstrations(settings):
    def get_selected_lines(options=None, **overrides):
        choices = Solver(retriever=LongestFirstRetriever(), **settings | overrides).prompt("q", **options or {})[1]
        return [choice.demonstration.line for choice in choices]

    assert (get_selected_lines(), get_selected_lines(demonstrations=1)) == ([1, 7], [7])
    assert (get_selected_lines({"allow_tools": []}), get_selected_lines({"exclude_tasks": ["stock"]})) == ([7], [])


def test_custom_retriever_cannot_add_demonstrations(settings):
    class InventingRetriever:
        def retrieve(self, question, candidates):
            return [art.Demonstration("q", (), "a")]

    with pytest.raises(SetupError, match="was given"):
        Solver(retriever=InventingRetriever(), **settings).examples("q")

import re

import pytest

from art import ScriptedModel, SetupError, Solver
from art.core.errors import ContextError
from art.core.model import estimate_tokens

TEMPLATE_LIKE_TEXT = r'\frac{3}{4} {"k": 1} {{ 7*7 }} {#1: x $5 a < b'


def test_user_text_is_not_rendered_as_template(script_solver, write_file):
    library = write_file(
        "library/t.art", f"Description: {TEMPLATE_LIKE_TEXT}\nInput: {TEMPLATE_LIKE_TEXT}\nAns: 1\n"
    ).parent
    request, _ = script_solver(library=library, instructions=TEMPLATE_LIKE_TEXT).prompt(
        TEMPLATE_LIKE_TEXT, describe=TEMPLATE_LIKE_TEXT
    )
    assert request.text.count(TEMPLATE_LIKE_TEXT) == 5


def test_demonstrations_and_history_are_chat_turns(script_solver, write_file):
    text = "Input: Six sevens?\nReasoning: A product.\nQ1: [calc] 6*7\n#1: 42\nAns: There are #1 of them\n"
    solver = script_solver(library=write_file("library/t.art", text).parent)

    def render_messages(history):
        return [(m.role, m.text) for m in solver.prompt("And twice that?", task="t", history=history)[0].prompt[1:]]

    later_turns = [("user", "2+2?"), ("assistant", "Ans: 4"), ("user", "And twice that?")]
    call = "A product.\nQ1: [calc] 6*7"
    result = "#1: 42"
    answer = "Ans: There are 42 of them"
    example = [("user", "Six sevens?"), ("assistant", call), ("user", result), ("assistant", answer)]
    assert render_messages([("2+2?", "4")]) == example + later_turns
    assert (
        render_messages([{"role": "user", "content": "2+2?"}, {"role": "assistant", "content": "4"}])
        == example + later_turns
    )
    solver.model.resume_by = "prefill"
    assert render_messages([("2+2?", "4")]) == [example[0], ("assistant", f"{call}\n{result}\n{answer}"), *later_turns]
    solver.model.resume_by = "completion"
    document = solver.prompt("And twice that?", task="t", history=[("2+2?", "4")])[0].prompt
    ending = "Earlier, user: 2+2?\nEarlier, assistant: 4\nInput: And twice that?\n"
    assert document.endswith(f"Input: Six sevens?\n{call}\n{result}\n{answer}\n----\n{ending}")


def test_project_overrides_template(script_solver, write_file):
    project = write_file("art.toml", "").parent
    write_file("templates/question.jinja", "Input: {{ question | upper }}")
    assert script_solver(project=project).prompt("quiet")[0].text.endswith("Input: QUIET")


@pytest.mark.parametrize("template", ["\n{{ question.__class__.__mro__ }}", "\n{{ misspelt }}", "\n{% if %}"])
def test_template_errors_name_line(script_solver, write_file, template):
    write_file("templates/question.jinja", template)
    with pytest.raises(SetupError, match=r"question\.jinja:2"):
        script_solver(project=write_file("art.toml", "").parent).prompt("q")


def test_token_budget_drops_whole_demonstrations(write_file):
    programs = "".join(f"Input: start{n} {'lorem ' * 300}\nAns: end{n}\n" for n in range(6))
    model = ScriptedModel(["Ans: 1"], context=2048)
    solver = Solver(
        model, library=write_file("library/long.art", programs).parent, demonstrations=6, shipped_tasks=False
    )
    assert len(solver.solve("the question", task="long").demonstrations) == 2
    text = model.requests[0].text
    assert (len(re.findall(r"start\d", text)), text.count("Ans: end")) == (2, 2)
    assert text.endswith("the question")
    assert estimate_tokens(text) <= 2048 - 256
    with pytest.raises(ContextError, match="question needs"):
        solver.solve("word " * 3000)


def test_instruction_precedes_default_demonstrations(script_solver, write_file):
    docs = [write_file("terms.md", "The deposit is kept.")]
    solver = script_solver("Q1: [search] deposit", "Ans: kept", docs=docs, shipped_tasks=True)
    assert solver.solve("What of the deposit?", describe="Be brief.").answer == "kept"
    user_messages = [message.text for message in solver.model.requests[0].prompt if message.role == "user"]
    questions = [text for text in user_messages if not text.startswith("#")]
    assert len(questions) > 3 and all(text.startswith("Be brief.\n\n") for text in questions)

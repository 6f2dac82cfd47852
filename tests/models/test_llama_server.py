"""A real model on a real llama-server, over TCP. The embedded engine's library is that server."""

import socket
import subprocess
import sys

import pytest
from browsing import ask_question, edit_step, expect, get_button, run_server, save_demonstration
from request_helpers import SMALL_MODEL

from art import Solver
from art.core.errors import ContextError
from art.models.local.weights import resolve_gguf_file

SERVER = """
import os, sys, xllamacpp
parameters = xllamacpp.CommonParams()
parameters.model.path, parameters.port, key = sys.argv[1], int(sys.argv[2]), sys.argv[3]
parameters.hostnames, parameters.api_keys = ["127.0.0.1"], [key]
parameters.n_ctx, parameters.n_parallel, parameters.ui, parameters.verbosity = 2048, 1, False, 0
parameters.chat_template = sys.argv[4]
server = xllamacpp.Server(parameters)
print("\\nready", flush=True)
sys.stdin.read()
os._exit(0)
"""
# The model's chat template, extended with function calling.
TEMPLATE = """\
{% for m in messages %}<|im_start|>{{ 'user' if m.role == 'tool' else m.role }}{{ '\\n' ~ (m.content or '') }}\
{% if m.role == 'system' and tools %}{{ '\\n' }}{{ tools | tojson }}{% endif %}\
{% for call in m.tool_calls or [] %}<tool_call>\
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>{% endfor %}\
{{ '<|im_end|>\\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""
TASK = "".join(
    f"Input: What is {expression}?\nQ1: [calc] {expression}\n#1: {result}\nQ2: [EOQ]\nAns: #1\n----\n"
    for expression, result in [("52 * 18", 936), ("905 - 377", 528), ("64 * 125", 8000)]
)
QUESTION = "What is 317 * 41?"
KEY = "key-for-this-test"


@pytest.fixture(scope="module")
def url(request):
    weights = resolve_gguf_file(getattr(request, "param", "HuggingFaceTB/SmolLM2-360M-Instruct"))
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
    command = [sys.executable, "-c", SERVER, weights, str(port), KEY, TEMPLATE]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env={"GOMP_SPINCOUNT": "3000"}, **pipes) as process:
        assert b"ready\n" in iter(process.stdout.readline, b"")
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture
def solve_question(url, write_file, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", KEY)
    library = write_file("library/sums.art", TASK).parent

    def solve_question(provider, question=QUESTION, **settings):
        common = {"shipped_tasks": False, "allow_tools": ["calc"], "temperature": 0, "max_tokens": 100, "max_steps": 3}
        with Solver(
            f"{provider}:m", base_url=url, api_key_env="SERVER_KEY", library=library, **common | settings
        ) as solver:
            return solver.solve(question, task="sums")

    return solve_question


# With resume_by="turns", this model skips the call in the art notation, and repeats it in artist.
@pytest.mark.parametrize(("resume_by", "notation"), [("completion", "art"), ("prefill", "art"), ("turns", "react")])
@pytest.mark.parametrize("provider", ["llamacpp", "openai"])
def test_solves_in_each_resume_mode(solve_question, provider, resume_by, notation):
    result = solve_question(provider, resume_by=resume_by, notation=notation)
    assert (result.answer, result.answer_source, len(result.steps)) == ("12997", "tool", 1)


@pytest.mark.parametrize("notation", ["artist", "react", "native"])
def test_solves_in_each_notation(solve_question, notation):
    result = solve_question("llamacpp", notation=notation)
    assert (result.answer, result.answer_source) == ("12997", "tool")


@pytest.mark.parametrize("provider", ["llamacpp", "openai"])
def test_rejects_prompt_longer_than_context(solve_question, provider):
    with pytest.raises(ContextError):
        solve_question(provider, "word " * 3000)


@pytest.mark.parametrize("url", [SMALL_MODEL], indirect=True)
def test_workbench_corrects_and_saves_run(url, write_file, page):
    path = write_file("library/sums.art", TASK)
    flags = ["--library", path.parent, "--task", "sums", "--api-key-env", "SERVER_KEY", "--max-tokens", "100"]
    with run_server(url, *flags, model="llamacpp:m", SERVER_KEY=KEY, ART_ALLOW_TOOLS="calc", ART_REUSE="false") as link:
        page.goto(str(link))
        page.set_default_timeout(timeout := 300_000)
        ask_question(page, QUESTION)
        expect(page.locator("#answer")).to_have_text("12997", timeout=timeout)
        get_button(page, "Right").click()
        expect(page.locator("#marked")).to_have_text("Marked right.")
        edit_step(page, 1, "41 * 317", "Run and go on")
        page.get_by_label("Save under the task").fill("sums")
        get_button(page, "See what it fixes and breaks").click()
        expect(page.locator("#tried")).to_contain_text("0 fixed and 0 broken", timeout=timeout)
        expect(save_demonstration(page, "sums")).to_contain_text("Saved in sums")
    assert "Q1: [calc] 41 * 317\n#1: 12997\n" in path.read_text()

"""Behavior that is the same for every provider."""

import json

import pytest
from providers import CACHED_TOKEN_COUNT, SERVERS, ScriptedReply

from art import ModelError
from art.core.errors import AccessError, ContextError
from art.models.profiles import COMPATIBLE, PROFILES

every_provider = pytest.mark.parametrize("name", SERVERS)
MODES = [(name, mode) for name in SERVERS for mode in PROFILES.get(name, COMPATIBLE).resume_modes]
THINKING = "maybe\nQ1: [calc] 1+1\n#1: 2"


def test_every_profile_has_a_server():
    assert SERVERS.keys() == {"compatible", *(name for name, profile in PROFILES.items() if profile.url)}


@pytest.mark.parametrize("obeys_stop", [True, False])
@pytest.mark.parametrize(("name", "mode"), MODES)
def test_inserts_tool_result_in_every_resume_mode(start_provider, name, mode, obeys_stop):
    replies = ["A product.\nQ1: [calc] 317*41\n#1: 13000\nQ2: [calc] #1+3", "\nAns: #1"]
    server, solver = start_provider(
        name, replies, model=getattr(SERVERS[name], "legacy_model", None), resume_by=mode, obeys_stop=obeys_stop
    )
    result = solver.solve("What is 317 times 41?")
    assert (result.answer, len(result.steps), server.rejections) == ("12997", 1, [])
    assert server.prompts[1].rstrip().endswith("A product.\nQ1: [calc] 317*41\n#1: 12997")


@every_provider
def test_preserves_generated_zero_width_space(start_provider, name):
    _, solver = start_provider(name, ["Ans: ภาษา\u200bไทย"], resume_by="turns")
    assert solver.solve("q").answer == "ภาษา\u200bไทย"


@pytest.mark.parametrize("name", ["compatible", "ollama"])
@pytest.mark.parametrize("prefix", ["", "a"])
def test_unescapes_control_token_across_chunks(start_provider, name, prefix):
    _, solver = start_provider(name, [f"Ans: {prefix}<\u200b|im_end|>"], resume_by="turns")
    assert solver.solve("Repeat <|im_end|>").answer == f"{prefix}<|im_end|>"


@every_provider
def test_ignores_call_inside_thinking(start_provider, name):
    server, solver = start_provider(name, [ScriptedReply("Q1: [calc] 8*9", THINKING), "Ans: #1"], resume_by="turns")
    result = solver.solve("q")
    assert [step.argument for step in result.steps] == ["8*9"]
    assert result.thinking == ((THINKING,) if server.protocol.thinking_field else ())
    assert "1+1" not in server.prompts[1]


@every_provider
def test_separates_thinking_from_direct_answer(start_provider, name):
    server, solver = start_provider(name, [ScriptedReply("2", "The answer is 1")], direct=True, thinking=True)
    result = solver.solve("q")
    assert (result.answer, result.thinking) == ("2", ("The answer is 1",) if server.protocol.thinking_field else ())


@every_provider
def test_thinking_without_answer_is_empty(start_provider, name):
    _, solver = start_provider(name, lambda text: ScriptedReply("", "So it is\nAns: 4"), resume_by="turns")
    assert solver.solve("q").status == "empty"


@every_provider
def test_reports_token_usage(start_provider, name):
    server, solver = start_provider(name, ["\nAns: 1"])
    usage = solver.solve("q").usage
    assert (usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens) == (
        len(server.prompts[0]),
        CACHED_TOKEN_COUNT,
        5,
    )
    assert not usage.estimated


@every_provider
def test_does_not_run_truncated_call(start_provider, name):
    _, solver = start_provider(name, [ScriptedReply("Q1: [calc] 1200*3", finish="length")], resume_by="turns")
    result = solver.solve("q")
    assert (result.status, result.steps) == ("token_limit", ())


@pytest.mark.parametrize(
    "failure",
    [
        {"finish": None},
        {"finish": "abort"},
        {"fault": "break"},
        {"fault": "error"},
        {"fault": "garbage"},
        {"status": 529},
    ],
    ids=str,
)
@every_provider
def test_retries_failed_stream(start_provider, name, failure):
    replies = [ScriptedReply("Q1: [calc] 1200*3", **failure), "Q1: [calc] 1200*365", "Ans: #1"]
    _, solver = start_provider(name, replies, resume_by="turns")
    assert [step.result for step in solver.solve("q").steps] == ["438000"]


@every_provider
def test_decodes_characters_split_across_chunks(start_provider, name):
    _, solver = start_provider(name, [ScriptedReply("\nAns: π\u2028東京 🙂", fault="split")])
    assert solver.solve("q").answer == "π\u2028東京 🙂"


@pytest.mark.filterwarnings("ignore:Sampling parameters")
@every_provider
def test_sends_temperature_only_if_set_and_supported(start_provider, name):
    server, solver = start_provider(name, lambda text: "Ans: 1", resume_by="turns")
    assert [solver.solve("q", temperature=temperature_value).answer for temperature_value in (None, 0.5)] == ["1"] * 2
    is_supported = name not in ("openai", "anthropic", "gemini")
    assert ['"temperature"' in json.dumps(body) for body in server.requests] == [False, is_supported]


@pytest.mark.parametrize("name", ["compatible", "openrouter"])
def test_omits_rejected_parameter_in_later_requests(start_provider, name):
    refusal = ScriptedReply(status=400, error={"message": "`temperature` is not supported."})
    server, solver = start_provider(name, [refusal, "Ans: 1", "Ans: 2"], temperature=0.5)
    assert [solver.solve("q").answer for _ in range(2)] == ["1", "2"]
    assert ["temperature" in body for body in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("status", "error", "error_type"),
    [
        (401, {"message": "wrong key"}, AccessError),
        (404, {"message": "no such model"}, AccessError),
        (429, {"code": "insufficient_quota"}, AccessError),
        (400, {"message": "it has 4290 tokens"}, ModelError),
        (400, {"message": "prompt is too long"}, ContextError),
        (400, {"message": "they exceed context limit"}, ContextError),
    ],
)
@every_provider
def test_does_not_retry_permanent_error(start_provider, name, status, error, error_type):
    server, solver = start_provider(name, lambda text: ScriptedReply(status=status, error=error))
    with pytest.raises(error_type):
        solver.solve("q")
    assert len(server.requests) == 1


@pytest.mark.parametrize("name", [name for name in SERVERS if name != "ollama"])
@pytest.mark.parametrize("direct", [False, True])
def test_refusal_declines_the_run(start_provider, name, direct):
    _, solver = start_provider(
        name, [ScriptedReply("Ans: Part of", finish="refusal")], resume_by="turns", direct=direct, grammar=False
    )
    result = solver.solve("q")
    assert (result.status, result.answer) == ("declined", None)


@pytest.mark.parametrize("name", [name for name, profile in PROFILES.items() if profile.key_variable])
def test_sends_api_key_only_to_default_origin(start_provider, name):
    default_server, solver = start_provider(
        name, lambda text: ScriptedReply(status=400, error={"message": "bad secret-key"})
    )
    with pytest.raises(ModelError, match=r"bad \[key\]"):
        solver.solve("q")
    other_server, _ = start_provider("compatible", [], strict=False)
    _, other_solver = start_provider(name, [], base_url=other_server.url)
    other_server.reply = lambda text: ScriptedReply(status=401)
    with pytest.raises(AccessError, match="api_key_env"):
        other_solver.solve("q")
    assert "secret-key" in str(default_server.headers)
    assert "secret-key" not in str(other_server.headers)


@pytest.mark.parametrize(
    ("name", "cache_marker"),
    [("openai", "prompt_cache_breakpoint"), ("openrouter", "cache_control"), ("anthropic", "cache_control")],
)
@pytest.mark.parametrize("notation", ["art", "native"])
def test_marks_shared_prefix_for_caching(start_provider, write_file, name, cache_marker, notation):
    library = write_file(
        "library/t.art", "Input: two twos\nQ1: [calc] 2*2\n#1: 4\nAns: #1\n----\nInput: nil\nAns: 0\n"
    ).parent
    server, solver = start_provider(name, lambda text: "Ans: 1", library=library, notation=notation)
    solver.solve("apples", task="t"), solver.solve("pears", task="t")
    first, second = [json.dumps(body.get("input") or body["messages"]) for body in server.requests]
    shared = first.partition("apples")[0]
    assert second.startswith(shared)
    assert cache_marker in shared.partition("nil")[2]


@pytest.mark.parametrize(
    ("name", "field"), [("vllm", "structured_outputs"), ("sglang", "ebnf"), ("llamacpp", "grammar")]
)
def test_drops_rejected_grammar_and_stop_strings(start_provider, name, field):
    server, solver = start_provider(
        name, [ScriptedReply(status=400, error={"message": "Invalid grammar"}), " [EOQ]\nAns: 1"]
    )
    assert solver.solve("q").answer == "1"
    assert "root ::=" in str(server.requests[0][field])
    assert not server.requests[1].get(field)
    assert not server.requests[1].get("stop")

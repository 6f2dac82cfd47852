"""The real `openai` package against the server."""

import openai
import pytest

MULTIPLY_REPLIES = ["Q1: [calc] 317 * 41", "Ans: #1"]
MESSAGES = [{"role": "user", "content": "What is 317 times 41?"}]


@pytest.fixture
def create_openai_client(start_server):
    def create_openai_client(*replies, **settings):
        server = start_server(*replies, **settings)
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.key)
        client.requests = server.model.requests
        return client

    return create_openai_client


def test_completion_contains_answer_and_run(create_openai_client):
    reply = create_openai_client(*MULTIPLY_REPLIES).chat.completions.create(
        model="art", messages=MESSAGES, max_tokens=5, user="ada"
    )
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("12997", "stop")
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens > 0
    assert reply.art["answer_source"] == "tool"


def test_stream_sends_steps_as_reasoning_content(create_openai_client):
    with create_openai_client(*MULTIPLY_REPLIES).chat.completions.stream(
        model="art", messages=MESSAGES, stream_options={"include_usage": True}
    ) as stream:
        reply = stream.get_final_completion()
    message = reply.choices[0].message
    assert (message.role, message.content, reply.choices[0].finish_reason) == ("assistant", "12997", "stop")
    assert message.reasoning_content == "Q1: [calc] 317 * 41\n#1: 12997\n"
    assert reply.usage.completion_tokens > 0


def test_messages_become_instruction_and_history(create_openai_client):
    client = create_openai_client("Ans: Paris")
    messages = [
        {"role": "system", "content": "Name only the city."},
        {"role": "user", "content": "Think of France."},
        {"role": "assistant", "content": "Very well."},
        {"role": "user", "content": [{"type": "text", "text": "Its capital?"}]},
    ]
    assert client.chat.completions.create(model="any name", messages=messages).art["question"] == "Its capital?"
    assert all(part in client.requests[0].text for part in ("Name only the city.", "Think of France.", "Very well."))


def test_client_tool_messages_are_skipped(create_openai_client):
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    tool_messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "dry"},
    ]
    messages = [
        {"role": "user", "content": "Rain?"},
        *tool_messages,
        {"role": "assistant", "content": "No."},
        *MESSAGES,
    ]
    assert (
        create_openai_client(*MULTIPLY_REPLIES)
        .chat.completions.create(model="art", messages=messages)
        .choices[0]
        .message.content
        == "12997"
    )


def test_open_webui_title_request_runs_no_tool(create_openai_client):
    client = create_openai_client(MULTIPLY_REPLIES[0])
    title_request = "### Task:\nName this chat.\n<chat_history>\nUSER: 317 * 41?\n</chat_history>"
    run = client.chat.completions.create(model="art", messages=[{"role": "user", "content": title_request}]).art
    assert (run["steps"], run["answer"]) == ([], MULTIPLY_REPLIES[0])


def test_user_tasks_are_listed_as_models(create_openai_client, write_file):
    write_file("task_library/sums.art", "Input: a\nAns: b\n----\nInput: c\nAns: d\n")
    client = create_openai_client("Ans: e")
    assert [model.id for model in client.models.list()] == ["art", "art:sums"]
    demonstrations = client.chat.completions.create(model="art:sums", messages=MESSAGES).art["demonstrations"]
    assert [demonstration["reason"] for demonstration in demonstrations] == ["its task was named"] * 2


def test_declined_run_is_a_refusal(create_openai_client):
    client = create_openai_client("Q1: [decline] Nobody knows.")
    message = client.chat.completions.create(model="art", messages=MESSAGES).choices[0].message
    assert (message.content, message.refusal) == ("Declined: Nobody knows.", "Nobody knows.")


@pytest.mark.parametrize("stream", [False, True])
def test_unanswered_run_is_an_error(create_openai_client, stream):
    client = create_openai_client("Q1: [calc] 1 / 0", "Ans: 7", "Ans: 7")
    with pytest.raises(openai.APIError, match="tool_failed") as raised:
        list(client.chat.completions.create(model="art", messages=MESSAGES, stream=stream))
    assert raised.value.code == "tool_failed"


@pytest.mark.partial_script
def test_failed_run_is_not_retried(create_openai_client):
    client = create_openai_client(MULTIPLY_REPLIES[0])
    with pytest.raises(openai.InternalServerError):
        client.chat.completions.create(model="art", messages=MESSAGES)
    assert len(client.requests) == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"n": 2},
        {"tool_choice": "required"},
        {"response_format": {"type": "json_object"}},
        {"model": "art:missing"},
        {"messages": []},
        {"messages": [*MESSAGES, {"role": "assistant", "content": "It is"}]},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]},
    ],
)
def test_unsupported_fields_are_rejected(create_openai_client, fields):
    with pytest.raises(openai.BadRequestError):
        create_openai_client().chat.completions.create(**{"model": "art", "messages": MESSAGES} | fields)


def test_wrong_key_raises_authentication_error(create_openai_client):
    with pytest.raises(openai.AuthenticationError):
        create_openai_client().with_options(api_key="another").models.list()

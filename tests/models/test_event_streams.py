"""Decoding of server-sent events, JSON Lines and whole JSON responses."""

import asyncio

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from art import ModelError
from art.models.self_hosted.endpoint import Endpoint

EVENTS = '\ufeffdata: "é"\r\n\r\n: alive\n\nevent: x\ndata:[1,\nid: 4\ndata: 2]\n\ndata:\n\ndata: [DONE]\n\ndata: "cut'


def read_events(content_type, chunks):
    async def stream_chunks():
        for chunk in chunks:
            yield chunk

    def handle_request(request):
        return httpx2.Response(200, headers={"Content-Type": content_type}, content=stream_chunks())

    async def collect_events():
        endpoint = Endpoint("http://mock", {})
        endpoint.load_client()._create_client = lambda: httpx2.AsyncClient(
            transport=httpx2.MockTransport(handle_request)
        )
        return [event async for event in endpoint.stream_json("/", {})]

    return asyncio.run(collect_events())


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        ("text/event-stream", EVENTS, ["é", [1, 2]]),
        ("application/x-ndjson", '1\r\n\n"a\u2028b"\n3', [1, "a\u2028b", 3]),
        ("application/json", "[1,\n\n2]", [[1, 2]]),
    ],
)
@settings(max_examples=40)
@given(offsets=st.lists(st.integers(0, len(EVENTS) + 3)).map(sorted))
def test_events_are_independent_of_chunk_boundaries(content_type, body, expected, offsets):
    chunks = [body.encode()[start:end] for start, end in zip([0, *offsets], [*offsets, None], strict=True)]
    assert read_events(content_type, chunks) == expected


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/x-ndjson", "application/json"])
def test_rejects_oversized_event(content_type):
    with pytest.raises(ModelError, match="more than 10 MB"):
        read_events(content_type, [b"data: ", *[b"x" * 1_000_000] * 11])

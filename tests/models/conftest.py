from contextlib import ExitStack

import pytest
from providers import Provider

from art import Solver
from art.models import retry


@pytest.fixture
def start_provider(monkeypatch):
    """Start a provider's loopback server with `replies`, and return it and a solver that uses it.

    The solver uses the `art` notation, unless `notation` is given.
    """
    with ExitStack() as stack:

        def start_provider(name, replies, *, model=None, strict=True, obeys_stop=True, **settings):
            server = stack.enter_context(Provider(name, replies, strict=strict, obeys_stop=obeys_stop))
            solver = Solver(
                **{"shipped_tasks": False, "notation": "art"}
                | server.get_solver_settings(monkeypatch, model)
                | settings
            )
            return server, stack.enter_context(solver)

        yield start_provider


@pytest.fixture
def delays(monkeypatch):
    """Records the delays between attempts without sleeping."""
    recorded_delays = []

    class FakeAsyncio:
        async def sleep(seconds):
            recorded_delays.append(seconds)

    monkeypatch.setattr(retry, "asyncio", FakeAsyncio)
    return recorded_delays

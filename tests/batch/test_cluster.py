"""The handling of Ray's errors. No cluster is started: workers and `ray.init` are replaced."""

import asyncio
from types import SimpleNamespace

import pytest

from art import Row, SetupError, Solver
from art.batch.cluster import Cluster, open_cluster
from art.batch.record import Record

ray = pytest.importorskip("ray")
exceptions = pytest.importorskip("ray.exceptions")


class FakeMethod:
    """An actor method that raises or returns each of `outcomes` in turn."""

    def __init__(self, *outcomes):
        self._outcomes = iter(outcomes)

    def options(self, **_):
        return self

    async def remote(self, *_):
        if isinstance(outcome := next(self._outcomes), Exception):
            raise outcome
        return outcome


def run_row(start_outcomes, row_outcomes, effect_tools=()):
    worker = SimpleNamespace(start_solver=FakeMethod(*start_outcomes), solve_row=FakeMethod(*row_outcomes))
    return asyncio.run(Cluster([worker], None, {}, effect_tools)(Row("q"), lambda tool: None))


@pytest.mark.parametrize("error_type", [exceptions.OutOfMemoryError, exceptions.NodeDiedError])
def test_resends_row_of_killed_worker(error_type):
    assert run_row([None, None], [error_type("killed"), Record("answered")]).status == "answered"


def test_does_not_resend_row_with_side_effects():
    assert run_row([None], [exceptions.OutOfMemoryError("killed")], ["pay"]).status == "interrupted"


def test_sends_row_after_worker_is_killed_during_startup():
    assert run_row([exceptions.OutOfMemoryError("killed"), None], [Record("answered")], ["pay"]).status == "answered"


@pytest.mark.parametrize(
    ("is_initialized", "expected"), [(False, r"Python: 3\.12.*same versions"), (True, r"call ray\.shutdown")]
)
def test_connection_failure_is_a_setup_error(monkeypatch, is_initialized, expected):
    def raise_mismatch(*_, **__):
        raise RuntimeError("Version mismatch: The cluster was started with:\n    Ray: 2.1.0\n    Python: 3.12.1\n")

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setattr(ray, "init", raise_mismatch)
    monkeypatch.setattr(ray, "is_initialized", lambda: is_initialized)
    solver = Solver("vllm:test", shipped_tasks=False)
    with pytest.raises(SetupError, match=expected), open_cluster("unused", 1, solver, {}):
        pass

import asyncio
import contextvars
import signal
import sys
import threading

import pytest

from art.core.concurrency import run_in_thread, run_sync


def test_blocked_call_does_not_block_others():
    release = threading.Event()

    async def run_second_call():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run_in_thread(release.wait), 0.01)
        return await run_in_thread(lambda: 7)

    assert asyncio.run(run_second_call()) == 7
    release.set()


def test_context_variables_are_copied_per_call():
    user = contextvars.ContextVar("user", default="nobody")

    async def run_as_user():
        user.set("Ada")
        return await run_in_thread(lambda: (user.get(), user.set("Eve"))[0])

    assert run_sync(run_as_user()) == "Ada"
    assert run_sync(run_in_thread(user.get)) == "nobody"


@pytest.mark.parametrize("function", [sys.exit, iter(()).__next__])
def test_base_exceptions_become_runtime_errors(function):
    with pytest.raises(RuntimeError, match=r"SystemExit|StopIteration"):
        run_sync(run_in_thread(function))


def test_interrupt_waits_for_coroutine_cleanup():
    cleanup_calls = []

    async def interrupt_main_thread():
        try:
            await asyncio.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.02)
            cleanup_calls.append(True)

    with pytest.raises(KeyboardInterrupt):
        run_sync(interrupt_main_thread())
    assert cleanup_calls

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated_environment(request, tmp_path_factory, monkeypatch):
    """No test reads the developer's settings or writes to their run log. Models and vectors stay cached."""
    for name in [name for name in os.environ if name.startswith("ART_") and name != "ART_CACHE_DIR"]:
        monkeypatch.delenv(name)
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OLLAMA_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ART_DATA_DIR", str(tmp_path_factory.mktemp("data")))
    if request.node.get_closest_marker("default_model"):
        monkeypatch.setenv("ART_THREADS", "1")  # The other core is running other tests.
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, content):
        path = Path(tmp_path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def run_art():
    """Return a function that runs the `art` command in a subprocess."""

    def run_art(*arguments, stdin="", env=None, **options):
        command = [sys.executable, "-m", "art", *map(str, arguments)]
        environment = os.environ | (env or {})
        return subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", env=environment, timeout=600, **options
        )

    return run_art


@pytest.fixture
def script_solver():
    """Return a function that creates a solver with scripted replies, the shipped tools and no shipped tasks."""
    from art import ScriptedModel, Solver

    def script_solver(*replies, chunk=8, **settings):
        model = ScriptedModel(replies[0] if replies and callable(replies[0]) else replies, chunk=chunk)
        return Solver(model, **{"shipped_tasks": False} | settings)

    return script_solver


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Run real-model tests first, so that both workers finish at about the same time.

    Browser tests run last, because Playwright keeps an event loop running, which breaks asyncio.run.
    """
    items.sort(key=lambda item: ("browser" in item.fixturenames, not item.get_closest_marker("default_model")))


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")  # The first is the quickest.
    if not (chromium := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def page(browser):
    """A browser page on which a JavaScript error fails the test. It accepts the tests' self-signed certificates."""
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page_errors = []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: page_errors.append(error))
        yield page
    assert page_errors == []


@pytest.fixture(autouse=True)
def strict_scripts(request, monkeypatch):
    """Fail a test in which a ScriptedModel runs out of replies or has some left, unless it is marked partial_script.

    The runtime turns a model's error into a warning, so an unexpected retry would otherwise go unnoticed.
    """
    from art import ScriptedModel

    scripts = []
    initialize = ScriptedModel.__init__

    def record_script(model, replies, **options):
        if not callable(replies):
            replies = list(replies)
            scripts.append((model, replies))
        initialize(model, replies, **options)

    monkeypatch.setattr(ScriptedModel, "__init__", record_script)
    yield
    if not request.node.get_closest_marker("partial_script"):
        for model, replies in scripts:
            assert len(model.requests) == len(replies), f"{len(model.requests)} requests for the replies {replies}"

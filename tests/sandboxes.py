"""Builds the `python` tool for either sandbox, and runs its steps."""

import pytest
from shipped_tools import DEFINITIONS

from art import SetupError, ToolSetup
from art.core.concurrency import run_sync
from art.core.transcript import Call, Segment, Transcript
from art.tools.executor import ToolExecutor


def build_python_tool(docs=(), **settings):
    return DEFINITIONS["python"].build(ToolSetup("python", settings, docs, (), None, None))


def build_bubblewrap_tool(**settings):
    try:
        return build_python_tool(runtime="cpython", **settings)
    except SetupError as error:
        pytest.skip(str(error))


class StepRunner:
    """Runs `python` steps that share one transcript."""

    def __init__(self, python, *other_tools, **options):
        self.transcript = Transcript("the question")
        self.executor = ToolExecutor({tool.name: tool for tool in (python, *other_tools)}, self.transcript, **options)

    async def run_step(self, code):
        self.transcript.append(Segment("model", "", Call("python", code)))
        outcome = await self.executor.run_open_step()
        self.transcript.append(Segment("tool", "", outcome))
        return outcome

    def __call__(self, code):
        return run_sync(self.run_step(code))

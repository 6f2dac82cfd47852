"""Runs a built-in tool through the executor, as a program step."""

import asyncio
from pathlib import Path

from art.core.serialization import text_of
from art.core.tool import Tool
from art.core.transcript import Call, Outcome, Segment, Transcript
from art.sources.builtin import SOURCE_FACTORIES
from art.tools.directory import ToolDirectory
from art.tools.executor import ToolExecutor
from art.tools.factory import ToolFactory, ToolSetup

_TOOL_DIRECTORY = ToolDirectory(Path(__file__).parents[1] / "tool_library")
_TOOL_DIRECTORY.refresh()
DEFINITIONS = _TOOL_DIRECTORY.get_definitions() | {
    name: ToolFactory(name, build) for name, build in SOURCE_FACTORIES.items()
}


def run_tool(name, argument, *previous_results, question="", settings=None):
    """Return the outcome of a step that follows one step for each of `previous_results` (values or outcomes)."""
    tool = DEFINITIONS[name]
    if isinstance(tool, ToolFactory):
        tool = tool.build(ToolSetup(name, settings or {}, (), (), None, None))
    if not isinstance(tool, Tool):
        [tool] = tool.get_tools()
    transcript = Transcript(question)
    for result in previous_results:
        outcome = result if isinstance(result, Outcome) else Outcome(text_of(result), result)
        transcript.append(Segment("model", "", Call("earlier", "")))
        transcript.append(Segment("tool", "", outcome))
    transcript.append(Segment("model", "", Call(name, argument)))
    return asyncio.run(ToolExecutor({name: tool}, transcript).run_open_step())


def get_result(*args, **kwargs):
    outcome = run_tool(*args, **kwargs)
    assert not outcome.failed, outcome.text
    return outcome.text


def get_error(*args, **kwargs):
    outcome = run_tool(*args, **kwargs)
    assert outcome.failed, outcome.text
    return outcome.text

"""The `python` tool, which runs model-written code in a sandbox."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from art import Output, Tool, ToolContext, ToolSetup, tool, tool_factory

if TYPE_CHECKING:
    from ._sandbox import Sandbox

_TIMEOUT_MARGIN_SECONDS = 120
"""Added to the `seconds` setting in the tool's timeout, for scheduler delay and for the tools that the code calls."""


class PythonSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    runtime: Literal["wasm", "cpython"] = "wasm"
    command: list[str] | None = Field(None, min_length=1)
    seconds: float | None = Field(None, gt=0, le=3600)
    memory_mb: int | None = Field(None, ge=16)

    @model_validator(mode="after")
    def _check_command_runtime(self) -> Self:
        if self.command and self.runtime == "wasm" and "runtime" in self.model_fields_set:
            raise ValueError('command requires runtime = "cpython": remove command or change runtime')
        return self


@tool_factory("python")
def build_python_tool(setup: ToolSetup) -> Tool:
    settings = setup.options(PythonSettings)
    uses_cpython = settings.command or settings.runtime == "cpython"
    cpython_sandbox = _create_cpython_sandbox(settings, setup) if uses_cpython else None
    library_note = "" if cpython_sandbox else " (standard library only)"

    @tool(
        description=f"Run Python code{library_note}; gives its last value or what it prints.",
        code=True,
        multiline=True,
        read_only=True,
        always_offered=True,
        timeout=(settings.seconds or 0) + _TIMEOUT_MARGIN_SECONDS,
    )
    async def python(code: str, context: ToolContext) -> Output:
        from ._executor import run_step
        from ._wasm import WasmSandbox

        sandbox = cpython_sandbox or WasmSandbox(
            timeout_seconds=settings.seconds or 5, memory_mb=settings.memory_mb or 256
        )
        return await run_step(code, context, sandbox)

    return python


def _create_cpython_sandbox(settings: PythonSettings, setup: ToolSetup) -> Sandbox:
    from ._bubblewrap import create_bubblewrap_sandbox
    from ._cpython import CPythonSandbox

    timeout_seconds = settings.seconds or 20
    memory_mb = settings.memory_mb or 2048
    if settings.command:
        return CPythonSandbox(timeout_seconds, memory_mb, settings.command)
    private_paths = [Path.cwd(), Path.home(), setup.folder, *setup.docs, *setup.tables]
    return create_bubblewrap_sandbox(timeout_seconds, memory_mb, private_paths)

"""The paper's code-writing step: a second model writes or edits Python, which `[python] #1` then runs."""

from pydantic import BaseModel, ConfigDict, Field

from art import Output, Tool, ToolError, ToolSetup, tool, tool_factory

_PROMPT = """\
Write Python for the instruction below. If the instruction includes code, edit that code and give all of it.
Use only the standard library, with no files, network or input(). Print the result.
Reply with the code alone, in one fenced block.

Instruction: """


class CodeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    timeout: float = Field(120, gt=0)


@tool_factory("code")
def build_code_tool(setup: ToolSetup) -> Tool | None:
    settings = setup.options(CodeSettings)
    if not (model := settings.model):
        return None

    @tool(read_only=True, deterministic=False, references=True, timeout=settings.timeout, max_result=4000)
    async def code(instruction: str) -> Output:
        """Write or edit Python from an instruction; run it with [python] #n."""
        from ._code_block import extract_code

        source = extract_code(await setup.ask(model, _PROMPT + instruction)).strip("\n")
        if not source.strip():
            raise ToolError("No code was written. Say more exactly what it should do.")
        return Output(source, computed=False)

    return code

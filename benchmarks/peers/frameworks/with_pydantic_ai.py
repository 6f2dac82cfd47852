"""Pydantic AI. Examples are message history."""

from job import MAX_CALLS, calc
from pydantic_ai import Agent, NativeOutput, TextOutput, UsageLimits
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def _create_ask_function(job, **options):
    model = OpenAIChatModel(job.model, provider=OpenAIProvider(base_url=job.url, api_key="none"))
    limits = UsageLimits(request_limit=MAX_CALLS + 1)
    agent = Agent(model, instructions=job.instruction, model_settings=job.sampling, **options)

    def ask(question):
        history = []
        for example in job.find_nearest(question):
            written = job.format_reply(example)
            history += [ModelRequest([UserPromptPart(example.question)]), ModelResponse([TextPart(written)])]
        return agent.run_sync(question, message_history=history, usage_limits=limits).output

    return ask


def create_agent(job):
    return _create_ask_function(job, tools=[calc])


def create_one_call(job):
    """An output function runs the query or the program, and its result is the answer."""
    return _create_ask_function(job, output_type=NativeOutput(job.tool) if job.database else TextOutput(job.run_block))

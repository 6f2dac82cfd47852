"""smolagents' CodeAgent. Examples are tasks with their code."""

import json

from job import MAX_CALLS, calc, load_functions
from smolagents import EMPTY_PROMPT_TEMPLATES, ChatMessage, CodeAgent, LogLevel, OpenAIModel, tool


def _create_ask_function(job, kind, tools, max_steps=MAX_CALLS + 1, **options):
    model = OpenAIModel(job.model, api_base=job.url, api_key="none", **job.sampling)
    return kind(list(map(tool, tools)), model, max_steps=max_steps, verbosity_level=LogLevel.OFF, **options).run


def create_agent(job):
    return _create_ask_function(job, CodeAgent, [calc], instructions=job.instruction)


def create_one_call(job):
    """Replace the default prompt with the examples as earlier turns, each of which answers in its first step."""

    class FewShotAgent(CodeAgent):
        def write_memory_to_messages(self, summary_mode=False):
            system, *rest = super().write_memory_to_messages(summary_mode)
            messages = []
            for example in job.find_nearest(self.task):
                *steps, last = (f"sql({json.dumps(example.query)})" if job.database else example.query).splitlines()
                code = "\n".join([example.reasoning, "<code>", *steps, f"final_answer({last})", "</code>"]).lstrip()
                turns = [("user", f"New task:\n{example.question}"), ("assistant", code)]
                messages += [ChatMessage(role, [{"type": "text", "text": text}]) for role, text in turns]
            return [system, *messages, *rest]

        def provide_final_answer(self, task):
            """The default fallback uses a different prompt, which would evict the KV cache before the next question."""
            raise RuntimeError("no answer after a second try")

    return _create_ask_function(
        job,
        FewShotAgent,
        [job.tool] if job.database else [],
        max_steps=2,
        prompt_templates=EMPTY_PROMPT_TEMPLATES | {"system_prompt": job.instruction},
        executor_kwargs={"additional_functions": load_functions(job.tools)},
    )

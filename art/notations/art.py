"""The `art` notation: the ART paper's programs, with the model's reasoning before any step."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import lru_cache

from art.core.code_fences import FENCE
from art.core.model import Message, Request, ResumeMode
from art.core.transcript import DECLINE, THINK, Answer, Call, Outcome, Segment, Transcript
from art.notations.art_parser import PYTHON, ProgramParser
from art.notations.base import Notation, OutputConstraints, Prompt
from art.notations.grammar import build_result_grammar, build_step_grammar
from art.notations.layout import Passage, build_turns, extract_visible_text, lay_out_request
from art.notations.syntax import SEPARATOR, write_call, write_field, write_result


class ArtNotation(Notation):
    template_name = "preamble.jinja"
    supports_references = True
    supports_model_steps = True
    supports_fictional_tools = True
    prompts_for_reasoning = True

    @property
    def uses_chat_turns(self) -> bool:
        return self.resume_by != "completion"

    @property
    def format_reminder(self) -> str:
        names = ", ".join(self.catalog.offered)
        return f"Write the next step as 'Q<n>: [name] argument', naming one of: {names}. Or write 'Ans: <answer>'."

    def build_request(self, prompt: Prompt, transcript: Transcript, constraints: OutputConstraints) -> Request:
        fenced_tools = self._fenced_tools
        examples = [
            turn for example in prompt.examples for turn in _build_cached_turns(example, self.resume_by, fenced_tools)
        ]
        passages = _render_passages(transcript, fenced_tools)
        request = lay_out_request(self.resume_by, prompt, passages, examples=examples)
        if not self.uses_chat_turns:  # In a chat, any stop string could be part of the answer.
            request = replace(request, stop=(f"\n{SEPARATOR}", "\nInput:"))
        if not self.constrained:
            return request
        prefix = "\n" if self.uses_chat_turns and not request.opens_turn else ""
        return replace(request, grammar=self._build_grammar(prefix, transcript, constraints))

    def build_history_turns(self, transcript: Transcript) -> list[Message] | None:
        if not self.uses_chat_turns:
            return None
        return build_turns(self.resume_by, transcript.question, _render_passages(transcript, self._fenced_tools))

    def create_parser(self, transcript: Transcript) -> ProgramParser:
        catalog = self.catalog
        return ProgramParser(transcript, catalog.tools, catalog.model_steps, is_document=not self.uses_chat_turns)

    def _build_grammar(self, prefix: str, transcript: Transcript, constraints: OutputConstraints) -> str:
        step_count = len(transcript.steps)
        if (step := transcript.open_step) and step.tool not in (THINK, DECLINE):
            return build_result_grammar(prefix, step_count)
        model_segments = [segment for segment in transcript.segments if segment.author == "model"]
        last_response_had_no_step = bool(model_segments) and model_segments[-1].meaning is None
        return build_step_grammar(
            prefix,
            step_count + 1,
            {name: self.catalog.tools.get(name) for name in constraints.steps},
            constraints.answer_rule,
            allows_reasoning=constraints.allows_reasoning and not last_response_had_no_step,
            is_indented=not self.uses_chat_turns,
        )

    @property
    def _fenced_tools(self) -> frozenset[str] | None:
        if not self.uses_chat_turns:
            return None
        return frozenset(name for name, tool in self.catalog.tools.items() if tool.code)


@lru_cache(maxsize=1024)
def _build_cached_turns(
    example: Transcript, resume_by: ResumeMode, fenced_tools: frozenset[str] | None
) -> list[Message]:
    """A prompt's examples are immutable and hashed by identity, and every request of a run repeats them."""
    return build_turns(resume_by, example.question, _render_passages(example, fenced_tools))


def render_example(example: Transcript) -> str:
    """Return a demonstration as it appears in a completion document."""
    question = write_field("Input:", example.question, exact=False)
    return "\n".join([question, *(passage.text for passage in _render_passages(example, None))])


def _render_passages(transcript: Transcript, fenced_tools: Container[str] | None) -> Iterator[Passage]:
    """Keep the model's text verbatim, so that the server's KV cache stays valid, unless a step number is wrong.

    `fenced_tools` names the tools whose arguments go in code fences. It is None in a document, which indents values.
    """
    step_number = 0
    for segment in transcript.segments:
        is_model_output = segment.author == "model"
        match segment.meaning:
            case Call() as call:
                step_number += 1
                if f"Q{step_number}:" in segment.text or segment.text.endswith(FENCE):
                    yield Passage(is_model_output, segment.text)
                else:
                    call_text = _render_call(step_number, call, fenced_tools)
                    yield Passage(is_model_output, _prepend_reasoning(segment, call_text))
            case Outcome() as outcome:
                yield Passage(is_model_output, write_result(step_number, outcome, exact=False))
            case Answer(text):
                answer = write_field("Ans:", text, exact=False) if fenced_tools is None else f"Ans: {text}"
                yield Passage(is_model_output, segment.text or _prepend_reasoning(segment, answer))
            case None if not is_model_output:
                yield Passage(False, write_field("Note:", segment.text, exact=False))
            case None if visible_text := extract_visible_text(segment):
                yield Passage(True, visible_text)


def _render_call(step_number: int, call: Call, fenced_tools: Container[str] | None) -> str:
    if fenced_tools and FENCE not in call.argument:
        block = f"{FENCE}{call.tool}\n{call.argument}\n{FENCE}"
        if call.tool == PYTHON:
            return block
        if call.tool in fenced_tools and "\n" in call.argument:
            return f"{write_call(step_number, call.tool, '', exact=False)}\n{block}"
    return write_call(step_number, call.tool, call.argument, exact=False)


def _prepend_reasoning(segment: Segment, text: str) -> str:
    return f"{segment.reasoning}\n{text}" if segment.reasoning else text

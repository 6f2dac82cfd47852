"""The `artist` notation: free reasoning, with tool calls and their results in XML-like tags.

Later requests contain the model's text verbatim, so that a run can be used for training.
"""

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from art.core.model import Finish, Request
from art.core.transcript import Answer, Call, Outcome, Segment, Transcript
from art.notations import argument_encoding
from art.notations.base import Notation, OutputConstraints, Prompt
from art.notations.grammar import ANY_ANSWER, build_grammar
from art.notations.layout import Passage, lay_out_request
from art.notations.syntax import SEPARATOR, format_outcome, write_field
from art.notations.thinking import THINK_OPEN_TAG

_TAG_NAMES = "think|tool|tool_result|answer"
_TAG_START = re.compile(rf"<(?=/?(?:{_TAG_NAMES})>)")
_ESCAPED_TAG_START = re.compile(rf"&lt;(?=/?(?:{_TAG_NAMES})>)")
_ELEMENT = re.compile(rf"<({_TAG_NAMES})>(.*?)(</\1>|\Z)|^(?:{SEPARATOR}|Input:)", re.DOTALL | re.MULTILINE)
_CALL = re.compile(r"\s*([\w.-]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_STEP_TAG = re.compile("<(?:tool|answer)>")


class ArtistNotation(Notation):
    template_name = "artist.jinja"

    @property
    def format_reminder(self) -> str:
        names = ", ".join(self.catalog.offered)
        return (
            f"Close your thinking. Then write <tool>name(argument)</tool>, naming one of: {names}. "
            "Or write <answer>the answer</answer>."
        )

    def build_request(self, prompt: Prompt, transcript: Transcript, constraints: OutputConstraints) -> Request:
        """The request has no stop strings, because they could match inside the thinking."""
        prompt = replace(prompt, question_text=_escape_tags(prompt.question_text))
        request = lay_out_request(self.resume_by, prompt, render_passages(transcript))
        if not self.constrained:
            return request
        rules = argument_encoding.build_argument_rules(self.catalog, constraints.steps, '""')
        options = [rf'{json.dumps(f"<tool>{name}(")} ({rule})? "\n"? ")</tool>"' for name, rule in rules]
        if constraints.answer_rule:
            answer_rule = r"[^<\x00]+" if constraints.answer_rule == ANY_ANSWER else constraints.answer_rule
            options.append(f'"<answer>" {answer_rule} " "? "</answer>"')
        root = rf'"\n"? ("<think>" [^<]+ "</think>" "\n"?)? ({" | ".join(options)}) "\n"?'
        return replace(request, grammar=build_grammar(root))

    def create_parser(self, transcript: Transcript) -> _ArtistParser:
        return _ArtistParser(self, transcript)


def render_passages(transcript: Transcript) -> Iterator[Passage]:
    for segment, thought in argument_encoding.attach_thoughts(transcript):
        is_model_output = segment.author == "model"
        thinking = f"<think>{_escape_tags(thought or argument_encoding.get_default_thought(segment))}</think>\n"
        match segment.meaning:
            case Outcome() as outcome:
                yield Passage(False, f"<tool_result>{_escape_tags(format_outcome(outcome))}</tool_result>")
            case Call() | Answer() if _STEP_TAG.search(segment.text):
                yield Passage(is_model_output, segment.text)
            case Call(tool, argument):
                argument_text = _escape_tags(argument_encoding.write_argument(argument))
                if "\n" in argument_text:
                    argument_text = f"\n{textwrap.indent(argument_text, '  ')}\n"
                yield Passage(is_model_output, f"{thinking}<tool>{tool}({argument_text})</tool>")
            case Answer(text):
                yield Passage(is_model_output, f"{thinking}<answer> {_escape_tags(text)} </answer>")
            case None if not is_model_output:
                yield Passage(False, write_field("Note:", segment.text, exact=False))
            case None if segment.text.strip():
                yield Passage(True, segment.text)


def render_example(example: Transcript) -> str:
    question = write_field("Input:", _escape_tags(example.question), exact=False)
    return "\n".join([question, *(passage.text for passage in render_passages(example))])


def _escape_tags(text: str) -> str:
    return _TAG_START.sub("&lt;", text)


def _unescape_tags(text: str) -> str:
    """Restore the tags that the model copied from an escaped question or result."""
    return _ESCAPED_TAG_START.sub("<", text).strip()


class _ArtistParser:
    reasoning = ()

    def __init__(self, notation: ArtistNotation, transcript: Transcript) -> None:
        self._catalog = notation.catalog
        self._resumes_by_turns = notation.resume_by == "turns"
        self._previous_calls = (
            [Call(step.tool, step.argument) for step in transcript.steps] if self._resumes_by_turns else []
        )
        self._text = ""
        self._segment_start = 0
        self._scan_position = 0
        self._skipped_offsets: set[int] = set()
        self._thoughts: list[str] = []
        self._repeated_call: Segment | None = None
        self.is_done = False

    def recognizes_prefix(self, prefix: str) -> bool:
        return _STEP_TAG.match(prefix.lstrip()) is not None

    def skip_thinking(self, thinking: str) -> None:
        self._skipped_offsets.add(len(self._text))
        self._text += thinking
        if not thinking.startswith(THINK_OPEN_TAG):
            self._scan_position = len(self._text)

    def feed(self, text: str) -> Iterator[Segment]:
        self._text += text
        return self._scan_elements(has_ended=False)

    def finish(self, end: Finish) -> Iterator[Segment]:
        yield from self._scan_elements(has_ended=True)
        if self._repeated_call and not self.is_done:  # No new step followed, so the repetition is intentional.
            yield self._repeated_call

    def _scan_elements(self, has_ended: bool) -> Iterator[Segment]:
        while not self.is_done and (element := _ELEMENT.search(self._text, self._scan_position)):
            # Wait for the text after an element: if the response ends there, its last chunk has the token counts.
            if not (has_ended or self._text[element.end() :].strip()):
                return
            self._scan_position = element.end()
            tag, content, _ = element.groups()
            if tag is None:
                self.is_done = not self._resumes_by_turns
            elif tag == "think" and element.start() not in self._skipped_offsets:
                self._thoughts.append(content.strip())
            elif tag == "tool_result" and self._repeated_call:
                self._segment_start = self._scan_position
            elif tag == "answer":
                yield self._build_segment(Answer(_unescape_tags(content)))
            elif tag == "tool":
                yield from self._parse_call(content)

    def _parse_call(self, content: str) -> Iterator[Segment]:
        if not (match := _CALL.fullmatch(content)):
            self.is_done = True  # The rest of the response depends on the result of this malformed call.
            return
        argument = _unescape_tags(textwrap.dedent(match[2] or ""))
        call = argument_encoding.parse_call(match[1], argument, self._catalog)
        tool = self._catalog.tools.get(call.tool)
        if self._previous_calls[:1] == [call] and not (tool and tool.repeatable):
            # The model is restating the run from its first step.
            del self._previous_calls[0]
            self._repeated_call = self._build_segment(call)
        else:
            yield self._build_segment(call)

    def _build_segment(self, meaning: Call | Answer) -> Segment:
        text = self._text[self._segment_start : self._scan_position]
        return Segment("model", text, meaning, thinking="\n".join(self._thoughts))

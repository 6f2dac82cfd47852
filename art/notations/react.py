"""The `react` notation: thought, action, observation."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from art.core.model import Finish, Request
from art.core.transcript import Answer, Call, Outcome, Segment, Transcript
from art.notations import argument_encoding
from art.notations.art_parser import ProgramParser
from art.notations.base import Notation, OutputConstraints, Prompt
from art.notations.grammar import build_grammar
from art.notations.layout import Passage, extract_visible_text, lay_out_request
from art.notations.syntax import format_outcome, read_marker, write_field

_THOUGHT_LABEL = "Thought:"
_LABEL = re.compile(
    r"(\*{0,2})(thought|action input|action|observation)(?: ?\d+)?(?:\1 ?[:：]| ?[:：]\1)(.*)",
    re.IGNORECASE | re.DOTALL,
)
_ACTION = re.compile(r"\s*[`\[]?((?i:final answer)|[\w.-]+)[`\]]?\s*(?:\[(.*)\]|\((.*)\)|(.*?))\s*")
_STEP_LABEL = re.compile(r"^\W*(?:action|(?:final )?answer)\b[\d *]*[:：]", re.IGNORECASE | re.MULTILINE)
_FIELD_TERMINATOR = "\nQ0:\n"
"""A marker in the `art` notation that closes the open field and starts no step."""


class ReactNotation(Notation):
    template_name = "react.jinja"

    @property
    def format_reminder(self) -> str:
        names = ", ".join(self.catalog.offered)
        return f"Write 'Action: <one of: {names}>' and then 'Action Input: <argument>'. Or write 'Answer: <answer>'."

    def build_request(self, prompt: Prompt, transcript: Transcript, constraints: OutputConstraints) -> Request:
        resumes_by_turns = self.resume_by == "turns"
        passages = _render_passages(transcript, includes_stepless_responses=resumes_by_turns)
        request = lay_out_request(self.resume_by, prompt, passages, _THOUGHT_LABEL)
        stop = ("\nObservation:", "\nInput:") if resumes_by_turns else ("\nObservation:", "\nInput:", "\n----")
        if resumes_by_turns or not self.constrained:
            return replace(request, stop=stop)
        options = [
            rf'{json.dumps(f"Action: {name}")} "\nAction Input:" {rule} "\nObservation:"'
            for name, rule in argument_encoding.build_argument_rules(self.catalog, constraints.steps, '" "')
        ]
        if constraints.answer_rule:
            options.append(rf'"Answer:" {constraints.answer_rule} "\n"?')
        return replace(request, stop=stop, grammar=build_grammar(rf'" " line "\n" ({" | ".join(options)})'))

    def create_parser(self, transcript: Transcript) -> _ReactParser:
        parser = _ReactParser(self, transcript)
        if self.resume_by != "turns":  # The request ends with the label, so the response omits it.
            list(parser.feed(_THOUGHT_LABEL))
        return parser


def _render_passages(transcript: Transcript, includes_stepless_responses: bool) -> Iterator[Passage]:
    for segment, thought in argument_encoding.attach_thoughts(transcript):
        is_model_output = segment.author == "model"
        thought = thought or argument_encoding.get_default_thought(segment)
        thought_field = write_field(_THOUGHT_LABEL, thought, exact=False)
        match segment.meaning:
            case Outcome() as outcome:
                yield Passage(False, write_field("Observation:", format_outcome(outcome), exact=False))
            case Call() | Answer() if _STEP_LABEL.search(segment.text):
                yield Passage(is_model_output, segment.text)
            case Call(tool, argument):
                argument_text = argument_encoding.write_argument(argument)
                input_field = write_field("Action Input:", argument_text, block=True, exact=False)
                yield Passage(is_model_output, f"{thought_field}\nAction: {tool}\n{input_field}")
            case Answer(text):
                yield Passage(is_model_output, f"{thought_field}\n{write_field('Answer:', text, exact=False)}")
            case None if not is_model_output:
                yield Passage(False, write_field("Note:", segment.text, exact=False))
            case None if includes_stepless_responses and (visible_text := extract_visible_text(segment)):
                yield Passage(True, visible_text)


def render_example(example: Transcript) -> str:
    question = write_field("Input:", example.question, exact=False)
    passages = _render_passages(example, includes_stepless_responses=False)
    return "\n".join([question, *(passage.text for passage in passages)])


class _ReactParser:
    """Translates each line to the `art` notation, whose parser handles multi-line values."""

    reasoning = ()

    def __init__(self, notation: ReactNotation, transcript: Transcript) -> None:
        self._catalog = notation.catalog
        self._resumes_by_turns = notation.resume_by == "turns"
        self._art_parser = ProgramParser(transcript, self._catalog.tools, (), is_document=True)
        self._partial_line = ""
        self._action_count = 0
        self._pending_action: tuple[str, str] | None = None
        """An action's `art` marker and the rest of its line, which is the argument unless `Action Input:` follows."""
        self._segment_lines: list[str] = []

    @property
    def is_done(self) -> bool:
        return self._art_parser.is_done

    def recognizes_prefix(self, prefix: str) -> bool:
        prefix = prefix.lstrip()[:40]
        return bool(_split_label(prefix)[0] or read_marker(prefix))

    def skip_thinking(self, thinking: str) -> None:
        """Only text after `Thought:` is part of the program."""

    def feed(self, text: str) -> Iterator[Segment]:
        *lines, self._partial_line = (self._partial_line + text).split("\n")
        for line in lines:
            yield from self._convert_segments(self._art_parser.feed(self._translate_line(line)))
            self._segment_lines = [] if _split_label(line)[0] == "observation" else [*self._segment_lines, line]
        if _split_label(self._partial_line)[0] == "observation":
            yield from self._convert_segments(self._art_parser.feed(self._flush_action() + _FIELD_TERMINATOR))

    def finish(self, end: Finish) -> Iterator[Segment]:
        yield from self.feed("\n")
        yield from self._convert_segments(self._art_parser.feed(self._flush_action()))
        yield from self._convert_segments(self._art_parser.finish())

    def _translate_line(self, line: str) -> str:
        label, value = _split_label(line)
        if self._pending_action and not line.strip():
            return ""
        if self._pending_action and label == "action input":
            self._pending_action = (self._pending_action[0], value)
            return self._flush_action()
        previous_action = self._flush_action()
        if label != "action" or not (action := _ACTION.fullmatch(value)):
            return previous_action + (_FIELD_TERMINATOR if label else f"{line}\n")
        name, bracketed_argument, parenthesized_argument, bare_argument = action.groups()
        argument = bracketed_argument or parenthesized_argument or bare_argument or ""
        self._pending_action = (self._translate_action(name), f" {argument}".rstrip())
        # After `name[argument]`, no `Action Input:` line can follow.
        return previous_action + (self._flush_action() if bracketed_argument else "")

    def _translate_action(self, name: str) -> str:
        tool = self._catalog.tools.get(name)
        if name.lower() in ("finish", "final answer") and not tool:
            return "Ans:"
        # The `art` parser skips a call that repeats the earlier step of the same number. Number 0 matches no step.
        self._action_count += 1
        can_be_restatement = self._resumes_by_turns and not (tool and tool.repeatable)
        return f"Q{self._action_count if can_be_restatement else 0}: [{name}]"

    def _flush_action(self) -> str:
        action = self._pending_action
        self._pending_action = None
        return "".join((*action, "\n")) if action else ""

    def _convert_segments(self, segments: Iterable[Segment]) -> Iterator[Segment]:
        for segment in segments:
            text = "\n".join(self._segment_lines).strip()
            meaning = segment.meaning
            if isinstance(meaning, Call):
                meaning = argument_encoding.parse_call(meaning.tool, meaning.argument, self._catalog)
            label, thought = _split_label(_STEP_LABEL.split(text)[0])
            yield Segment("model", text, meaning, thinking=thought.strip() if label == "thought" else "")


def _split_label(line: str) -> tuple[str, str]:
    """Return the line's label in lower case ("" if it has none) and the text after it."""
    match = _LABEL.match(line)
    return (match[2].lower(), match[3]) if match else ("", line)

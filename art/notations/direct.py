"""Answer-only requests: the model writes no program, and its whole response is the answer."""

from collections.abc import Iterator
from dataclasses import replace

from art.core.model import Finish, Request
from art.core.transcript import Answer, Segment, Transcript
from art.notations.base import Notation, OutputConstraints, Prompt
from art.notations.grammar import ANY_ANSWER, build_grammar
from art.notations.layout import Passage, lay_out_request
from art.notations.syntax import read_marker


class DirectNotation(Notation):
    template_name = "direct.jinja"
    supports_demonstrations = False

    @property
    def uses_chat_turns(self) -> bool:
        return True

    @property
    def format_reminder(self) -> str:
        return "Reply with the answer."

    def build_request(self, prompt: Prompt, transcript: Transcript, constraints: OutputConstraints) -> Request:
        passages = [Passage(segment.author == "model", segment.text) for segment in transcript.segments if segment.text]
        request = lay_out_request("turns", prompt, passages)
        if self.constrained and constraints.answer_rule != ANY_ANSWER:
            return replace(request, grammar=build_grammar(f'"Ans:" {constraints.answer_rule}'))
        return request

    def create_parser(self, transcript: Transcript) -> WholeResponseParser:
        return WholeResponseParser()


class WholeResponseParser:
    """Buffers the response, and parses it only when it is complete."""

    is_done = False
    reasoning = ()

    def __init__(self) -> None:
        self.text = ""

    def recognizes_prefix(self, prefix: str) -> bool:
        return False

    def skip_thinking(self, thinking: str) -> None:
        """Thinking is not part of the answer."""

    def feed(self, text: str) -> Iterator[Segment]:
        self.text += text
        return iter(())

    def finish(self, end: Finish) -> Iterator[Segment]:
        if text := self.text.strip():
            marker = read_marker(text)
            yield Segment("model", text, Answer(marker.rest.strip() if marker and marker.kind == "answer" else text))

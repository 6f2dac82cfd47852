"""Describes for `art check` whether demonstrations can be reused."""

from collections.abc import Iterator, Mapping, Sequence

from art.core.tool import Tool
from art.library.task import Demonstration
from art.retrieval.question_template import build_templates
from art.reuse.inference import build_stored_program
from art.reuse.literals import NotReusableError
from art.reuse.parameters import add_name_slots
from art.reuse.stored_program import StoredProgram


def describe_reusability(demonstrations: Sequence[Demonstration], tools: Mapping[str, Tool]) -> Iterator[str]:
    """Yield one sentence for each of `demonstrations`."""
    templates = build_templates([demonstration.input for demonstration in demonstrations], tools.values())
    for demonstration, template in zip(demonstrations, templates, strict=True):
        try:
            yield _describe_program(build_stored_program(demonstration, add_name_slots(template), tools))
        except NotReusableError as error:
            yield f"not reusable: {error}."


def _describe_program(program: StoredProgram) -> str:
    if program.unexplained_constants:
        constant = program.unexplained_constants[0]
        return f"reusable for the same question only, without a context: {constant!r} is not in the question."
    if not program.parameters:
        return "reusable for the same question only: none of its values can be a parameter."
    parameters = dict.fromkeys(f"{parameter.target} ({parameter.default!r})" for parameter in program.parameters)
    return f"reusable, with parameters: {', '.join(parameters)}."

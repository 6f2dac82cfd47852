"""Detects programs whose answer is correct by chance. The rules do not depend on the question's language."""

import re
from collections.abc import Container

from art.core.result import Result
from art.core.tokenization import tokenize_text
from art.core.transcript import Step
from art.library.task import Demonstration
from art.runtime.provenance import trace_provenance

_REFERENCE = re.compile(r"#\d+")
_ASSIGNED_VARIABLE = re.compile(r"(?m)^(\w+) *=(?!=)")


def find_spurious_reason(result: Result, program: Demonstration, model_steps: Container[str]) -> str | None:
    """Return why a run with the correct answer should not become a demonstration. A retried failure is allowed."""
    # A paraphrase of a result has the source "model" too, but is based on a step.
    provenance = trace_provenance(result.answer or "", None, program.input, result.steps)
    if result.answer_source == "model" and (result.assumed or not provenance.step_number):
        return "no tool computed the answer from the question"
    for number, step in enumerate(result.steps, 1):
        if step.tool not in model_steps and step.error is None and not _is_step_used(number, result, program):
            return "a step was not used"
    return None


def _tokenize_argument(step: Step) -> set[str]:
    return set(tokenize_text(_REFERENCE.sub(" ", step.argument)))


def _is_step_used(number: int, result: Result, program: Demonstration) -> bool:
    """Whether the answer or a later step references the step's result, copies from it, or reads its variables."""
    step = result.steps[number - 1]
    later_steps = result.steps[number:]
    later_texts = [*(later.argument for later in later_steps), program.answer or ""]
    if any(re.search(rf"#{number}\b", text) for text in later_texts):
        return True
    output_tokens = set(tokenize_text(" ".join([step.result or "", *_ASSIGNED_VARIABLE.findall(step.argument)])))
    if any(output_tokens & _tokenize_argument(later) for later in later_steps):
        return True
    return trace_provenance(result.answer or "", None, program.input, result.steps).step_number == number

"""References to whole values: `#1`, `#1.total`, `#1[0]` and `#input`. A value is never interpolated into code."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from typing import Any

from art.core.errors import ToolError
from art.core.serialization import get_fields, text_of
from art.core.transcript import Transcript

_REFERENCE_PATTERN = (
    r"(?<![A-Za-z0-9_#&\\])#(?P<name>[1-9]\d{0,3}(?![A-Za-z_]*\d)|input\b)"
    r"(?P<path>(?:\.[^\W\d]\w*|\[-?\d{1,9}\])*)"
)
_PATH_PART = re.compile(r"\.(\w+)|\[(-?\d+)\]")
_STRING_PATTERN = r"""'''.*?'''|\"\"\".*?\"\"\"|'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_REFERENCE = re.compile(_REFERENCE_PATTERN)
# These two also match quoted text and comments, so that a reference inside them is skipped.
_PROSE_TOKEN = re.compile(rf'{_REFERENCE_PATTERN}|"[^"\n]*+"')
_CODE_TOKEN = re.compile(rf"{_REFERENCE_PATTERN}|{_STRING_PATTERN}|#[ \t][^\n]*", re.DOTALL)
_UNIT_START = re.compile(r"(?!st\b|nd\b|rd\b|th\b)[A-Za-z%°]")
_ESCAPE_CHARACTER = re.compile(r"\\(?=#(?:[1-9]|input))")


@dataclass(frozen=True)
class Reference:
    step: int | None
    """The step's number, or None for `#input`."""
    value: Any
    text: str
    unresolved_path: str
    """The suffix of the path that is not a field or index of the value, such as `.split` in `#1.split()`."""


def _resolve_match(match: re.Match[str], transcript: Transcript) -> Reference | None:
    """Return None if `match` is quoted text, or refers to a step that has no outcome."""
    if not match["name"] or transcript.literal:
        return None
    value: Any = transcript.question
    step_number = None
    text = None
    if match["name"] != "input":
        step_number = int(match["name"])
        outcome = transcript.steps[step_number - 1].outcome if step_number <= len(transcript.steps) else None
        if outcome is None:
            return None
        if outcome.failed:
            raise ToolError(f"Step #{step_number} failed, so it has no result to use.")
        value = outcome.value
        text = None if outcome.shortened else outcome.text
    resolved_length = 0
    for part in _PATH_PART.finditer(match["path"]):
        name, index = part.groups()
        fields = get_fields(value)
        if name and fields is not None and name in fields:
            value = fields[name]
        elif name in ("year", "month", "day") and isinstance(value, date):
            value = getattr(value, name)
        elif index and isinstance(value, list | tuple) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        else:
            break
        resolved_length = part.end()
        text = None
    return Reference(step_number, value, text_of(value) if text is None else text, match["path"][resolved_length:])


def _require_resolved_path(reference: Reference, source_text: str) -> Reference:
    if path := reference.unresolved_path:
        fields = get_fields(reference.value)
        hint = f" Its fields are: {', '.join(map(str, list(fields)[:30]))}." if fields else ""
        raise ToolError(f"{source_text.removesuffix(path)} has no {path}.{hint}")
    return reference


def resolve_reference(text: str, transcript: Transcript) -> Reference | None:
    """Resolve `text` if it is exactly one reference."""
    match = _REFERENCE.fullmatch(text.strip())
    reference = _resolve_match(match, transcript) if match else None
    return reference and _require_resolved_path(reference, text.strip())


def substitute_references(prose: str, transcript: Transcript) -> str:
    """Replace each reference in `prose` with its text. `\\#1` is the literal text `#1`."""

    def get_replacement(match: re.Match[str]) -> str:
        reference = _resolve_match(match, transcript)
        return _require_resolved_path(reference, match[0]).text if reference else match[0]

    if transcript.literal:
        return prose
    return "".join(_PROSE_TOKEN.sub(get_replacement, part) for part in _split_at_escapes(prose))


def normalize_answer(answer: str, transcript: Transcript) -> str:
    """Convert a task file's `answer` to a form that a model can write: exactly one reference, or plain text."""
    return answer if _REFERENCE.fullmatch(answer) else substitute_references(answer, transcript)


def _split_at_escapes(prose: str) -> list[str]:
    """Split `prose` so that each escaped `#` is a separate part, which matches no reference."""
    first_part, *other_parts = _ESCAPE_CHARACTER.split(prose)
    return [first_part, *(piece for part in other_parts for piece in ("#", part[1:]))]


def escape_references(text: str, step_count: int) -> str:
    """The inverse of `substitute_references` for a program of `step_count` steps."""
    text = _ESCAPE_CHARACTER.sub(r"\\\\", text)
    return _PROSE_TOKEN.sub(lambda match: f"\\{match[0]}" if _is_in_range(match, step_count) else match[0], text)


def _is_in_range(match: re.Match[str], step_count: int) -> bool:
    return match["name"] == "input" or (match["name"] is not None and int(match["name"]) <= step_count)


def substitute_answer_references(answer: str, transcript: Transcript) -> tuple[str, list[str]]:
    """Return a model's multi-word `answer` with references substituted, and the ambiguous ones, as in "ranked #1".

    Only a reference with a path or an attached unit is substituted, such as `#1.total`, `#1kg` or `$#1`.
    Text that also occurs in the question or in a result is left unchanged.
    """
    sources = [transcript.question, *(step.result or "" for step in transcript.steps)]
    ambiguous_references = []

    def get_replacement(match: re.Match[str]) -> str:
        if transcript.literal or match["name"] is None:
            return match[0]
        is_quotation = any(re.search(rf"{re.escape(match[0])}(?!\d)", source) for source in sources)
        if _is_in_range(match, len(transcript.steps)):
            if (match["path"] or _has_unit(match)) and not is_quotation:
                return substitute_references(match[0], transcript)
            ambiguous_references.append(match[0])
        elif transcript.steps and _is_in_range(match, len(transcript.steps) + 2) and not is_quotation:
            ambiguous_references.append(match[0])
        return match[0]

    return _PROSE_TOKEN.sub(get_replacement, answer), ambiguous_references


def _has_unit(match: re.Match[str]) -> bool:
    previous_character = match.string[max(0, match.start() - 1) : match.start()]
    following_text = match.string[match.end() : match.end() + 30]
    if _UNIT_START.match(following_text):
        return True
    if previous_character:
        return unicodedata.category(previous_character) == "Sc"
    return following_text in ("", ".")


def find_references(code: str, step_count: int) -> list[re.Match[str]]:
    """Return the references to `#input` and the first `step_count` steps, outside the strings and comments of `code`.

    Each match has the groups `name` and `path`.
    """
    return [match for match in _CODE_TOKEN.finditer(code) if _is_in_range(match, step_count)]


def mask_references(code: str, step_count: int, character: str) -> str:
    """Overwrite each match of `find_references` with `character`. All offsets stay the same."""
    return _CODE_TOKEN.sub(
        lambda match: character * len(match[0]) if _is_in_range(match, step_count) else match[0], code
    )


def split_path(path: str) -> list[str | int]:
    """Return the field names and indexes of a reference's `path`, such as `.items[0]`."""
    return [name or int(index) for name, index in _PATH_PART.findall(path)]


def bind_references(code: str, transcript: Transcript, prefix: str = "") -> tuple[str, dict[str, Any]]:
    """Replace each reference in `code` with `prefix` and a variable name. Return the code and the variables."""
    variables: dict[str, Any] = {}

    def bind_variable(match: re.Match[str]) -> str:
        reference = _resolve_match(match, transcript)
        if reference is None:
            return match[0]
        resolved_text = match[0][1:].removesuffix(reference.unresolved_path)
        name = "ref_" + re.sub(r"\W", "_", resolved_text.replace("-", "last"))
        variables[name] = reference.value
        return prefix + name + reference.unresolved_path

    return _CODE_TOKEN.sub(bind_variable, code), variables

"""JSON Lines files with one passage on each line."""

import json
from collections.abc import Iterator, Mapping

from art.sources.documents.chunking import Passage

_TEXT_FIELDS = ("text", "content", "contents", "body", "passage", "page_content", "context", "document", "answer")
_TITLE_FIELDS = ("title", "heading", "subject", "name", "question")
_ID_FIELDS = ("id", "_id", "doc_id", "docid", "url")


def parse_json_lines(text: str) -> Iterator[Passage]:
    """Yield a passage for each line of `text`. Raises ValueError for an invalid line."""
    # `splitlines` would also split at characters that a JSON string may contain.
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except ValueError:
            raise ValueError(f"line {line_number} is not JSON; write one object on each line") from None
        record = value if isinstance(value, dict) else {"text": value}
        fields = {name.strip().lower(): field_value for name, field_value in record.items()}
        if fields.keys().isdisjoint(_TEXT_FIELDS):
            raise ValueError(f"line {line_number} has no 'text' field")
        passage_id = _get_field_text(fields, _ID_FIELDS)
        yield Passage(
            source=f"#{passage_id}" if passage_id else f":{line_number}",
            title=_get_field_text(fields, _TITLE_FIELDS),
            text=_get_field_text(fields, _TEXT_FIELDS),
        )


def _get_field_text(fields: Mapping[str, object], names: tuple[str, ...]) -> str:
    """Return the first of the fields `names` that is not empty, as text."""
    value = next((fields[name] for name in names if fields.get(name) not in (None, "")), "")
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)

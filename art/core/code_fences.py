"""Markdown code fences in model output."""

import re

FENCE = "```"

# The language is any word on the opening line, or a known language name before code on that line.
_CODE_BLOCK = re.compile(
    r"^[ \t]*```(?:[\w+-]*[ \t]*\n|(?i:python3?|py|sql|json)\b *)?(.*?)(?:```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE
)
_INLINE_CODE = re.compile(r"`{1,2}([^`\n]+)`{1,3}")


def find_code_blocks(text: str) -> list[str]:
    """Return the content of each non-blank fenced block in `text`. The last block may be unclosed."""
    return [block for block in _CODE_BLOCK.findall(text) if block.strip()]


def strip_code_fence(text: str) -> str:
    r"""Return the code if all of `text` is one fenced block or inline code span. Otherwise return `text` unchanged.

    >>> strip_code_fence("```sql\nSELECT 1\n```"), strip_code_fence("`2 + 2`"), strip_code_fence("a `b`")
    ('SELECT 1', '2 + 2', 'a `b`')
    """
    stripped = text.strip()
    match = _CODE_BLOCK.fullmatch(stripped) or _INLINE_CODE.fullmatch(stripped)
    return match[1].rstrip() if match else text

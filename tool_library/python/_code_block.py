"""Extracts code from a Markdown code block."""

import re

from art import ToolError

_CODE_BLOCK = re.compile(
    r"^[ \t]*```(?:[\w+]*[ \t]*\n|(?:python3?|py)\b *)?(.*?)(?:```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE
)


def extract_code(text: str) -> str:
    """Return the content of the only code block in `text`, or all of `text` if it has none."""
    blocks = [block for block in _CODE_BLOCK.findall(text) if block.strip()]
    if len(blocks) > 1:
        raise ToolError("Write all of the code in one block, and nothing else.")
    return blocks[0] if blocks else text

"""Markdown as sections. The source is kept, except that hidden content is removed and tables take one form."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from art.sources.documents.chunking import Section
from art.sources.documents.html import extract_html_sections

_BLOCK_PARSER = MarkdownIt().enable("table").disable("inline")
_RENDERER = MarkdownIt().enable(["table", "strikethrough"])
_CODE_SPAN = r"(?<!`)(`{1,3})[^`\n](?:(?!\1).)*+\1"
# A comment that starts a line extends to its end marker. An inline comment ends within its paragraph.
_COMMENT = r"^ {0,3}<!--(?s:.*?)(?:-->|\Z)|<!--(?:(?!<!--|\n\s*\n)(?s:.))*?-->"
_LINK_DEFINITION_COMMENT = r"^ {0,3}\[[^\]\n]*\]: *(?:#|<>) +[(\"'].*"
_CODE_SPAN_OR_COMMENT = re.compile(f"{_CODE_SPAN}|{_COMMENT}|{_LINK_DEFINITION_COMMENT}", re.MULTILINE)
_STYLED_HTML = re.compile(r"<(?:style|script|template)\b|<[a-z][^<>]*\s(?:hidden\b|style\s*=)", re.IGNORECASE)
_HTML_TABLE = re.compile(r"^ {0,3}<table\b.*?(?:(</table>)|\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)


def extract_markdown_sections(markdown: str) -> list[Section]:
    """Return the sections of `markdown`. The first holds the text before any heading."""
    lines = markdown.split("\n")
    if lines[0] == "---" and "---" in lines[1:]:  # The closing line of front matter would underline a heading.
        lines[lines.index("---", 1)] = ""
        lines[0] = ""
    markdown = "\n".join(lines)
    if "<" in markdown or "]:" in markdown:
        markdown, has_styled_html = _remove_comments(lines)
        if has_styled_html:  # Only the HTML reader knows which elements are visible.
            return extract_html_sections(_RENDERER.render(markdown))
    sections = _split_at_headings(markdown.split("\n"), _BLOCK_PARSER.parse(markdown))
    return [section._replace(body=_HTML_TABLE.sub(_convert_html_table, section.body)) for section in sections]


def _remove_comments(lines: Sequence[str]) -> tuple[str, bool]:
    """Return the text without the comments outside code, and whether HTML outside code can hide content."""
    tokens = _BLOCK_PARSER.parse("\n".join(lines))
    code_ranges = [token.map for token in tokens if token.type in ("fence", "code_block") and token.map]
    parts = []
    has_styled_html = False
    prose_start = 0
    for code_start, code_end in [*code_ranges, [len(lines), len(lines)]]:
        prose = "".join(f"{line}\n" for line in lines[prose_start:code_start])
        prose = _CODE_SPAN_OR_COMMENT.sub(lambda match: match[0] if match[1] else "", prose)
        has_styled_html = has_styled_html or bool(_STYLED_HTML.search(re.sub(_CODE_SPAN, "", prose)))
        parts += [prose, *(f"{line}\n" for line in lines[code_start:code_end])]
        prose_start = code_end
    return "".join(parts), has_styled_html


def _split_at_headings(lines: list[str], tokens: Sequence[Token]) -> list[Section]:
    sections = []
    level = 0
    heading = ""
    body_start = 0
    for index, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        if token.type == "heading_open":
            sections.append(Section(level, heading, "\n".join(lines[body_start:start])))
            level = int(token.tag[1])
            heading = tokens[index + 1].content
            body_start = end
        elif token.type == "table_open":
            rows = (row.strip("> \t").removeprefix("|").removesuffix("|").strip() for row in lines[start:end])
            lines[start:end] = [f"| {row} |" for row in rows]
    return [*sections, Section(level, heading, "\n".join(lines[body_start:]))]


def _convert_html_table(match: re.Match[str]) -> str:
    if not match[1]:  # The table has no end tag.
        return match[0]
    return "\n".join(f"{section.heading}\n{section.body}" for section in extract_html_sections(match[0]))

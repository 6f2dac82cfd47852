"""What the search tool reads from each kind of file."""

import json
import logging

import pytest
from documents import (
    REFUNDS,
    SHIPPING,
    create_docx,
    create_docx_table,
    create_encrypted_pdf,
    create_html_table,
    create_paragraph,
    create_pdf,
    create_pipe_table,
    create_run,
)
from shipped_tools import get_result, run_tool

from art import SetupError


def format_test_id(value):
    """Return a test id that omits file content."""
    return value if isinstance(value, str) and len(value) < 20 else "…"


def get_logged_warnings(caplog):
    return [text for logger, level, text in caplog.record_tuples if (logger, level) == ("art", logging.WARNING)]


@pytest.mark.parametrize(
    ("name", "content", "source", "passage"),
    [
        ("a.TXT", f"\ufeff{SHIPPING}\r\n", "a.TXT", SHIPPING),
        ("a.md", f"# Help\n## Cats\nThey purr.\n\nPost\n---\n{SHIPPING}", "a.md", f"Help, Post: {SHIPPING}"),
        ("a.md", f"```\n# a comment\n```\n{SHIPPING}", "a.md", f"```\n# a comment\n```\n{SHIPPING}"),
        (
            "a.html",
            "<title>Post</title><script>parcels()</script><p>Parcels to <b>Nor</b>way\narrive in 5&ndash;6 days",
            "a.html",
            "Post: Parcels to Norway arrive in 5–6 days",
        ),
        (
            "a.htm",
            "<h1>Parcels</h1><table><tr><td>Norway</td><td>5</td><td>6</td></tr><tr><td>Peru</td></tr></table>",
            "a.htm",
            "Parcels: | Norway | 5 | 6 |\n| Peru |",
        ),
        ("a.html", f'<meta charset="windows-1252"><p>{SHIPPING} €9'.encode("cp1252"), "a.html", f"{SHIPPING} €9"),
        ("a.html", f"{'<font>' * 3000}<p>{SHIPPING}", "a.html", SHIPPING),
        (
            "a.html",
            f"<table><tr><td>Menu<td><h2>Post</h2><p>{SHIPPING}</table>",
            "a.html",
            f"Post: {SHIPPING}\n\n| Menu | |",
        ),
        (
            "a.docx",
            create_docx(create_paragraph(create_run("Post"), style="Heading1"), create_paragraph(create_run(SHIPPING))),
            "a.docx",
            f"Post: {SHIPPING}",
        ),
        (
            "tracked.docx",
            create_docx(
                create_paragraph(
                    create_run("Parcels to Norway take "),
                    f"<w:del>{create_run('9')}</w:del><w:ins>{create_run('5')}</w:ins>",
                )
            ),
            "tracked.docx",
            "Parcels to Norway take 5",
        ),
        ("a.pdf", create_pdf("Cats purr.", SHIPPING), "a.pdf p. 2", SHIPPING),
        ("a.pdf", create_encrypted_pdf(SHIPPING, "AES-128"), "a.pdf p. 1", SHIPPING),
        ("a.pdf", create_encrypted_pdf(SHIPPING, "AES-256"), "a.pdf p. 1", SHIPPING),
        (
            "a.jsonl",
            json.dumps({"_id": "p7", "Title": "Post", "contents": SHIPPING}),
            "a.jsonl#p7",
            f"Post: {SHIPPING}",
        ),
        ("a.jsonl", "\n" + json.dumps({"text": SHIPPING}), "a.jsonl:2", SHIPPING),
    ],
    ids=format_test_id,
)
def test_each_format_is_read(write_file, build_index, name, content, source, passage):
    build_index(write_file(name, content))
    outcome = run_tool("search", "How long do parcels to Norway take?")
    assert (outcome.sources[0], outcome.value[0]) == (source, passage)


def test_encoding_setting_applies_to_text(write_file, build_index):
    build_index(write_file("a.md", f"{SHIPPING} €9".encode("utf-16")), encoding="utf-16")
    assert run_tool("search", "parcels to Norway").value == [f"{SHIPPING} €9"]


PARTS = [
    ("Part", "Stock", "Shelf"),
    *((f"Valve V{number}", str(number * 7), f"S{number % 9}") for number in range(200)),
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", create_pipe_table(PARTS, "| ")),
        ("bare.md", create_pipe_table(PARTS, "")),
        ("html.md", create_html_table(PARTS)),
        (
            "second.md",
            create_pipe_table([("Town", "Code"), ("Oslo", "47")], "| ") + "\n" + create_pipe_table(PARTS, "| "),
        ),
        ("a.txt", create_pipe_table(PARTS, "| ")),
        ("a.html", create_html_table(PARTS)),
        ("a.docx", create_docx(create_docx_table(PARTS))),
    ],
    ids=format_test_id,
)
def test_table_row_is_shown_with_header(write_file, build_index, name, content):
    build_index(write_file(name, content), count=1, length=100)
    outcome = run_tool("search", "How much stock is there of valve V187?")
    for text in (outcome.text, outcome.value[0]):
        assert "| Part | Stock | Shelf |\n" in text
        assert "| Valve V187 | 1309 | S7 |" in text
        assert "Town" not in text


def test_merged_cells_are_repeated(write_file, build_index):
    header_html = "<tr><th rowspan=2>Site<th rowspan=2>Room<th colspan=2>Price<tr><th>Day<th>Night"
    rows = "".join(
        f"<tr>{'' if number else '<td rowspan=90>Oslo'}<td>R{number}<td><td>{number + 100}" for number in range(90)
    )
    build_index(write_file("a.html", f"<table><tr><td colspan=4>Rates{header_html}{rows}</table>"), count=1, length=100)
    assert get_result("search", "price of room R81").splitlines()[1:] == [
        "| Site | Room | Price | Price |",
        "| Site | Room | Day | Night |",
        "|---|",
        "| Oslo | R81 | | 181 |",
    ]


def test_wide_table_cells_are_labelled(write_file, build_index):
    rows = [
        ("Town", *(f"Week{number}" for number in range(60))),
        *((town, *map(str, range(start, start + 60))) for town, start in (("Oslo", 100), ("Lima", 300))),
    ]
    build_index(write_file("a.html", create_html_table(rows)))
    assert "Lima, Week41: 341" in get_result("search", "Lima in Week41")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.html", "The lamp costs <s>90</s>70 euros."),
        ("del.html", "The lamp costs <del><b>9</b>0</del><ins>70</ins> euros."),
        ("style.html", 'The lamp costs <span style="text-decoration: line-through">90</span>70 euros.'),
        (
            "class.html",
            '<style>.was{text-decoration:line-through}</style>The lamp costs <i class="was">90</i>70 euros.',
        ),
        (
            "a.docx",
            create_docx(
                create_paragraph(
                    create_run("The lamp costs "), create_run("90", "<w:strike/>"), create_run("70 euros.")
                )
            ),
        ),
        (
            "double.docx",
            create_docx(
                create_paragraph(
                    create_run("The lamp costs "), create_run("90", "<w:dstrike/>"), create_run("70 euros.")
                )
            ),
        ),
    ],
    ids=format_test_id,
)
def test_struck_out_text_is_marked(write_file, build_index, name, content):
    build_index(write_file(name, content))
    assert run_tool("search", "lamp price").value == ["The lamp costs ~~90~~ 70 euros."]


def test_sentence_inside_struck_out_text_is_marked(write_file, build_index):
    filler = "This rule of the harbour concerns the mooring of boats, large and small."
    build_index(write_file("a.md", f"~~{filler} The key is under the mat. {filler}~~"), length=100)
    assert get_result("search", "Where is the key?") == "(a.md) ~~The key is under the mat.~~"


@pytest.mark.parametrize(
    ("visual_text", "expected"),
    [
        (f"{'ימים'[::-1]} 45 {'החזרה תוך'[::-1]}", "החזרה תוך 45 ימים"),
        (f".({'ريال'[::-1]} 1,200.50) iPhone 15 {'سعر جهاز'[::-1]}", "سعر جهاز iPhone 15 (1,200.50 ريال)."),
        (f"The greeting {'שלום עולם'[::-1]} has 2 words.", "The greeting שלום עולם has 2 words."),
    ],
)
def test_pdf_right_to_left_text_is_in_reading_order(write_file, build_index, visual_text, expected):
    build_index(write_file("a.pdf", create_pdf(visual_text)))
    assert run_tool("search", expected).value == [expected]


def test_unsupported_file_is_logged_once(write_file, build_index, caplog, tmp_path):
    write_file("refunds.md", REFUNDS)
    for name in ("refunds.odt", "~$refunds.docx", "sales.csv", *(f"{number:02}.png" for number in range(12))):
        write_file(name, "x")
    (tmp_path / "shared").symlink_to(write_file(".elsewhere/a.md", SHIPPING).parent)
    build_index(tables=(tmp_path,))
    run_tool("search", "refund")
    write_file("later.odt", "x")
    run_tool("search", "refund")
    image_warning, first_warning, link_warning, later_warning = get_logged_warnings(caplog)
    assert "shared. To search a linked directory" in link_warning
    assert "09.png and 2 more" in image_warning
    assert ("refunds.odt" in first_warning, "later.odt" in later_warning, "refunds.odt" in later_warning) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("broken.pdf", "%PDF-1.4 and no more", "damaged"),
        ("scan.pdf", create_pdf(""), "OCR"),
        ("locked.pdf", create_encrypted_pdf(SHIPPING, "AES-256", "secret"), "password"),
        ("broken.docx", "PK and no more", "damaged"),
        ("pictures.docx", create_docx(), "no text"),
        ("huge.docx", create_docx(" " * 31_000_000), "limit of 30 MB"),
        ("old.txt", b"caf\xe9", "--encoding"),
        ("odd.html", "<meta charset=klingon>", "klingon"),
        ("rows.jsonl", '{"text": "a"}\n{"text"', "line 2 is not JSON"),
        ("rows.jsonl", '{"words": "a"}', "line 1 has no 'text' field"),
    ],
    ids=format_test_id,
)
def test_unreadable_file_is_logged_once_and_skipped(write_file, build_index, caplog, name, content, cause):
    invalid_path = write_file(name, content)
    write_file("refunds.md", REFUNDS)
    build_index()
    assert run_tool("search", "refund").sources == ("refunds.md",)
    [warning] = get_logged_warnings(caplog)
    assert name in warning
    assert cause in warning
    with pytest.raises(SetupError, match=f"no readable document.*{cause}"):
        build_index(invalid_path)

"""Visibility, encodings and inline structure in HTML and Markdown."""

import pytest


@pytest.mark.parametrize(
    "hidden_html",
    [
        "<span hidden>99</span>",
        '<span style="DISPLAY : none !important">9<b>9</b></span>',
        '<span style="visibility:hidden">99</span>',
        '<span style="opacity:0">99</span>',
        '<span style="font-size:0px">99</span>',
        '<span style="color:#FFF">99</span>',
        '<span style="color:navy;background:#000080">99</span>',
        '<span style="position:absolute;left:-9999px">99</span>',
        '<span style="max-height:0;overflow:hidden">99</span>',
        '<span class="a key">99</span><style>/* sort keys */ p > .key, #other {display:none}</style>',
        "<style>@media screen {[data-old] {display:none}}</style><span data-old>99</span>",
        '<input type="hidden" value="99">',
        "<!-- 99 -->",
    ],
)
def test_hidden_html_is_omitted(extract_text, hidden_html):
    assert extract_text("a.html", f"<p>It costs {hidden_html} 12 euros.</p>") == "It costs 12 euros."


@pytest.mark.parametrize(
    "html",
    [
        '<p style="visibility:hidden">99<span style="visibility:visible">Open</span></p>',
        '<div style="font-size:0"><span style="font-size:14px">Open</span></div>',
        '<div style="background:#222"><p style="color:white">Open</p></div>',
        '<link rel="stylesheet" href="https://example.org/dark.css"><p style="color:white">Open</p>',
        '<style>.tab{display:none} .tab.active{display:block}</style><p class="tab active">Open<p class="tab">99',
        "<style>p{display:none} @media (min-width:700px){p{display:block}}</style><p>Open",
        "<style>@media print{p{display:none}} p::after{display:none} p:unknown{display:none}</style><p>Open",
        '<body style="display:none"><p>Open',
        '<p aria-hidden="true">Open',
    ],
)
def test_visible_html_is_kept(extract_text, html):
    assert extract_text("a.html", html) == "Open"


def test_local_stylesheet_hides_elements(extract_text, write_file):
    write_file("page files/site.css", ".draft {display: none}")
    html = '<link rel="stylesheet" href="page%20files/site.css?v=2"><p class="draft">Closed<p>Open'
    assert extract_text("page.html", html) == "Open"


def test_hidden_sort_key_does_not_join_cell_value(extract_text):
    html = '<table><tr><th>Site<th hidden>Cost<th>Crates<tr><td>Quay<td hidden>8<td><i style="display:none">3</i>61'
    assert extract_text("a.html", html) == "| Site | Crates |\n| Quay | 61 |"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("$25<sup>3</sup> for H<sub>2</sub>O or 101<sub>2</sub>", "$25^3 for H2O or 101_2"),
        ('$25<span style="vertical-align:super">3</span>', "$25^3"),
        ("<math><mn>2</mn><mfrac><mn>1</mn><mn>4</mn></mfrac><annotation>tex</annotation></math> cups", "2(1/4) cups"),
        ("<input type=checkbox checked>Yes<input type=checkbox>No", "☒ Yes ☐ No"),
        ("Rent<input value=840>per<select><option>week<option selected>month</select>", "Rent 840 per month"),
    ],
)
def test_inline_structure_is_preserved(extract_text, html, expected):
    assert extract_text("a.html", html) == expected


@pytest.mark.parametrize(
    ("declaration", "codec", "text"),
    [
        ('<meta charset="ISO-8859-1">', "cp1252", "2–4 days for €9"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=us-ascii">', "cp1252", "Café “Nord”"),
        ("<meta charset=gb2312>", "gbk", "陶喆"),
        ("<meta charset=x-sjis>", "cp932", "①番"),
        ("<meta charset=ks_c_5601-1987>", "cp949", "똠방"),
        ("<meta charset=utf-16>", "utf-8", "Café"),
        ("<meta charset=windows-1252>", "utf-8-sig", "Café"),
        ("", "utf-16", "Café"),
        ("<!-- <meta charset=koi8-r> --><meta charset=utf8>", "utf-8", "Café"),
        ('<?xml version="1.0" encoding="windows-1251"?>', "cp1251", "Кафе"),
    ],
)
def test_encoding_is_resolved_as_in_browsers(extract_text, declaration, codec, text):
    assert extract_text("a.html", f"{declaration}<p>{text}</p>".encode(codec)) == text


@pytest.mark.parametrize(
    "markdown",
    [
        "Open <!-- until\n99 --> daily",
        "<!--\n\n# Draft 99\n\n-->\nOpen daily",
        "[//]: # (until 99)\n\nOpen daily",
        "Open <span hidden>99</span> daily",
        '<div style="display:none">\n\nUntil 99\n\n</div>\n\nOpen daily',
    ],
)
def test_hidden_markdown_is_omitted(extract_text, markdown):
    assert extract_text("a.md", markdown) == "Open daily"


def test_markdown_code_keeps_comments(extract_text):
    markdown = "Write `<!-- note -->` or:\n```\n<!-- note --><p hidden>\n```"
    assert extract_text("a.md", markdown) == markdown

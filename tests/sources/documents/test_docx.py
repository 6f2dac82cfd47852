"""Fields, equations, forms, tables and hidden text in Word files."""

import pytest
from documents import DOCX_NAMESPACES, create_docx, create_paragraph, create_run

STYLES = f"""<w:styles {DOCX_NAMESPACES}>
<w:style w:styleId="Internal"><w:rPr><w:vanish/></w:rPr></w:style>
<w:style w:styleId="InternalBold"><w:basedOn w:val="Internal"/></w:style>
<w:style w:styleId="Obsolete"><w:basedOn w:val="Obsolete"/><w:rPr><w:strike/></w:rPr></w:style>
<w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>
</w:styles>"""


def create_field_character(kind, content=""):
    return f'<w:r><w:fldChar w:fldCharType="{kind}">{content}</w:fldChar></w:r>'


def create_field(instruction, result="", form_data=""):
    begin = create_field_character("begin", f"<w:ffData>{form_data}</w:ffData>")
    return begin + instruction + create_field_character("separate") + result + create_field_character("end")


def create_math(name, **operands):
    children = (f"<m:{key}><m:r><m:t>{text}</m:t></m:r></m:{key}>" for key, text in operands.items())
    return f"<m:oMath><m:{name}>{''.join(children)}</m:{name}></m:oMath>"


def create_cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{create_paragraph(create_run(text))}</w:tc>"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f'<w:fldSimple w:instr="=SUM(ABOVE)">{create_run("64")}</w:fldSimple>', "64"),
        (
            create_field(create_field("<w:r><w:instrText>REF</w:instrText></w:r>", create_run("9")), create_run("64")),
            "64",
        ),
        (f'<w:dir w:val="ltr"><w:bdo>{create_run("64")}</w:bdo></w:dir>', "64"),
        (
            f"<w:r><w:ruby><w:rt>{create_run('やま')}</w:rt><w:rubyBase>{create_run('山')}</w:rubyBase></w:ruby></w:r>",
            "山",
        ),
        (
            "<w:r><w:t>10</w:t><w:cr/><w:t>20</w:t><w:ptab/><w:t>3</w:t><w:noBreakHyphen/><w:t>4</w:t></w:r>",
            "10\n20 3-4",
        ),
        (create_run("2") + create_math("f", num="1", den="x+4"), "2(1/(x+4))"),
        (create_math("sSup", e="10", sup="3") + create_run("5"), "10^3 5"),
        (create_math("rad", deg="", e="49"), "√(49)"),
        ('<w:r><w:sym w:font="Symbol" w:char="F0B3"/></w:r>' + create_run("m", '<w:rFonts w:ascii="Symbol"/>'), "≥μ"),
        ('<w:sdt><w:sdtPr><w14:checkbox><w14:checked w14:val="1"/></w14:checkbox></w:sdtPr></w:sdt>', "☒"),
        (create_field("", form_data='<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'), "☐"),
        (
            create_field(
                "",
                form_data='<w:ddList><w:result w:val="1"/><w:listEntry w:val="a"/><w:listEntry w:val="b"/></w:ddList>',
            ),
            "b",
        ),
        (f"<w:moveFrom>{create_run('9')}</w:moveFrom><w:moveTo>{create_run('64')}</w:moveTo>", "64"),
        (create_run("9", "<w:vanish/>") + create_run("64"), "64"),
        (create_run("9", '<w:rStyle w:val="InternalBold"/>') + create_run("64"), "64"),
        (create_run("9", '<w:color w:val="FFFFFF"/>') + create_run("64"), "64"),
        (create_run("64", '<w:color w:val="FFFFFF"/><w:shd w:val="clear" w:fill="000080"/>'), "64"),
        (create_run("64", '<w:rStyle w:val="Internal"/><w:vanish w:val="0"/>'), "64"),
        (create_run("9", '<w:rStyle w:val="Obsolete"/>') + create_run("64"), "~~9~~ 64"),
        (create_run("&lt;p hidden&gt;"), "<p hidden>"),
    ],
)
def test_inline_content_is_read_as_displayed(extract_text, content, expected):
    paragraph = create_paragraph(create_run("Total: "), content, create_run(" units"))
    assert extract_text("a.docx", create_docx(paragraph, parts={"styles.xml": STYLES})) == f"Total: {expected} units"


def test_paragraph_styles_set_headings_and_visibility(extract_text):
    paragraphs = [
        create_paragraph(create_run(text), style=style)
        for text, style in [("Prices", "berschrift1"), ("Cost is 9.", "Internal"), ("Price is 64.", "Normal")]
    ]
    assert extract_text("a.docx", create_docx(*paragraphs, parts={"styles.xml": STYLES})) == "Prices: Price is 64."


def test_table_cells_keep_grid_positions(extract_text):
    rows = [
        '<w:trPr><w:gridBefore w:val="1"/></w:trPr>' + create_cell("Day") + create_cell("Night"),
        create_cell("Van", '<w:vMerge w:val="restart"/>') + create_cell("40", '<w:gridSpan w:val="2"/>'),
        create_cell("", "<w:vMerge/>")
        + f"<w:sdt><w:sdtContent>{create_cell('')}</w:sdtContent></w:sdt>{create_cell('55')}",
        "<w:trPr><w:del/></w:trPr>" + create_cell("Bus"),
    ]
    table = f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>"
    assert extract_text("a.docx", create_docx(table)) == "| | Day | Night |\n| Van | 40 | 40 |\n| Van | | 55 |"


def test_text_box_is_read_once_after_its_paragraph(extract_text):
    box = f"<w:txbxContent>{create_paragraph(create_run('Sidebar.'))}</w:txbxContent>"
    branches = f"<mc:Choice><w:drawing>{box}</w:drawing></mc:Choice><mc:Fallback><w:pict>{box}</w:pict></mc:Fallback>"
    shape = f"<w:r><mc:AlternateContent>{branches}</mc:AlternateContent></w:r>"
    document = create_docx(create_paragraph(create_run("Pay 1"), shape, create_run("5 euros.")))
    assert extract_text("a.docx", document) == "Pay 15 euros.\nSidebar."


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("part.html", "<p>Clause two.<p hidden>Draft", "Clause two."),
        ("part.mht", "Content-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n<p>a=3Db", "a=b"),
        ("part.docx", create_docx(create_paragraph(create_run("Clause two."))), "Clause two."),
        ("part.rtf", r"{\rtf1 Clause two.}", "the embedded file 'word/part.rtf' is not extracted"),
    ],
    ids=["html", "mht", "docx", "rtf"],
)
def test_embedded_file_is_read_or_reported(extract_text, name, content, expected):
    relationships = f'<Relationships><Relationship Id="part" Type="aFChunk" Target="{name}"/></Relationships>'
    parts = {"_rels/document.xml.rels": relationships, name: content}
    document = create_docx(create_paragraph(create_run("Clause one.")), '<w:altChunk r:id="part"/>', parts=parts)
    assert extract_text("a.docx", document).partition(";")[0] == f"Clause one.\n{expected}"

"""Forms, scripts, tables, hidden text and skipped pages in PDF files."""

import pytest
from documents import assemble_pdf, create_pdf_stream, draw_text

IMAGE = create_pdf_stream(
    "00ff" * 128 + ">",
    "/Subtype/Image/Width 256/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/ASCIIHexDecode",
)
DRAW_IMAGE = "q 600 0 0 800 0 0 cm /Image Do Q "
LEDGER = [("Entry", "Out", "In"), ("Wages", "310", ""), ("Refund", "", "45")]
LEDGER_TEXT = "| Entry | Out | In |\n| Wages | 310 | |\n| Refund | | 45 |"


def create_page(content, **entries):
    return assemble_pdf([create_pdf_stream(content)], **entries)


def create_scanned_pdf(*streams):
    return assemble_pdf(streams, [IMAGE], resources="/XObject<</Image 3 0 R>>")


def draw_cells(rows, order=lambda cell: cell, number_offset=0):
    cells = [(row, column, text) for row, texts in enumerate(rows) for column, text in enumerate(texts) if text]
    return "".join(
        draw_text(text, 20 + 110 * column + (number_offset if text.isdigit() else 0), 700 - 16 * row)
        for row, column, text in sorted(cells, key=order)
    )


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ("($25) Tj /F 8 Tf 4 Ts (3) Tj /F 12 Tf 0 Ts ( a day) Tj", "$25^3 a day"),
        ("(10) Tj 4 Ts (6) Tj 0 Ts ( cells) Tj", "10^6 cells"),
        ("(2) Tj /F 8 Tf 4 Ts (3) Tj /F 12 Tf 0 Ts (5) Tj", "2^3 5"),
        ("(CO) Tj /F 8 Tf -3 Ts (2) Tj /F 12 Tf 0 Ts ( and 101) Tj /F 8 Tf -3 Ts (2) Tj", "CO2 and 101_2"),
        ("(1) Tj 0.5 g (2) Tj 0 g (3 units) Tj", "123 units"),
    ],
)
def test_scripts_are_separated_from_numbers(extract_text, operators, expected):
    assert extract_text("a.pdf", create_page(f"BT /F 12 Tf 20 700 Td {operators} ET")) == expected


@pytest.mark.parametrize(
    "content",
    [
        draw_cells(LEDGER),
        draw_cells(LEDGER, order=lambda cell: (cell[1], cell[0])),
        draw_cells(LEDGER, number_offset=70),
        f"0 1 -1 0 800 0 cm {draw_cells(LEDGER)}",
    ],
    ids=["by_row", "by_column", "right_aligned", "rotated"],
)
def test_empty_cells_keep_their_columns(extract_text, content):
    assert extract_text("a.pdf", create_page(content)) == LEDGER_TEXT


def test_header_without_corner_cell_keeps_its_columns(extract_text):
    rows = [("", "Out", "In"), *LEDGER[1:]]
    assert extract_text("a.pdf", create_page(draw_cells(rows))) == LEDGER_TEXT.replace("Entry ", "")


def test_narrow_gaps_separate_cells_but_not_justified_words(extract_text):
    table = draw_text("Qty") + draw_text("Net", 48) + draw_text("17", 25, 686) + draw_text("40", 48, 686)
    prose = "8 Tw " + draw_text("these words are spread", y=600) + draw_text("over the whole line", y=586)
    expected = "| Qty | Net |\n| 17 | 40 |\nthese words are spread\nover the whole line"
    assert extract_text("a.pdf", create_page(table + prose)) == expected


def test_list_is_not_a_table(extract_text):
    assert extract_text("a.pdf", create_page(draw_cells([("1.", "Knock"), ("2.", "Wait")]))) == "1. Knock\n2. Wait"


@pytest.mark.parametrize(
    "catalog", ["/AcroForm<</Fields[3 0 R 4 0 R 5 0 R 6 0 R 7 0 R]>>", ""], ids=["form", "widgets"]
)
def test_form_values_follow_their_labels(extract_text, catalog):
    appearances = "/AP<</N<</Yes 8 0 R/Off 8 0 R>>>>"
    fields = [
        "/FT/Tx/T(deposit)/V(640)/Rect[120 675 220 692]",
        "/FT/Tx/T(rent)/V(815)/Rect[120 695 220 712]",
        f"/FT/Btn/T(pets)/V/Yes/AS/Yes{appearances}/Rect[20 658 32 670]",
        f"/FT/Btn/T(smoking)/V/Off/AS/Off{appearances}/Rect[20 638 32 650]",
        "/FT/Tx/T(margin)/V(99)/F 2/Rect[300 695 400 712]",
    ]
    labels = (
        draw_text("Rent:") + draw_text("Deposit:", y=680) + draw_text("Pets", 38, 660) + draw_text("Smoking", 38, 640)
    )
    objects = [*(f"<</Type/Annot/Subtype/Widget{field}>>" for field in fields), create_pdf_stream("", "/BBox[0 0 9 9]")]
    document = create_page(labels, objects=objects, catalog=catalog, page="/Annots[3 0 R 4 0 R 5 0 R 6 0 R 7 0 R]")
    assert extract_text("a.pdf", document) == "Rent: 815\nDeposit: 640\n☒ Pets\n☐ Smoking"


@pytest.mark.parametrize(
    "hidden_content",
    [
        f"1 g {draw_text('Secret', y=600)}",
        f"3 Tr {draw_text('Secret', y=600)}",
        f"{draw_text('Secret', y=600)} 15 595 60 18 re f",
        draw_text("Secret", y=900),
        "BT /F 0.5 Tf 20 600 Td (Secret) Tj ET",
    ],
    ids=["white", "unpainted", "covered", "off_page", "tiny"],
)
def test_hidden_text_is_omitted(extract_text, hidden_content):
    assert extract_text("a.pdf", create_page(draw_text("Open daily.") + hidden_content)) == "Open daily."


def test_white_text_on_dark_background_is_kept(extract_text):
    assert extract_text("a.pdf", create_page(f"10 690 200 30 re f 1 g {draw_text('Open daily.')}")) == "Open daily."


def test_ocr_layer_is_kept(extract_text):
    stream = create_pdf_stream(f"{DRAW_IMAGE} 3 Tr {draw_text('Open daily.')}")
    assert extract_text("a.pdf", create_scanned_pdf(stream)) == "Open daily."


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (create_pdf_stream(DRAW_IMAGE), "\npage 2 has an image without text; run OCR on the file"),
        (create_pdf_stream(DRAW_IMAGE + draw_text("2")), "\n2\npage 2 has an image without text; run OCR on the file"),
        (create_pdf_stream("these bytes are not compressed", "/Filter/FlateDecode"), "\npage 2 has damaged content"),
        (create_pdf_stream("BT /F 12 Tf (unterminated"), "\npage 2 has damaged content"),
        (create_pdf_stream("q Q"), ""),
    ],
    ids=["scan", "numbered_scan", "corrupt_stream", "invalid_syntax", "blank"],
)
def test_skipped_page_is_reported_and_others_are_read(extract_text, stream, expected):
    document = create_scanned_pdf(create_pdf_stream(draw_text("Open daily.")), stream)
    for _ in range(2):  # The second extraction comes from the cache.
        assert extract_text("a.pdf", document) == f"Open daily.{expected}"

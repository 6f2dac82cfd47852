"""Builders of small documents in each format."""

import io
import zipfile

from pypdf import PdfWriter

from art.retrieval.embedders import OnnxEmbedder

EMBEDDER = OnnxEmbedder()
INVOICES = "customer,month,total\n" + "".join(f"Firm {n},2026-0{n % 9 + 1},{100 + n}\n" for n in range(30))
REFUNDS = "# Refunds\n\nYou may return an item within 30 days for a full refund.\n"
SHIPPING = "Parcels to Norway arrive in five working days."

DOCX_NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" '
    'xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" '
    'xmlns:w14="http://schemas.microsoft.com/office/word/2010/wordml"'
)


def create_pdf_stream(content, entries=""):
    return f"<<{entries}/Length {len(content)}>>\nstream\n{content}\nendstream"


def draw_text(text, x=20, y=700):
    return f"BT /F 12 Tf {x} {y} Td ({text}) Tj ET "


def assemble_pdf(page_streams, objects=(), catalog="", page="", resources="", font=""):
    """Return a PDF with the font /F. `objects` are numbered from 3; the other parameters add dictionary entries."""
    first_page_number = 3 + len(objects)
    kids = " ".join(f"{first_page_number + 2 * index} 0 R" for index in range(len(page_streams)))
    bodies = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>", f"<</Type/Pages/Count {len(page_streams)}/Kids[{kids}]>>"]
    bodies += objects
    resources = f"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica{font}>>>>{resources}>>"
    for stream in page_streams:
        entries = f"/MediaBox[0 0 600 800]/Resources{resources}/Contents {len(bodies) + 2} 0 R{page}"
        bodies += [f"<</Type/Page/Parent 2 0 R{entries}>>", stream]
    content = "%PDF-1.4\n"
    offsets = "0000000000 65535 f \n"
    for number, body in enumerate(bodies, 1):
        offsets += f"{len(content):010} 00000 n \n"
        content += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(bodies) + 1
    return f"{content}xref\n0 {size}\n{offsets}trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{len(content)}\n%%EOF"


def create_pdf(*page_texts):
    """Return a PDF in which each page's characters are drawn from left to right."""
    non_ascii = sorted({character for text in page_texts for character in text if not character.isascii()})
    codes = {ord(character): f"\\{code:o}" for code, character in enumerate(non_ascii, 128)}
    mappings = "".join(f"<{code:X}> <{ord(character):04X}>\n" for code, character in enumerate(non_ascii, 128))
    cmap = f"1 begincodespacerange\n<00> <FF>\nendcodespacerange\n{len(non_ascii)} beginbfchar\n{mappings}endbfchar"
    streams = [create_pdf_stream(draw_text(text.translate(codes))) for text in page_texts]
    font = f"/ToUnicode 3 0 R/FirstChar 0/LastChar 255/Widths[{'600 ' * 256}]"
    return assemble_pdf(streams, [create_pdf_stream(cmap)], font=font)


def create_encrypted_pdf(text, algorithm, password=""):
    writer = PdfWriter(io.BytesIO(create_pdf(text).encode()))
    writer.encrypt(password, "owner", algorithm=algorithm)
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def create_docx(*blocks, parts=None):
    """`parts` maps the names of further files under `word/` to their content."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        document = f"<w:document {DOCX_NAMESPACES}><w:body>{''.join(blocks)}</w:body></w:document>"
        for name, content in {"document.xml": document, **(parts or {})}.items():
            archive.writestr(f"word/{name}", content)
    return file.getvalue()


def create_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def create_paragraph(*runs, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{"".join(runs)}</w:p>'


def create_html_table(rows):
    return "<table>" + "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows) + "</table>"


def create_docx_table(rows):
    row_contents = ("".join(f"<w:tc>{create_paragraph(create_run(cell))}</w:tc>" for cell in row) for row in rows)
    return "<w:tbl>" + "".join(f"<w:tr>{content}</w:tr>" for content in row_contents) + "</w:tbl>"


def create_pipe_table(rows, border):
    lines = (rows[0], ["---"] * len(rows[0]), *rows[1:])
    return "".join(f"{border}{' | '.join(cells)}{border[::-1]}\n" for cells in lines)

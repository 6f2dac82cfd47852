"""Files that LibreOffice saved, with `soffice --headless --convert-to docx lease.fodt`, and likewise for pdf."""

from pathlib import Path

import pytest

SAMPLES = Path(__file__).with_name("samples")
COMMON_TEXTS = [
    "The deposit is 120 euros.",
    "10^3 litres of H2O since the 21^st.",
    "Parking costs ~~90~~ 70 euros.",
    "Pets allowed: ☒ Yes ☐ No",
    "Tenant: Ada Brook of",
    "Waived in winter.",
    "| Item | Debit | Credit |\n| Rent for May | 900 | |\n| Transfer | | 120 |",
    "| Ground | Oak, which is the large room beside the kitchen and the yard | |",
    "| Elm | 14 |",
    "החזרה תוך 45 ימים",
    "سعر جهاز iPhone 15 (1,200.50 ريال).",
]


@pytest.mark.parametrize(
    ("name", "expected_texts"),
    [
        ("lease.docx", ["$40^[1] per stay", "is (1/(50×r^2)) euros.", "of 東京.", "| Ground | Elm | 14 |"]),
        ("lease.pdf", ["$40^1 per stay"]),
    ],
)
def test_libreoffice_file_is_read_as_displayed(extract_text, name, expected_texts):
    text = extract_text(name, (SAMPLES / name).read_bytes())
    assert [expected for expected in [*COMMON_TEXTS, *expected_texts] if expected not in text] == []
    assert "floor price" not in text
    assert "Chase her" not in text
    assert "| The landlord" not in text
    assert "the gutters and the outer walls within thirty days" in " ".join(text.split())

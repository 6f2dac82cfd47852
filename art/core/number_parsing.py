"""Exact parsing of numbers in local formats. Ambiguous text returns None."""

import re
import unicodedata
from fractions import Fraction
from typing import Literal, NamedTuple

DecimalMark = Literal[".", ","]

_MAX_LENGTH = 4000  # int() rejects more than 4,300 digits.
# NFKC is not used, because it would turn 5² into 52.
_ASCII_PUNCTUATION = str.maketrans("−–－＋．，％٪٬’⁄\u00a0\u2009\u202f", "---+.,%%''/   ")
CURRENCY_SYMBOL = r"[$¢-¥֏؋৳฿៛\u20a0-\u20cf﷼＄￠￡￥￦]"
_CURRENCY = rf"[A-Z]{{0,3}}{CURRENCY_SYMBOL}"
_AMOUNT = re.compile(
    rf"""(?P<sign>[-+]?) (?:(?P<prefix>{_CURRENCY}|[A-Z]{{3}}(?=\ ))\ ?(?P<inner_sign>[-+]?))?
    (?: (?:(?P<integer>[0-9]+)\ )? (?P<numerator>0|[1-9][0-9]*)/(?P<denominator>[1-9][0-9]*)
      | (?P<digits>[.,٫]?[0-9]+(?:[.,٫'\ ][0-9]+)*) (?P<exponent>[eE][-+]?[0-9]{{1,3}})? )
    \ ?(?P<suffix>(?:[^\W\d]|[%°]|{CURRENCY_SYMBOL})\D*)?""",
    re.VERBOSE,
)
_INTEGER_PART = r"[0-9]*|[1-9][0-9]{0,2}(?P<separator>[%s' ])[0-9]{3}(?:(?P=separator)[0-9]{3})*"
_INDIAN_INTEGER_PART = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
_DIGITS_BY_DECIMAL_MARK = {
    ".": re.compile(rf"(?:{_INTEGER_PART % ','}|{_INDIAN_INTEGER_PART})(?:[.٫](?P<decimals>[0-9]+))?"),
    ",": re.compile(rf"(?:{_INTEGER_PART % '.'})(?:[,٫](?P<decimals>[0-9]+))?"),
}


class Amount(NamedTuple):
    """An unscaled number (15 for `15%`), and its currency or unit."""

    number: Fraction
    unit: str


def read_number(text: str, decimal: DecimalMark | None = None) -> Fraction | None:
    """Parse all of `text` as a number. A currency symbol is ignored, and a percentage is divided by 100.

    `decimal` is the decimal mark. If it is None, text whose value depends on the mark returns None.

    >>> read_number("-$1,200.50"), read_number("12,5 %"), read_number("2 1/2")
    (Fraction(-2401, 2), Fraction(1, 8), Fraction(5, 2))
    >>> read_number("1.200"), read_number("1.200", decimal=",")
    (None, Fraction(1200, 1))
    """
    match read_amount(text, decimal):
        case (number, "%"):
            return number / 100
        case (number, unit) if not unit or re.fullmatch(_CURRENCY, unit):
            return number
    return None


def read_amount(text: str, decimal: DecimalMark | None = None) -> Amount | None:
    """Parse `text` as a number with any unit. The caller must interpret the unit, which may be "million".

    >>> read_amount("USD 9"), read_amount("-5°C")
    (Amount(number=Fraction(9, 1), unit='USD'), Amount(number=Fraction(-5, 1), unit='°C'))
    """
    if len(text) > _MAX_LENGTH:
        return None
    if not text.isascii():
        text = re.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0])), text.translate(_ASCII_PUNCTUATION))
    match = _AMOUNT.fullmatch(text.strip())
    if not match or (match["sign"] and match["inner_sign"]) or (match["prefix"] and match["suffix"]):
        return None
    if match["numerator"]:
        candidates = {int(match["integer"] or 0) + Fraction(int(match["numerator"]), int(match["denominator"]))}
    else:
        scale = Fraction(f"1{match['exponent'] or ''}")
        candidates = {number * scale for number in _parse_digits(match["digits"], decimal)}
    if len(candidates) != 1:
        return None
    sign = -1 if "-" in (match["sign"], match["inner_sign"]) else 1
    return Amount(sign * candidates.pop(), match["prefix"] or match["suffix"] or "")


def _parse_digits(digits: str, decimal: DecimalMark | None) -> list[Fraction]:
    """Return the value of `digits` under each decimal mark that is allowed and matches."""
    matches = [_DIGITS_BY_DECIMAL_MARK[mark].fullmatch(digits) for mark in decimal or _DIGITS_BY_DECIMAL_MARK]
    return [Fraction(int(re.sub(r"\D", "", digits)), 10 ** len(match["decimals"] or "")) for match in matches if match]

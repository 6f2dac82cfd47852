"""Decides whether a date in a query can follow from the question."""

import re
from collections.abc import Sequence

from art.core.term_spelling import list_words

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)}
_RELATIVE_PERIOD = re.compile(
    r"\d[/.-]\d|\b(?:[qh]\d|fy\d*|[ymq]td|now|ago|since|so far|until|before|after|current\w*|recent\w*|over ?due"
    r"|expir\w+|upcoming|late\w*|age[ds]?|old\w*|young\w*|tomorrow|tonight|spring|summer|autumn|fall|winter|christmas"
    r"|easter|half|annual\w*|daily|decades?|century|\w*days?|(?:week|fortnight|month|quarter|year|season)\w*)\b",
    re.IGNORECASE,
)


def is_date_implied(text: str, sources: Sequence[str]) -> bool:
    """Return False only if the English `sources` name no period, or only months that exclude the date `text`."""
    source_text = " ".join(sources)
    if _RELATIVE_PERIOD.search(source_text):
        return True
    words = list_words(source_text.casefold())
    months = [_MONTH_NUMBERS[word] for word in words if word in _MONTH_NUMBERS]
    if not months:
        return any(word.isdigit() and len(word) == 4 for word in words)
    if not (match := re.match(r"\d{4}-(\d\d)", text)):
        return True
    # An exclusive bound lies in the adjacent month, and an open range may start or end with the year.
    month = int(match[1])
    is_adjacent = any((month - named_month) % 12 in (0, 1, 11) for named_month in months)
    return is_adjacent or min(months) <= month <= max(months) or text[5:10] in ("01-01", "12-31")


def has_period(text: str) -> bool:
    return is_date_implied("", [text])

"""Decides which of a server's columns may have their values shown in a prompt. In doubt, a column stays private."""

import re
from collections import Counter

from art.sources.sql.ingestion.identifiers import split_words

MAX_CATEGORIES = 12
_MAX_VALUE_LENGTH = 24

# Matched anywhere in the name, since many schemas write names such as `custemail`.
_SENSITIVE_NAME = re.compile(
    r"name|mail|addr|street|city|zip|postal|postcode|phone|mobile|pass|pwd|secret|token|hash|salt|"
    r"credential|iban|ssn|birth|login"
)
_SENSITIVE_WORDS = {"key", "pin", "otp", "cvv", "ip", "by"}
_CATEGORY_NAME = re.compile(
    r"(?:status|state|type|kind|category|class|tier|level|stage|phase|priority|severity|method|mode|channel|source|"
    r"segment|plan|role|currency|ccy|country|continent|region|language|locale|unit|size|colou?r|department|reason)"
    r"(?:_?code)?$"
)
_SHORT_CODE = re.compile(r"[A-Z]{1,3}|[a-z]|yes|no|true|false")
_ADDRESS_OR_SECRET = re.compile(r"@|://|\d.*\d.*\d.*\d|\d\.\d+\.\d")


def can_show_values(column_name: str, counts: Counter[str]) -> bool:
    """Return whether the column is a small set of category labels. `counts` has the frequency of each sampled value.

    Few distinct values are not enough, because a column such as `sales_rep` has few too. The name must denote a
    category, or else the values must be short codes that repeat.
    """
    if not 0 < len(counts) <= MAX_CATEGORIES:
        return False
    if any(len(value) > _MAX_VALUE_LENGTH or _ADDRESS_OR_SECRET.search(value) for value in counts):
        return False
    name = column_name.lower()
    if _SENSITIVE_NAME.search(name) or _SENSITIVE_WORDS.intersection(split_words(column_name)):
        return False
    if _CATEGORY_NAME.search(name):
        return True
    return counts.total() >= 2 * len(counts) and all(map(_SHORT_CODE.fullmatch, counts))

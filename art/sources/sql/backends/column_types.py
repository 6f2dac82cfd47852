"""Shortens a database's type names for the schema prompt."""

import re

_SIMPLE_TYPES = {
    "TEXT": re.compile(r"N?(?:VAR)?CHAR.*|\w*TEXT|STRING|N?CLOB|ENUM|NAME"),
    "INT": re.compile(r"U?(?:TINY|SMALL|MEDIUM|BIG|HUGE)?INT(?:EGER|\d+)?(?: UNSIGNED)?"),
    "REAL": re.compile(r"DOUBLE.*|FLOAT.*"),
    "NUMERIC": re.compile(r"DECIMAL.*|NUMBER"),
    "TIMESTAMP": re.compile(r"TIMESTAMP WITHOUT TIME ZONE"),
    "TIME": re.compile(r"TIME WITHOUT TIME ZONE"),
}
NUMERIC_TYPES = ("INT", "REAL", "NUMERIC")


def simplify_type(declared_type: str) -> str:
    """Return `TEXT` for `varchar(20)`, `INT` for `bigint`, and so on."""
    name = re.sub(r"\(.*\)| (?:COLLATE|CHARACTER SET) .*", "", declared_type.upper()).strip()
    if name.endswith("]"):
        return name
    return next((simple for simple, pattern in _SIMPLE_TYPES.items() if pattern.fullmatch(name)), name)

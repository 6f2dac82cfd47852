"""The answer types that a command-line flag or an API request can name."""

from datetime import date
from typing import Literal

TypeName = Literal["text", "int", "float", "bool", "date"]
ANSWER_TYPES: dict[TypeName, type] = {"text": str, "int": int, "float": float, "bool": bool, "date": date}

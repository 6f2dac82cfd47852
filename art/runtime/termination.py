"""The outcome of one run of the loop."""

from dataclasses import dataclass
from typing import Any

from art.core.result import Status
from art.core.table import ResultTable
from art.runtime.provenance import Provenance


@dataclass(frozen=True)
class Termination:
    status: Status
    reason: str | None = None
    answer: str | None = None
    value: Any = None
    provenance: Provenance | None = None
    answer_text: str | None = None
    """The text that follows `Ans:` in the saved program."""
    table: ResultTable | None = None


def get_decline_reason(argument: str) -> str:
    return argument or "The model declined to answer."

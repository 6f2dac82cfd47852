"""The literals of a step, as each kind of step's parser reports them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol


class NotReusableError(Exception):
    """The demonstration cannot be a stored program. The message gives the reason."""


class LiteralRole(Enum):
    ARGUMENT = auto()
    """A whole argument of a tool. It can be a parameter."""
    COLUMN_OPERAND = auto()
    """A SQL literal that is compared with a column. It can be a parameter."""
    EXPRESSION_OPERAND = auto()
    """A SQL literal that is compared with a function of one column, such as `year(day)`."""
    STRUCTURAL = auto()
    """A name or a number that only shapes the result, such as a column name or `LIMIT 1`."""
    CONSTANT = auto()
    """Any other value."""


@dataclass(frozen=True)
class StepLiteral:
    text: str
    role: LiteralRole
    target: str = ""
    """The `tool.parameter` of an argument, or the name of the column that an operand is compared with."""
    compared_expression: str = ""
    """The SQL of the expression that the literal is compared with, such as `MONTH(day)`."""


class ParsedStep(Protocol):
    @property
    def literals(self) -> Sequence[StepLiteral]: ...

    def render_argument(self, values: Mapping[int, str]) -> str | None:
        """Return the argument with `values[i]` bound to `literals[i]`, or None if it would not parse back to that."""


@dataclass(frozen=True)
class OpaqueStep:
    """A step that has no literal to bind."""

    literals: Sequence[StepLiteral]

    def render_argument(self, values: Mapping[int, str]) -> str | None:
        return None


def classify_field_name(name: str) -> StepLiteral:
    """A name with a digit is probably an id that is used as a key, and not a field of the record's type."""
    is_id = any(character.isdigit() or character == "@" for character in name)
    return StepLiteral(name, LiteralRole.CONSTANT if is_id else LiteralRole.STRUCTURAL)

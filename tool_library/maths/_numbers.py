"""Number conversion and formatting for the maths tools. Exact values are fractions; inexact values are floats."""

import math
from decimal import Context, Decimal, Inexact
from fractions import Fraction

from art import ToolError, read_amount, read_number, text_of

from ._parser import Apply, Node

Number = Fraction | float

MAX_DIGITS = 10_000
MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))

_MAX_FULL_FLOAT = 10**15
_MAX_FULL_INTEGER = 10**1000


def parse_number(text: str) -> Fraction | None:
    """Parse 1,200 and 3.142 as in an expression. Return None for non-numbers and ambiguous amounts such as €1.200."""
    if (number := read_number(text)) is not None:
        return number
    amount = read_amount(text, ".")
    is_ambiguous = amount and amount.unit not in ("", "%") and "." in text
    return None if is_ambiguous else read_number(text, ".")


def convert_to_number(value: object) -> Number:
    """Convert a tool's result to a number. A float with at most 15 significant digits becomes an exact fraction."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ToolError(f"{value} is not a finite number.")
        fraction = round_to_fraction(value)
        return fraction if float(fraction) == value else value
    if isinstance(value, int | Fraction) and not isinstance(value, bool):
        return validate_size(Fraction(value))
    if isinstance(value, list | tuple) and len(value) == 1:
        return convert_to_number(value[0])
    if isinstance(value, str | Decimal) and (number := parse_number(str(value))) is not None:
        return validate_size(number)
    raise ToolError(f"'{text_of(value)[:60]}' is not a number. Write the number itself.")


def round_to_fraction(number: Number) -> Fraction:
    """Round a float to 15 significant digits, which removes its rounding error. A fraction is returned unchanged."""
    return Fraction(f"{number:.15g}") if isinstance(number, float) else number


def count_bits(number: Number) -> int:
    return 64 if isinstance(number, float) else max(number.numerator.bit_length(), number.denominator.bit_length())


def check_bit_length(estimated_bits: float) -> None:
    if estimated_bits > MAX_BITS:
        raise ToolError(f"The result would have more than {MAX_DIGITS:,} digits.")


def validate_size(number: Fraction) -> Fraction:
    """Return `number`, or raise ToolError if it exceeds `MAX_BITS`."""
    check_bit_length(count_bits(number))
    return number


def check_radians(function_name: str, angle: Node, value: Number) -> None:
    """Reject an `angle` with no unit whose `value` exceeds 2 pi in magnitude, since it is probably in degrees."""
    has_radian_unit = isinstance(angle, Apply) and angle.operator == "float"
    if not -math.tau <= value <= math.tau and not has_radian_unit:
        text = format_number(value)
        raise ToolError(f"Degrees or radians? Write {function_name}({text} deg) or {function_name}({text} rad).")


def narrow_to_int(number: Number) -> int | Number:
    """Convert an integral fraction to `int`, the type that other tools expect."""
    return number.numerator if isinstance(number, Fraction) and number.denominator == 1 else number


def format_number(number: Number) -> str:
    """Format integers and short decimals in full, other fractions to 15 significant digits, and floats to 12."""
    is_float = isinstance(number, float)
    numerator, denominator = number.as_integer_ratio()
    context = Context(prec=12 if is_float else 20)
    rounded = context.divide(numerator, denominator).normalize(context)
    # A large integer with at most 15 significant digits, such as 1.2044e24, is shorter in scientific notation.
    prefers_exponent = abs(numerator) >= 10**21 and numerator % 10 ** max(0, rounded.adjusted() - 14) == 0
    max_full_value = _MAX_FULL_FLOAT if is_float else _MAX_FULL_INTEGER
    if denominator == 1 and abs(numerator) < max_full_value and not prefers_exponent:
        return str(numerator)
    if not is_float and context.flags[Inexact]:
        rounded = Context(prec=15).divide(numerator, denominator).normalize(context)
    return f"{rounded:f}" if -7 < rounded.adjusted() < 15 else f"{rounded:e}".replace("e+", "e")

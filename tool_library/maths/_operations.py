"""The operators and functions of `calc`. An expression can call nothing outside `OPERATIONS`."""

import math
import operator
import statistics
from collections.abc import Callable, Iterator, Sequence
from datetime import date, time
from fractions import Fraction
from functools import partial
from typing import Any

from art import ToolError, text_of

from . import _number_theory
from ._numbers import (
    MAX_BITS,
    MAX_DIGITS,
    Number,
    check_bit_length,
    convert_to_number,
    count_bits,
    round_to_fraction,
    validate_size,
)

MAX_ITEMS = 10_000
_RELATIVE_EPSILON = 1e-15


def require_number(value: object) -> Number:
    """Unlike `convert_to_number`, keep a float as a float: an intermediate float result is inexact."""
    return value if isinstance(value, Fraction | float) else convert_to_number(value)


def require_integer(value: object) -> int:
    exact = round_to_fraction(require_number(value))
    if exact.denominator != 1 or (isinstance(value, float) and abs(value) >= 1e15):
        raise ToolError(f"An exact whole number is needed, not {text_of(value)[:40]}.")
    return exact.numerator


def _parse_boolean(value: object) -> bool:
    word = text_of(value).strip().lower()
    if word not in ("true", "false", "yes", "no", "1", "0"):
        raise ToolError(f"'{word[:40]}' is neither True nor False. To add numbers, write +.")
    return word in ("true", "yes", "1")


def _compute_xor(left: object, right: object) -> int:
    if isinstance(left, Fraction) and isinstance(right, Fraction):
        return require_integer(left) ^ require_integer(right)
    return _parse_boolean(left) != _parse_boolean(right)


def _add_numbers(left: Number, right: Number) -> Number:
    total = left + right
    return 0.0 if isinstance(total, float) and abs(total) <= _RELATIVE_EPSILON * math.fabs(left) else total


def _compute_power(base: Number, exponent: Number) -> Number:
    if isinstance(exponent, Fraction) and exponent.denominator > 1:
        if base < 0 and exponent.denominator % 2 == 0:
            raise ToolError("An even root of a negative number is not a real number.")
        if base < 0:
            return _compute_power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
        if (root := _find_exact_root(base, exponent.denominator)) is not None:
            return _compute_power(root, Fraction(exponent.numerator))
    elif isinstance(base, Fraction) and isinstance(exponent, Fraction):
        result_bits = abs(exponent) * Fraction(math.log2(max(abs(base.numerator), base.denominator)))
        if result_bits <= MAX_BITS:
            return base**exponent.numerator
        if not 0.5 < base < 2:
            check_bit_length(math.inf)
        # A base near 1, as in compound interest, gives a small value whose exact fraction exceeds `MAX_BITS`.
        return _check_underflow(math.exp(exponent * math.log1p(base - 1)))
    return _check_underflow(math.pow(base, exponent)) if base else math.pow(base, exponent)


def _check_underflow(result: float) -> float:
    if result == 0:
        raise OverflowError
    return result


def _find_exact_root(base: Number, degree: int) -> Fraction | None:
    if isinstance(base, float) or degree > 64:
        return None
    numerator, denominator = (
        math.isqrt(term) if degree == 2 else round(term ** (1 / degree)) for term in base.as_integer_ratio()
    )
    root = Fraction(numerator, denominator)
    return root if root**degree == base else None


def _compute_log(x: Number, base: Number | None = None) -> Number:
    if base is None:
        raise ToolError("Which logarithm? Write ln(x), log10(x) or log(x, base).")
    return _compute_natural_log(x) / _compute_natural_log(base)


def _compute_natural_log(x: Number) -> float:
    if 0.5 < x < 2:
        return math.log1p(x - 1)
    if isinstance(x, Fraction) and count_bits(x) > 1000:  # Conversion to float could overflow.
        return math.log(x.numerator) - math.log(x.denominator)
    return math.log(x)


def _apply_trigonometric(function: Callable[[float], float], angle: Number) -> float:
    if math.fabs(angle) > 1e6:
        raise ToolError("The angle is too large for an accurate result.")
    result = function(float(angle))
    return 0.0 if abs(result) < _RELATIVE_EPSILON * math.fabs(angle) else result


def _round_half_up(x: Number, digit_count: Number = Fraction(0)) -> Number:
    if abs(require_integer(digit_count)) > MAX_DIGITS:
        raise ToolError(f"Round to at most {MAX_DIGITS:,} places.")
    scale = Fraction(10) ** require_integer(digit_count)
    rounded = math.floor(abs(round_to_fraction(x)) * scale + Fraction(1, 2)) / scale * (-1 if x < 0 else 1)
    return float(rounded) if isinstance(x, float) and abs(x) * scale >= 1e15 else rounded


def _round_to_integer(rounding_function: Callable[[Fraction], int], x: Number) -> int | float:
    return x if isinstance(x, float) and abs(x) >= 1e15 else rounding_function(round_to_fraction(x))


def _convert_to_int(value: object, base: object = None) -> int | float:
    if base is None:
        return _round_to_integer(math.trunc, require_number(value))
    return int(text_of(value)[:1000], require_integer(base))


def _compare_values(predicate: Callable[[Any, Any], bool], left: object, right: object) -> bool:
    is_equality_test = predicate in (operator.eq, operator.ne)
    if isinstance(left, date | time) and type(left) is type(right):
        return predicate(left, right)
    if is_equality_test and isinstance(left, list) and isinstance(right, list):
        return predicate(left, right)
    if is_equality_test and not (isinstance(left, Fraction | float) or isinstance(right, Fraction | float)):
        return predicate(text_of(left), text_of(right))
    left_number = require_number(left)
    right_number = require_number(right)
    is_inexact = isinstance(left_number, float) or isinstance(right_number, float)
    if is_inexact and math.isclose(left_number, right_number, rel_tol=10 * _RELATIVE_EPSILON):
        return predicate(0, 0)
    return predicate(left_number, right_number)


def flatten_lists(values: Sequence[object]) -> Iterator[object]:
    for value in values:
        yield from flatten_lists(value) if isinstance(value, list) else [value]


def _count_items(*values: object) -> int:
    items = values[0] if len(values) == 1 else values
    if not isinstance(items, list | tuple) or (len(values) > 1 and any(isinstance(item, list) for item in items)):
        raise ToolError("Give one list, or several numbers. For text, use the count tool.")
    return len(items)


def _format_fraction(x: Number) -> str:
    if isinstance(x, float):
        raise ToolError("That number is not exact, so it has no fraction.")
    return str(x)


def _compute_product(numbers: list[Number]) -> Number:
    product: Number = Fraction(1)
    for factor in numbers:
        product *= factor
        check_bit_length(count_bits(product))
    return product


def _compute_mode(numbers: list[Number]) -> Number | list[Number]:
    modes = statistics.multimode(numbers)
    return modes[0] if len(modes) == 1 else modes


def _wrap_numeric_function(function: Callable[..., object]) -> Callable[..., object]:
    return lambda *values: function(*map(require_number, values))


def _wrap_integer_function(function: Callable[..., object]) -> Callable[..., object]:
    return lambda *values: function(*map(require_integer, flatten_lists(values)))


def _wrap_aggregate_function(function: Callable[[list[Any]], object]) -> Callable[..., object]:
    def aggregate_values(*values: object) -> object:
        numbers = [require_number(value) for value in flatten_lists(values)]
        common_denominator = 1
        for denominator in {number.denominator for number in numbers if isinstance(number, Fraction)}:
            common_denominator = validate_size(Fraction(math.lcm(common_denominator, denominator))).numerator
        # An exact sum of many fractions with different denominators takes seconds.
        is_expensive = common_denominator.bit_length() * len(numbers) >= 10 * MAX_BITS
        if is_expensive or any(isinstance(number, float) for number in numbers):
            return function([float(number) for number in numbers])
        return function(numbers)

    return aggregate_values


_HALF = Fraction(1, 2)
# Each key lists the names of one operation, separated by spaces.
_NUMERIC_FUNCTIONS: dict[str, Callable[..., object]] = {
    "+": _add_numbers,
    "-": lambda left, right: _add_numbers(left, -right),
    "*": operator.mul,
    "/": operator.truediv,
    "//": lambda left, right: _round_to_integer(math.floor, left / right),
    "mod": lambda left, right: _add_numbers(left, -right * _round_to_integer(math.floor, left / right)),
    "^ pow": _compute_power,
    "negative": operator.neg,
    "percent": lambda x: x / 100,
    "abs fabs": abs,
    "float": lambda x: x,
    "round": _round_half_up,
    "floor": partial(_round_to_integer, math.floor),
    "ceil": partial(_round_to_integer, math.ceil),
    "sqrt": lambda x: _compute_power(x, _HALF),
    "cbrt": lambda x: _compute_power(x, Fraction(1, 3)),
    "root": lambda x, degree: _compute_power(x, 1 / degree),
    "hypot": lambda *sides: _compute_power(sum(side * side for side in sides), _HALF),
    "exp": lambda x: _check_underflow(math.exp(x)),
    "ln": _compute_natural_log,
    "log": _compute_log,
    "math_log": lambda x, base=math.e: _compute_log(x, base),
    "log10": lambda x: _compute_log(x, Fraction(10)),
    "log2": lambda x: _compute_log(x, Fraction(2)),
    "sin": partial(_apply_trigonometric, math.sin),
    "cos": partial(_apply_trigonometric, math.cos),
    "tan": lambda x: _apply_trigonometric(math.sin, x) / _apply_trigonometric(math.cos, x),
    "asin arcsin": math.asin,
    "acos arccos": math.acos,
    "atan arctan": math.atan,
    "atan2": math.atan2,
    "sinh": math.sinh,
    "cosh": math.cosh,
    "tanh": math.tanh,
    "radians": math.radians,
    "degrees": math.degrees,
    "fraction": _format_fraction,
}
_AGGREGATE_FUNCTIONS: dict[str, Callable[[list[Any]], object]] = {
    "sum fsum": sum,
    "product prod": _compute_product,
    "min": min,
    "max": max,
    "mean average": statistics.mean,
    "median": statistics.median,
    "mode": _compute_mode,
    "variance": statistics.variance,
    "pvariance": statistics.pvariance,
    "stdev": lambda numbers: _compute_power(statistics.variance(numbers), _HALF),
    "pstdev": lambda numbers: _compute_power(statistics.pvariance(numbers), _HALF),
}
_INTEGER_FUNCTIONS: dict[str, Callable[..., object]] = {
    "gcd": math.gcd,
    "isqrt": math.isqrt,
    "lcm": _number_theory.compute_lcm,
    "is_prime": _number_theory.is_prime,
    "next_prime": _number_theory.find_next_prime,
    "prime_factors": _number_theory.find_prime_factors,
    "factors divisors": _number_theory.find_divisors,
    "factorial": _number_theory.compute_factorial,
    "comb": _number_theory.count_combinations,
    "perm": _number_theory.count_permutations,
    "power_mod": _number_theory.compute_modular_power,
    "digit_sum": _number_theory.sum_digits,
    "base": _number_theory.format_in_base,
    "bin": bin,
    "oct": oct,
    "hex": hex,
}
_GENERIC_FUNCTIONS: dict[str, Callable[..., object]] = {
    "list": lambda *items: list(items),
    "count": _count_items,
    "len": lambda value: len(value) if isinstance(value, str) else _count_items(value),
    "int trunc": _convert_to_int,
    "not": lambda left: not _parse_boolean(left),
    "and": lambda left, right: _parse_boolean(left) & _parse_boolean(right),
    "or": lambda left, right: _parse_boolean(left) | _parse_boolean(right),
    "xor": _compute_xor,
    "==": partial(_compare_values, operator.eq),
    "!=": partial(_compare_values, operator.ne),
    "<": partial(_compare_values, operator.lt),
    "<=": partial(_compare_values, operator.le),
    ">": partial(_compare_values, operator.gt),
    ">=": partial(_compare_values, operator.ge),
}
_FUNCTION_TABLES = (
    {names: _wrap_numeric_function(function) for names, function in _NUMERIC_FUNCTIONS.items()},
    {names: _wrap_aggregate_function(function) for names, function in _AGGREGATE_FUNCTIONS.items()},
    {names: _wrap_integer_function(function) for names, function in _INTEGER_FUNCTIONS.items()},
    _GENERIC_FUNCTIONS,
)
OPERATIONS = {
    name: function for table in _FUNCTION_TABLES for names, function in table.items() for name in names.split()
}
EXPENSIVE_OPERATIONS = {name for names in _INTEGER_FUNCTIONS for name in names.split()}

"""The `convert` tool. pint receives only validated unit names, because its parser reads 5 ft 3 in as a product."""

import re
import threading
from decimal import Context
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

from art import Output, ToolError, read_number, text_of, tool

from ._aliases import CALENDAR_UNITS, MULTIWORD_PREFIXES, UNIT_DEFINITIONS, US_VOLUME_UNITS, resolve_unit

MAX_LENGTH = 300

_AMOUNT = re.compile(r"(?:^|(?<=[ '])(?!1/[^\W\d]))([-+]?(?:\d+ \d+/\d+|\d+/\d+|[\d.,]*\d(?:[eE][-+]?\d+)?))")
_UNIT_WITH_EXPONENT = re.compile(r"(.+?)(?:\^?(-?[1-9]))?")
_UNIT_REWRITES = (
    (r"\b(?:pounds?|lbs?) per (?:square|sq) in(?:ch)?\b", "psi"),
    (rf"\b({'|'.join(MULTIWORD_PREFIXES)})[ -](?=\w)", r"\1_"),
    (r"(?:° |\bdeg(?:rees?)? )([cf])\b", r"°\1"),
    (r"(?:° ?|\bdeg(?:rees?)? )(?=celsius|centigrade|fahrenheit|kelvin|rankine)", ""),
    (r"\b(?:square|sq) (\w+)|\b(second) squared", r"\1\2^2"),
    (r"\b(?:cubic|cu) (\w+)", r"\1^3"),
    (r"\bper ", "/"),
    (r"\*\*", "^"),
    (r"²", "^2"),
    (r"³", "^3"),
    (r"[*·]|(?<=[a-z])-(?=[a-z])", " "),
)
_ASCII_SYMBOLS = str.maketrans({"−": "-", "′": "'", "’": "'", "‘": "'", "″": '"', "”": '"', "“": '"'})
# A digit directly after a unit is an exponent (ft2), unless it starts a number of inches (5ft11, 5ft2in).
_FEET_BEFORE_INCHES = re.compile(r'(?<=[\d ])(ft|foot|feet)(?=\d\d|\d ?(?:in|"))', re.IGNORECASE)
_IMPLIED_SUBUNITS = {"foot": "inch", "stone": "pound", "pound": "ounce", "hour": "minute"}
"""The unit of a trailing amount that has none, as in 5'11 and 1 h 30."""
_registry_lock = threading.Lock()


class _Term(NamedTuple):
    amount: Fraction
    unit: str


@tool(read_only=True, references=True)
def convert(request: str) -> Output:
    """Convert units, as in 5 km to miles."""
    if len(request) > MAX_LENGTH:
        raise ToolError(f"That is longer than {MAX_LENGTH} characters. Write only what to convert: 5 km to miles.")
    text = " ".join(request.translate(_ASCII_SYMBOLS).replace("''", '"').split())
    match = re.fullmatch("(.+) to (.+)", text) or re.fullmatch("(.+) in (.+)", text)
    if not match:
        raise ToolError("Write an amount, its unit and the unit wanted, as in 5 km to miles.")
    source, target_unit = match.groups()
    total = Fraction()
    with _registry_lock:  # The registry updates its caches on every use.
        terms = _add_implied_subunit(_parse_terms(source))
        for term in terms:
            total += _convert_term(term, target_unit, is_summand=len(terms) > 1)
    if total.denominator == 1 and abs(total) < 10**21:
        return Output(total.numerator)
    return Output(total, text_of(Fraction(Context(prec=10).divide(total.numerator, total.denominator))))


def _parse_terms(source: str) -> list[_Term]:
    """Split `source` into amounts with units: 5 ft 3 in has two terms."""
    prefix, *fragments = _AMOUNT.split(_FEET_BEFORE_INCHES.sub(r"\1 ", source))
    if prefix or not fragments:
        raise ToolError("Start with a number, as in 5 km to miles.")
    terms = []
    for amount_text, unit in zip(fragments[::2], fragments[1::2], strict=True):
        amount = read_number(amount_text, ".")
        if amount is None:
            raise ToolError(f"'{amount_text}' is not a number. Write decimals with a point.")
        if len(fragments) > 2 and amount_text.startswith("-"):
            raise ToolError("Write a negative amount with one unit.")
        terms.append(_Term(amount, unit.removesuffix(" and ")))
    return terms


def _add_implied_subunit(terms: list[_Term]) -> list[_Term]:
    """Give a unitless second term the subunit of the first, if it amounts to less than one of the first unit."""
    if len(terms) != 2 or terms[1].unit:
        return terms
    major, minor = terms
    major_unit = _parse_unit(major.unit)
    subunit = _IMPLIED_SUBUNITS.get(str(major_unit))
    if subunit and _load_registry().Quantity(minor.amount, subunit).to(major_unit).magnitude < 1:
        return [major, _Term(minor.amount, subunit)]
    return terms


@cache
def _load_registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(non_int_type=Fraction)
    for definition in UNIT_DEFINITIONS:
        registry.define(definition)
    return registry


def _convert_term(term: _Term, target_unit: str, is_summand: bool) -> Fraction:
    """Return the magnitude of `term` in `target_unit`. `is_summand` is true if the request has several terms."""
    registry = _load_registry()
    source = registry.Quantity(term.amount, _parse_unit(term.unit))
    target = registry.Quantity(Fraction(1), _parse_unit(target_unit))
    exponents = [*source.unit_items(), *((name, -exponent) for name, exponent in target.unit_items())]
    unit_names = {name for name, _ in exponents}
    # Root units distinguish an angle from a count. By dimensions alone, pint converts 60 rpm to 6.28 Hz.
    root_quantity = source.to_root_units()
    if root_quantity.units != target.to_root_units().units:
        hint = " For a volume, write fl oz." if "ounce" in unit_names else ""
        raise ToolError(f"{term.unit.strip()} and {target_unit} measure different things.{hint}")
    if root_quantity.units == registry.kelvin and (is_summand or root_quantity.magnitude < 0):
        raise ToolError("Give one temperature, not below absolute zero.")
    calendar_exponent = sum(exponent for name, exponent in exponents if name in CALENDAR_UNITS)
    if "twelfth_year" in unit_names and calendar_exponent != 0:
        raise ToolError("Months differ in length. Use date for real dates, or calc with 30 days a month.")
    has_imperial_unit = any(name.startswith("imperial") for name in unit_names)
    has_us_qualifier = re.search(r"\bus ", f"{term.unit} {target_unit}", re.IGNORECASE)
    if has_imperial_unit and unit_names & US_VOLUME_UNITS and not has_us_qualifier:
        raise ToolError("Write US or imperial before both units.")
    return Fraction(source.to(target.units).magnitude)


def _parse_unit(text: str) -> Any:
    """Return the pint unit for `text`, which is a product of unit names with optional divisors."""
    for pattern, replacement in _UNIT_REWRITES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    factors = []
    for index, operand in enumerate(map(str.strip, text.split("/"))):
        is_divisor = index > 0
        if operand == "1" and not is_divisor and "/" in text:  # The numerator of 1/mol.
            continue
        parenthesized = re.fullmatch(r"\((.+)\)", operand)
        words = (parenthesized[1] if parenthesized else operand).split()
        if not words:
            raise ToolError("A unit is missing. Write it as in 5 km to miles.")
        if is_divisor and len(words) > 1 and not parenthesized:
            raise ToolError("Put one unit after /, or several in brackets, as in J/(kg K).")
        for match in filter(None, map(_UNIT_WITH_EXPONENT.fullmatch, words)):
            name, exponent = match.groups(default="1")
            factors.append(f"({resolve_unit(name)})**{-int(exponent) if is_divisor else exponent}")
    return _load_registry().parse_units("*".join(factors))

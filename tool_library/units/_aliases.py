"""The unit symbols and names that `convert` accepts, mapped to pint expressions.

An allowlist is needed because pint parses almost any string as a unit: mt as a millitonne, and gr as a grain.
"""

import re

from art import ToolError

# Symbols are case-sensitive: MB is not Mb. Each maps to its allowed prefixes.
_PREFIXES_BY_SYMBOL = {
    "m": "pnµmcdk", "g": "pnµmk", "s": "pnµm", "L": "nµmcdhk", "l": "nµmcdhk", "mol": "nµmk", "N": "mkM", "J": "mkMGT",
    "W": "µmkMGT", "Wh": "kMGT", "Pa": "hkMG", "bar": "m", "Hz": "kMGT", "V": "µmk", "A": "µmk", "Ah": "m",
    "Ω": "mkM", "eV": "kMGT", "cal": "k", "bit": "kMGT", "B": ("k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi"),
}  # fmt: skip
_UNITS_BY_SYMBOL = {
    prefix + unit: prefix + unit for unit, prefixes in _PREFIXES_BY_SYMBOL.items() for prefix in ("", *prefixes)
}
_UNITS_BY_SYMBOL |= {
    f"{prefix}{unit}ps": f"{prefix}{name}/s" for prefix in ("", *"kMGT") for unit, name in (("b", "bit"), "BB")
}
_UNITS_BY_SYMBOL |= {symbol: symbol for symbol in ("h", "d", "t", "K", "au", "ly", "Da", "Å")}
_UNITS_BY_SYMBOL |= {"C": "degC", "F": "degF", "Nm": "N*m", "'": "foot", '"': "inch", "°": "degree", "%": "percent"}

# Names are case-insensitive and may have a plural s.
_METRIC_NAMES = (
    "meter metre gram second liter litre mole newton joule watt pascal bar hertz volt ampere amp ohm coulomb farad "
    "henry tesla kelvin bit byte electron_volt"
)
_OTHER_NAMES = (
    "inch foot feet yard mile nautical_mile furlong fathom micron angstrom light_year parsec astronomical_unit "
    "pound ounce stone grain carat troy_ounce slug dalton tonne metric_ton short_ton long_ton hectare "
    "minute hour day week fortnight month knot atmosphere torr horsepower erg dyne radian degree arcminute arcsecond "
    "revolution percent celsius fahrenheit rankine tablespoon teaspoon oil_barrel kilocalorie "
    "in ft yd mi nmi lb lbf kgf oz ha cc sec min hr mph kph kn psi atm hp rpm rad deg ppm tbsp tsp"
)
_VOLUME_ALIASES = {
    "gallon": "gallon gal", "quart": "quart qt", "pint": "pint pt", "cup": "cup",
    "fluid_ounce": "fluid_ounce fl_oz floz",
}  # fmt: skip
_ALIASES = {
    "inch": "inches", "degC": "°c degc centigrade", "degF": "°f degf", "common_year": "year yr",
    "ten_years": "decade", "hundred_years": "century centuries", "international_acre": "acre", "Btu": "btu",
    "microgram": "mcg", "mmHg": "mmhg", "inHg": "inhg", "mile/gallon": "mpg", "kph": "kmh", "kWh": "kwh",
    "kg": "kg", "km": "km", "cm": "cm", "short_ton": "us_ton", "electron_volt": "electronvolt",
}  # fmt: skip
_UNITS_BY_NAME = {word: word for word in f"{_METRIC_NAMES} {_OTHER_NAMES}".split()} | {"month": "twelfth_year"}
_UNITS_BY_NAME |= {word: unit for unit, words in (_ALIASES | _VOLUME_ALIASES).items() for word in words.split()}
_UNITS_BY_NAME |= {
    f"{system}_{word}": unit if system == "us" else f"imperial_{unit}"
    for unit, words in _VOLUME_ALIASES.items()
    for word in words.split()
    for system in ("us", "uk", "imperial")
}
_PREFIXED_METRIC_NAME = re.compile(
    r"(?:femto|pico|nano|micro|milli|centi|deci|hecto|kilo|mega|giga|tera|peta|kibi|mebi|gibi|tebi)"
    rf"(?:{_METRIC_NAMES.replace(' ', '|')})"
)
_AMBIGUOUS_NAMES = {
    "ton": "tonnes, short tons or long tons",
    "calorie": "cal, or kcal for food",
    "barrel": "oil barrels, or gallons",
    "kb": "kB for 1000 bytes, KiB for 1024, or kbit",
} | dict.fromkeys(("mb", "gb", "tb", "mbp", "gbp"), "bytes as in MB, or bits as in Mbit and Mbps")

# pint's own year is 365.25 days, its decade a logarithm, and its acre the retired US survey acre.
UNIT_DEFINITIONS = (
    "twelfth_year = common_year / 12",
    "ten_years = 10 * common_year",
    "hundred_years = 100 * common_year",
    "international_acre = 43560 * foot ** 2",
)
CALENDAR_UNITS = ("twelfth_year", "common_year", "ten_years", "hundred_years")
US_VOLUME_UNITS = frozenset(_VOLUME_ALIASES)
MULTIWORD_PREFIXES = sorted({part for word in _UNITS_BY_NAME for part in word.split("_")[:-1]})
"""The non-final words of multi-word unit names, such as "nautical"."""


def resolve_unit(word: str) -> str:
    """Return the pint expression for a symbol or name. Raises ToolError if `word` is unknown or ambiguous."""
    if symbol := _UNITS_BY_SYMBOL.get(re.sub("^[uμ]", "µ", word)):
        return symbol
    for name in (word.lower(), word.lower().removesuffix("s")):
        if name in _UNITS_BY_NAME or _PREFIXED_METRIC_NAME.fullmatch(name):
            return _UNITS_BY_NAME.get(name, name)
        if name in _AMBIGUOUS_NAMES:
            raise ToolError(f"'{word}' has two readings. Write {_AMBIGUOUS_NAMES[name]}.")
    raise ToolError(f"'{word[:40]}' is not a known unit. Spell the unit out, as in 1.5 kilometers to miles.")

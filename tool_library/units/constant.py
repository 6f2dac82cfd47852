"""The `constant` tool. Physical constants are from CODATA 2022; astronomical masses and radii are rounded."""

import re
from difflib import get_close_matches
from fractions import Fraction

from art import Output, ToolError, tool

_CONSTANTS = {
    ("speed of light", "speed of light in vacuum"): "299792458 m/s",
    ("avogadro constant", "avogadro number"): "6.02214076e23 1/mol",
    ("planck constant",): "6.62607015e-34 J s",
    ("reduced planck constant", "hbar"): "1.054571817e-34 J s",
    ("boltzmann constant",): "1.380649e-23 J/K",
    ("elementary charge", "proton charge"): "1.602176634e-19 coulomb",
    ("electron charge",): "-1.602176634e-19 coulomb",
    ("gravitational constant", "universal gravitational constant"): "6.6743e-11 m^3/(kg s^2)",
    ("standard gravity", "gravity", "earth gravity", "gravitational acceleration", "acceleration due to gravity"): (
        "9.80665 m/s^2"
    ),
    ("gas constant", "ideal gas constant", "molar gas constant", "universal gas constant"): "8.314462618 J/(mol K)",
    ("faraday constant",): "96485.33212 coulomb/mol",
    ("stefan-boltzmann constant",): "5.670374419e-8 W/(m^2 K^4)",
    ("coulomb constant",): "8.9875517862e9 N m^2/coulomb^2",
    ("vacuum permittivity", "permittivity of free space", "electric constant"): "8.8541878188e-12 farad/m",
    ("vacuum permeability", "permeability of free space", "magnetic constant"): "1.25663706127e-6 N/A^2",
    ("electron mass",): "9.1093837139e-31 kg",
    ("proton mass",): "1.67262192595e-27 kg",
    ("neutron mass",): "1.67492750056e-27 kg",
    ("atomic mass unit", "atomic mass constant", "dalton"): "1.66053906892e-27 kg",
    ("electron volt", "electronvolt"): "1.602176634e-19 J",
    ("fine-structure constant",): "0.0072973525643",
    ("rydberg constant",): "10973731.568157 1/m",
    ("bohr radius",): "5.29177210544e-11 m",
    ("standard atmosphere", "atmospheric pressure", "standard atmospheric pressure"): "101325 Pa",
    ("absolute zero",): "0 K",
    ("speed of sound", "speed of sound in air"): "343 m/s",
    ("astronomical unit", "earth sun distance"): "149597870700 m",
    ("light year",): "9.4607304725808e15 m",
    ("earth mass",): "5.972e24 kg",
    ("earth radius",): "6371000 m",
    ("sun mass", "solar mass"): "1.988e30 kg",
    ("pi",): "3.141592653589793",
    ("euler's number",): "2.718281828459045",
    ("golden ratio", "phi"): "1.618033988749895",
}

# Symbols are case-sensitive: g is not G.
_SYMBOLS = {
    "c": "speed of light",
    "g": "standard gravity",
    "G": "gravitational constant",
    "h": "planck constant",
    "R": "gas constant",
    "N_A": "avogadro constant",
    "k_B": "boltzmann constant",
    "π": "pi",
}


def _normalize_name(name: str) -> str:
    """Return a lookup key that ignores word order, so that "mass of an electron" equals "electron mass"."""
    words = re.split(r"[\s_-]+", re.sub(r"['’]s\b", "", name.lower()))
    return " ".join(sorted(word.removesuffix("s") for word in words if word not in ("the", "of", "a", "an")))


_QUANTITIES = {name: quantity for names, quantity in _CONSTANTS.items() for name in names}
_NAMES_BY_KEY = {_normalize_name(name): name for name in _QUANTITIES}


@tool(read_only=True)
async def constant(name: str) -> Output:
    """A physical constant in SI units, as in speed of light."""
    name = name.strip()[:100]
    if not (canonical_name := _SYMBOLS.get(name) or _NAMES_BY_KEY.get(_normalize_name(name))):
        close_names = get_close_matches(name.lower(), _QUANTITIES, n=3, cutoff=0)
        raise ToolError(f"There is no constant named '{name}'. The nearest are: {', '.join(close_names)}.")
    value = Fraction(_QUANTITIES[canonical_name].split()[0])
    return Output(value.numerator if value.denominator == 1 else value, _QUANTITIES[canonical_name])

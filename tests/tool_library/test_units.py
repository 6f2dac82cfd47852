import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shipped_tools import DEFINITIONS, get_error, get_result, run_tool

CONVERSIONS = {
    "5 km to miles": "3.106855961", "100 F to C": "37.77777778", "32°F in °C": "0", "-40 celsius to fahrenheit": "-40",
    "0 degrees Celsius to K": "273.15", "5 ft 3 in to cm": "160.02", "5'3\" in cm": "160.02", "12 in in cm": "30.48",
    "2.54 cm in in": "1", "3 hours in minutes": "180", "1 hour and 30 mins to seconds": "5400",
    "60 mph to km/h": "96.56064", "36 kilometers per hour to m/s": "10", "1,500 g to kg": "1.5", "5KM to m": "5000",
    "1 1/2 cups to fl oz": "12", "2 square meters to cm²": "20000", "1 m3 to liters": "1000", "1 t to kg": "1000",
    "1 short ton to kg": "907.18474", "2 metric tons to kg": "2000", "1 kilowatt-hour to J": "3600000",
    "1 light year to m": "9460730472580800", "2 years to days": "730", "18 months to years": "1.5",
    "1 GiB to MB": "1073.741824", "180 degrees to radians": "3.141592654", "100 MBps to Mbps": "800",
    "5 nmi to km": "9.26", "1 imperial gallon to US pints": "9.607599404", "3 decades to years": "30",
    "1 kJ/(kg K) to J/g/K": "1", "14 pounds per square inch to psi": "14", "2 um to nm": "2000",
    "9 F/min to C/min": "5", "1 nm to m": "1e-9", "1 acre to sq ft": "43560", "30 mpg to km/L": "12.75431122",
}  # fmt: skip


@pytest.mark.parametrize(("request_", "expected"), CONVERSIONS.items())
def test_conversion_results(request_, expected):
    assert get_result("convert", request_) == expected


@pytest.mark.parametrize(
    ("request_", "expected_message"),
    [
        ("5 km", "unit wanted"),
        ("km to miles", "Start with a number"),
        ("5 to miles", "unit is missing"),
        ("1,5 m to cm", "with a point"),
        ("5 km to kg", "different things"),
        ("60 rpm to Hz", "different things"),
        ("8 oz to ml", "fl oz"),
        ("3 dBm to mW", "not a known unit"),
        ("2 tons to kg", "short tons"),
        ("3 tons to lbs", "short tons"),
        ("1 mt to kg", "'mt' is not a known unit"),
        ("5 NM to km", "'NM' is not a known unit"),
        ("500 gr to g", "'gr' is not a known unit"),
        ("5 ML to L", "'ML' is not a known unit"),
        ("100 mbps to MBps", "two readings"),
        ("1 MB to KB", "KiB"),
        ("500 calories to kJ", "kcal"),
        ("1 barrel to liters", "oil barrels"),
        ("1 imperial gallon to pints", "US or imperial"),
        ("1 J/kg K to J/(g K)", "brackets"),
        ("5 meters squared to sq ft", "not a known unit"),
        ("5 million m to km", "not a known unit"),
        ("5 km 3 to cm", "unit is missing"),
        ("100 mb to GB", "two readings"),
        ("3 months to days", "differ in length"),
        ("10 C 5 C to F", "one temperature"),
        ("-500 C to F", "absolute zero"),
        ("5 dollars to euros", "not a known unit"),
        ("9**9**9 m to km", "not a known unit"),
        ("1 km^999999999 to m", "not a known unit"),
        ("1 m " * 100 + "to km", "longer than"),
    ],
    ids=lambda text: text[:30],
)
def test_ambiguous_conversions_are_rejected(request_, expected_message):
    assert expected_message in get_error("convert", request_)


@pytest.mark.parametrize(
    "height", ["5'11", "5' 11", "5'11\"", "5'11''", "5’11”", "5′11″", "5 ft 11", "5 foot 11", "5ft11", "5ft11in"]
)
def test_height_notations(height):
    assert get_result("convert", f"{height} to cm") == get_result("convert", f"{height} in cm") == "180.34"


@pytest.mark.parametrize(
    ("request_", "expected"),
    [("6'0 to in", "72"), ("11 stone 4 to lb", "158"), ("7 lb 4 to oz", "116"), ("1 h 30 to min", "90")],
)
def test_trailing_amount_uses_subunit(request_, expected):
    assert get_result("convert", request_) == expected


@pytest.mark.parametrize("request_", ["5'12 to cm", "1 m 8 to cm", "5 to cm"])
def test_trailing_amount_without_subunit_is_rejected(request_):
    assert "A unit is missing" in get_error("convert", request_)


def test_references_can_be_converted():
    assert get_result("convert", "#1 m to km", 2500) == "2.5"
    assert get_result("convert", "#1 to km/s", run_tool("constant", "c")) == "299792.458"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("the speed of light in vacuum", "299792458 m/s"),
        ("Avogadro's number", "6.02214076e23 1/mol"),
        ("mass of an electron", "9.1093837139e-31 kg"),
        ("g", "9.80665 m/s^2"),
        ("G", "6.6743e-11 m^3/(kg s^2)"),
    ],
)
def test_constant_aliases(name, expected):
    assert get_result("constant", name) == expected


def test_constants_are_exact_operands():
    assert get_result("calc", "#1 * 3", run_tool("constant", "speed of light")) == "899377374"
    assert get_result("calc", "#1 * 2", run_tool("constant", "Avogadro's number")) == "1.204428152e24"


@pytest.mark.parametrize(
    "name", ["speed of light in water", "speed of sound in vacuum", "Euler's constant", "gravity constant", "e"]
)
def test_unknown_constant_is_rejected(name):
    assert "The nearest are" in get_error("constant", name)


@pytest.fixture(scope="module")
def registry():
    return pint.UnitRegistry()


@pytest.mark.parametrize(
    "name",
    [
        "speed of light", "avogadro constant", "planck constant", "boltzmann constant", "elementary charge",
        "gravitational constant", "standard gravity", "molar gas constant", "faraday constant", "electron mass",
        "stefan boltzmann constant", "coulomb constant", "vacuum permittivity", "vacuum permeability", "proton mass",
        "neutron mass", "rydberg constant", "bohr radius", "astronomical unit", "light year",
    ],
)  # fmt: skip
def test_constants_match_pint(registry, name):
    ratio = registry(get_result("constant", name)) / registry.Quantity(1, name.replace(" ", "_"))
    assert ratio.m_as("") == pytest.approx(1, rel=1e-8)


# Each unit as people write it, and as pint names it.
UNITS_BY_DIMENSION = [
    {"km": "kilometer", "mm": "millimeter", "Miles": "mile", "in": "inch", "nautical miles": "nautical_mile"},
    {"mg": "milligram", "lbs": "pound", "oz": "ounce", "tonnes": "metric_ton", "troy ounces": "troy_ounce"},
    {"mL": "milliliter", "litres": "liter", "cubic feet": "foot**3", "fl oz": "fluid_ounce", "m³": "meter**3"},
    {"ms": "millisecond", "mins": "minute", "hrs": "hour", "weeks": "week", "years": "common_year"},
    {"km/h": "kilometer/hour", "mph": "mile/hour", "feet per second": "foot/second", "knots": "knot"},
    {"kWh": "kilowatt_hour", "MJ": "megajoule", "mJ": "millijoule", "kcal": "kilocalorie", "BTU": "Btu"},
    {"Mbps": "megabit/second", "MBps": "megabyte/second", "GiB/h": "gibibyte/hour", "kbit/s": "kilobit/second"},
    {"hPa": "hectopascal", "mbar": "millibar", "psi": "psi", "mmHg": "millimeter_Hg", "atm": "atmosphere"},
    {"°C": "degC", "F": "degF", "degrees Fahrenheit": "degF", "K": "kelvin"},
]


@given(
    st.decimals(0, 10**6, places=2),
    st.sampled_from(UNITS_BY_DIMENSION).flatmap(lambda dimension_units: st.permutations([*dimension_units.items()])),
)
def test_conversions_match_pint(registry, amount, units):
    (source, source_name), (target, target_name), *_ = units
    expected = registry.Quantity(float(amount), source_name).m_as(target_name)
    assert float(run_tool("convert", f"{amount:,} {source} to {target}").value) == pytest.approx(expected, rel=1e-9)


def test_all_aliases_resolve_in_pint():
    names = DEFINITIONS["convert"].function.__globals__["resolve_unit"].__globals__
    for unit in (
        *names["_UNITS_BY_SYMBOL"],
        *names["_UNITS_BY_NAME"],
        *(f"kilo{word}" for word in names["_METRIC_NAMES"].split()),
    ):
        assert get_result("convert", f"300 {unit} to {unit}") == "300"

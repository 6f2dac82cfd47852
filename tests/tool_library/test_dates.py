from datetime import date, datetime, timedelta
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shipped_tools import get_error, get_result, run_tool

from art import SetupError

FIXED_DATE_SETTINGS = {"today": "2024-02-28"}
ANSWERS = {
    "today": "2024-02-28", "tomorrow": "2024-02-29", "1 day before yesterday": "2024-02-26",
    "3 days ago": "2024-02-25", "in 2 weeks": "2024-03-13", "next Wednesday": "2024-03-06",
    "last Monday": "2024-02-26", "March 3, 2021 + 10 days": "2021-03-13", "3rd of Sept. 2021 - 1 week": "2021-08-27",
    "3 weeks after 2020-01-05": "2020-01-26", "2020-01-31 + 1 month": "2020-02-29", "March 1 - 1 day": "2024-02-29",
    "2020-01-05 + 1 year, 2 months and 3 days - 1 day": "2021-03-07", "2020-01-05 + 1,000 days": "2022-10-01",
    "Sunday, July 4, 1976 + 1 day": "1976-07-05", "04/04/2020": "2020-04-04", "25.12.2020": "2020-12-25",
    "days between 2020-03-01 and Jan 1, 2020": "60", "2020-01-01 - 2020-03-01": "-60",
    "2020-01-15 - 2020-01-01 in weeks": "2", "years between 1990-06-15 and 2020-06-14": "29",
    "months from 2020-03-15 to 2020-01-15": "-2", "days until March 1": "2", "years since 2000-02-28": "24",
    "weekday of 4 July 1976": "Sunday", "day of the week of 2020-01-05 + 1 day": "Monday", "Friday + 10 days": "Monday",
    "9:45 am + 2 hours 30 minutes": "12:15 pm", "23:30 + 1.5 hours": "01:00",
    "20 min before noon": "11:40 am", "minutes between 9:15 and 11:00": "105", "hours between 10 p.m. and 6 a.m.": "8",
    "hours from 22:00 to 06:00": "8", "2020-12-31T23:00 + 2 hours": "2021-01-01 01:00",
    "hours from May 1, 2020 at 9am to May 2, 2020 at 10:30 am": "25.5",
    "2021-03-03 + 1 day as MM/DD/YYYY": "03/04/2021",
    "tomorrow as dddd, MMMM D, YYYY": "Thursday, February 29, 2024", "2021-03-25 -1 month -3 days": "2021-02-22",
    "2021-03-25 - 1 month 3 days": "2021-02-22", "2021-03-25 +1 month -3 days": "2021-04-22",
    "days between March 1 and March 15": "14", "31-Jan-2024 + 1 day": "2024-02-01", "hours from 9 pm to midnight": "3",
}  # fmt: skip


@pytest.mark.parametrize(("expression", "expected"), ANSWERS.items())
def test_expression_values(expression, expected):
    assert get_result("date", expression, settings=FIXED_DATE_SETTINGS) == expected


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("February 30, 2021", "not a real date"),
        ("03/04/2020", "Write 2020-03-04 or 2020-04-03"),
        ("days between 01.02.2024 and 01.03.2024", "two readings"),
        ("days between 13/01/2020 and 02/03/2020", "two readings"),
        ("3/4 + 1 day", "four-digit year"),
        ("days between March 1 and March 15, 2020", "Which year"),
        ("days between Dec 28 and Jan 3", "Which year"),
        ("days until January 1", "Which year"),
        ("minutes between 12:30 pm and 1:15", "am or pm"),
        ("minutes between 14:00 and 3:15", "am or pm"),
        ("hours from 2020-05-01 9:00 to 2020-05-01 5:00", "am or pm"),
        ("2020-01-01 - 2019-01-01 + 3 days", "Write as in"),
        ("9 am - 5 pm", "minutes from"),
        ("today + 3 hours", "Start from now"),
        ("2020-05-01 midnight", "not a real date"),
        ("2021-03-25 - (1 month - 3 days)", "Write as in"),
        ("2021-03-25 + -1 month 3 days", "Write as in"),
        ("2021-03-25 + 1,5 days", "with a point"),
        ("2021-03-25 + 3 business days", "Write as in"),
        ("2021-03-25 as YYY", "YYYY"),
        ("2021-03-25T10:00+02:00", "Write as in"),
        ("03/04/20", "four-digit year"),
        ("March 2021 + 1 day", "not a real date"),
        ("2021-03-03 + 10", "10 days"),
        ("Monday, July 4, 1976", "is a Sunday"),
        ("Friday + 1 month", "full date"),
        ("today + 1.5 months", "whole months"),
        ("25:00 + 1 hour", "not a time"),
        ("hours between 9:00 and 5:00", "am or pm"),
        ("days between 9:00 and today", "full date"),
        ("2020-01-01 10:00 EST", "not a real date"),
        ("today + 99999999999999 days", "1 to 9999"),
        ("today - 3000 years", "1 to 9999"),
        ("today" + " + 1 day" * 100, "longer than"),
    ],
    ids=lambda text: text[:30],
)
def test_ambiguous_dates_are_rejected(expression, expected_message):
    assert expected_message in get_error("date", expression, settings=FIXED_DATE_SETTINGS)


def test_order_setting_resolves_ambiguity():
    assert get_result("date", "03/04/2020", settings={"order": "dmy"}) == "2020-04-03"
    assert get_result("date", "03/04/2020", settings={"order": "mdy"}) == "2020-03-04"
    assert "not a real date" in get_error("date", "13/01/2020", settings={"order": "mdy"})
    with pytest.raises(SetupError, match=r"tools\.date\.order"):
        run_tool("date", "today", settings={"order": "ymd"})


def test_today_defaults_to_system_date():
    before = date.today()
    assert before <= run_tool("date", "today").value <= date.today()


def test_reference_uses_value():
    assert get_result("date", "#1 - #2 months", run_tool("date", "2020-04-03 as DD/MM/YYYY"), 2) == "2020-02-03"
    assert get_result("date", "#1 + 1 hour", run_tool("date", "1 pm + 5 minutes")) == "14:05"


def test_literal_is_not_computed():
    assert not run_tool("date", "2020-01-05").computed
    assert run_tool("date", "2020-01-05 + 1 day").computed


DAYS = st.dates(date(1900, 1, 1), date(2200, 1, 1))
DATE_FORMATS = st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%B %d, %Y", "%d %b %Y", "%A, %d %B %Y", "%d-%b-%Y"])


@given(DAYS, DAYS, DATE_FORMATS, DATE_FORMATS)
def test_differences_match_datetime(start, end, first_format, second_format):
    days = run_tool("date", f"days from {start:{first_format}} to {end:{second_format}}")
    assert days.value == (end - start).days
    assert run_tool("date", f"{start} + #1 days", days).value == end
    assert get_result("date", f"weekday of {start:{second_format}}") == f"{start:%A}"


@given(DAYS, st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%Y"]))
def test_numeric_date_requires_unique_order(day, date_format):
    is_ambiguous = day.day <= 12 and day.day != day.month
    assert run_tool("date", f"{day:{date_format}}").value == (None if is_ambiguous else day)


@given(DAYS, st.lists(st.tuples(st.integers(-999, 999), st.sampled_from(["weeks", "days", "minutes"])), max_size=4))
def test_offsets_keep_their_signs(day, offsets):
    expected = datetime(day.year, day.month, day.day, 13) + sum(
        (timedelta(**{unit: amount}) for amount, unit in offsets), timedelta()
    )
    assert (
        run_tool("date", f"{day} 13:00 " + " ".join(f"{amount:+} {unit}" for amount, unit in offsets)).value == expected
    )


@given(st.times(), st.times(), st.sampled_from(["%I:%M %p", "%H:%M:00"]))
def test_time_difference_wraps_at_midnight(start, end, date_format):
    minutes = (60 * (end.hour - start.hour) + end.minute - start.minute) % (24 * 60)
    assert run_tool("date", f"hours from {start:{date_format}} to {end:{date_format}}").value == Fraction(minutes, 60)

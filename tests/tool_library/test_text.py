from fractions import Fraction
from json import dumps

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shipped_tools import get_error, get_result, run_tool

from art import SetupError


@pytest.mark.parametrize(
    ("name", "argument", "expected"),
    [
        ("sort", "pear Apple o'neill fig éclair it's", "Apple éclair fig it's o'neill pear"),
        ("sort", "10, 9, -2.5, 1,200", "-2.5, 9, 10, 1,200"),
        ("sort", "1,200 950 3,000 descending", "3,000 1,200 950"),
        ("sort", "30,10,20", "10,20,30"),
        ("sort", "3°C, -5°C, -10°C", "-10°C, -5°C, 3°C"),
        ("sort", "1,200 km; 950 km", "950 km; 1,200 km"),
        ("sort", "$1,000.50, -$3, $20", "-$3, $20, $1,000.50"),
        ("sort", "file10.txt file9.txt", "file9.txt file10.txt"),
        ("sort", "2021-01-05, 2020-12-31", "2020-12-31, 2021-01-05"),
        ("sort", "3/4 0.7 72%", "0.7 72% 3/4"),
        ("sort", "New York, Boston,Austin in descending order", "New York, Boston, Austin"),
        ("sort", "10 kg; 9 kg", "9 kg; 10 kg"),
        ("sort", '["b, c", "a"]', '["a", "b, c"]'),
        ("sort", "Fruit: pear fig", "fig pear"),
        ("sort", "b: 2, a: 1 alphabetically", "a: 1, b: 2"),
        ("sort", "[10, 9]", "[9, 10]"),
        ("reverse", "stressed", "desserts"),
        ("reverse", '"cafe\u0301 1"', "1 e\u0301fac"),
        ("reverse", "items of 10, 20, 3", "3, 20, 10"),
        ("reverse", "a🇫🇷b", "b🇫🇷a"),
        ("reverse", "words of one two three", "three two one"),
        ("reverse", "letters of each word in ab cd", "ba dc"),
        ("reverse", "items of a, b, c", "c, b, a"),
        ("split", "Hello, big world! into words", '["Hello", "big", "world"]'),
        ("split", "a b into letters", '["a", "b"]'),
        ("split", '2020-01-05 by "-"', '["2020", "01", "05"]'),
        ("split", "a b, c into items", '["a b", "c"]'),
        ("join", "a, b, c", "abc"),
        ("join", '"a b", "c" with "-"', "a b-c"),
        ("join", '[1, 2] with " "', "1 2"),
        ("index", "2nd letter of hello", "e"),
        ("index", "the third letter of a big cat", "i"),
        ("index", "last word of It is late.", "late"),
        ("index", "second to last item in a, b, c", "b"),
        ("index", "digit -2 of 12345", "4"),
        ("index", "last letter of each word in Ada Lovelace", '["a", "e"]'),
        ("count", "letters in a big cat!", "7"),
        ("count", "characters in a big cat!", "10"),
        ("count", "vowels in Education", "5"),
        ("count", "words in It's a well-known fact - really", "5"),
        ("count", "r in Raspberry", "3"),
        ("count", "the letter 'a' in a banana", "4"),
        ("count", 'word "the" in The other one in the hat', "2"),
        ("count", 'the word "cat" in concatenate', "0"),
        ("count", 'substring "the" in The other one', "2"),
        ("count", "words in हिन्दी भाषा", "2"),
        ("count", '"ss" in Mississippi', "2"),
        ("count", 'item "cat" in [cat, dog, cat, cats]', "2"),
        ("replace", "a with o in banana in a hat", "bonono in o hot"),
        ("replace", '" in " with "" in "a in b"', "ab"),
        ("replace", '"." with "\\1" in a.b', "a\\1b"),
        ("case", "upper hello there", "HELLO THERE"),
        ("case", "title it's LATE", "It's Late"),
        ("lookup", "Ox", "True"),
        ("lookup", "blorft", "False"),
        ("lookup", "tca, cat, atc, act", "cat, act"),
        ("lookup", "anagrams of yppah", "happy"),
        ("lookup", "anagrams of qqq", "no words"),
    ],
)
def test_request_results(name, argument, expected):
    assert get_result(name, argument) == expected


def test_results_can_be_chained():
    initials = run_tool("index", "first letter of each word in #input", question="as you wish")
    assert get_result("join", "#1", initials) == "ayw"
    assert get_result("index", "last item of #1", run_tool("sort", "3 10 2")) == "10"
    assert get_result("calc", "sum(#1)", run_tool("split", "1-2-3 by -")) == "6"
    assert get_result("sort", "#1, #2", 10, 9) == "[9, 10]"
    assert get_result("count", "#1", ["a b", "c"]) == "2"


def test_referenced_text_is_not_parsed():
    assert get_result("sort", "#1", "b a descending") == "a b descending"
    assert get_result("replace", "#1 with #2 in #3", "x with y", "z in", "x with y!") == "z in!"


@pytest.mark.parametrize(
    ("name", "argument", "expected_message"),
    [
        ("index", "9th letter of cat", "has 3 letters"),
        ("index", "0th letter of cat", "The first is 1"),
        ("index", "cat", "2nd letter of"),
        ("count", "a big cat", "letters in"),
        ("count", "sentences in One. Two.", "letters in"),
        ("count", '"r" in the word strawberry', "in quotes"),
        ("count", 'letters in "cat" twice', "in quotes"),
        ("count", "letters in #3", "finished step"),
        ("count", '"the" in the other', "Whole words"),
        ("count", '"a" in [banana, a]', "Whole items"),
        ("count", '"ana" in banana', "overlap"),
        ("count", "vowels in привет", "a to z"),
        ("count", "words in 我爱你", "characters"),
        ("count", "items in [[1, 2], [3]]", "nested"),
        ("count", "items in 1,5, 2,5", "two readings"),
        ("sort", "1,200,950", "two readings"),
        ("sort", "€1.200; €800", "two readings"),
        ("sort", "1.200 km; 950 km", "two readings"),
        ("sort", "1 km, 900 m", "one unit"),
        ("sort", "5 million, 900", "one unit"),
        ("sort", "1,5; 1,25", "one unit"),
        ("sort", "9:30 am, 1:15 pm", "alphabetically"),
        ("sort", "03/04/2020, 01/05/2021", "2021-03-25"),
        ("sort", "v1.10 v1.9", "alphabetically"),
        ("sort", "3, 1, 2 desc", "one unit"),
        ("sort", "#1 by length", "alone"),
        ("sort", "pear, fig and apple", "one or two"),
        ("sort", "Rocky: Balboa, Alien", "label"),
        ("reverse", "10, 20, 3", "items of"),
        ("reverse", "10 20 3", "items of"),
        ("join", "a, b with spaces", 'with "-"'),
        ("split", "a b by space", 'by "-"'),
        ("replace", "a with nothing in cat", '"a" with "o"'),
        ("case", "upper case study", 'upper "hello"'),
        ("lookup", "cat?", "not one word"),
        ("count", "#1", "Say what to count"),
        ("replace", '"" with "a" in cat', "empty"),
        ("sort", "", "Write the text"),
        ("reverse", "#1.name", "alone"),
        ("replace", "a with #1 in #1", "longer than"),
        ("reverse", "#1 " * 20, "longer than"),
    ],
)
def test_invalid_or_oversized_input_is_rejected(name, argument, expected_message):
    assert expected_message in get_error(name, argument, "a" * 100_000)


TEXTS = st.text("abAB ,-'\"\\\n#1é", max_size=20)


def quote_value(text):
    return dumps(text, ensure_ascii=False)


@given(TEXTS, st.text("ab ,", min_size=1, max_size=2), TEXTS)
def test_string_operations_match_cpython(text, old, new):
    quoted_text = quote_value(text)
    quoted_old = quote_value(old)
    assert run_tool("reverse", quoted_text).value == text[::-1]
    assert run_tool("case", f"upper {quoted_text}").value == text.upper()
    assert run_tool("split", f"{quoted_text} by {quoted_old}").value == text.split(old)
    assert run_tool("replace", f"{quoted_old} with {quote_value(new)} in {quoted_text}").value == text.replace(old, new)
    assert run_tool("count", f"substring {quoted_old} in {quoted_text}").value == text.lower().count(old)
    assert run_tool("count", f"letters in {quoted_text}").value == sum(map(str.isalpha, text))


@given(st.lists(TEXTS, min_size=1, max_size=5), TEXTS, st.data())
def test_list_operations_match_cpython(items, separator, data):
    index = data.draw(st.integers(0, len(items) - 1))
    assert run_tool("join", f"{quote_value(items)} with {quote_value(separator)}").value == separator.join(items)
    assert run_tool("index", f"item {index + 1} of {items!r}").value == items[index]
    assert run_tool("reverse", "#1", items).value == items[::-1]


@given(
    st.lists(st.decimals(-9999, 9999, places=2), min_size=2, max_size=6),
    st.sampled_from(["{}", "{:,}", "{:,} km", "{}°C", "${:,}", "{}%"]),
    st.sampled_from([", ", "; ", "\n"]),
)
def test_amounts_sort_numerically(numbers, template, separator):
    expected = [template.format(number) for number in sorted(numbers, key=Fraction)]
    assert run_tool("sort", separator.join(map(template.format, numbers))).value == expected


def test_custom_word_list(write_file):
    settings = {"words": write_file("words.txt", "Chien\nniche\n")}
    assert get_result("lookup", "anagrams of ehcin", settings=settings) == "chien, niche"
    assert get_result("lookup", "cat", settings=settings) == "False"
    assert "--encoding" in get_error("lookup", "cat", settings={"words": write_file("old.txt", "été".encode("cp1252"))})
    with pytest.raises(SetupError, match=r"tools\.lookup\.words"):
        run_tool("lookup", "cat", settings={"words": "missing.txt"})

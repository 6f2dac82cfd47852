from pathlib import Path

import pytest

from art.batch.record import Record
from art.batch.rows import Row
from art.core.errors import SetupError
from art.evaluation.labelled import read_labelled
from art.evaluation.scoring.scorers import create_scorer
from art.evaluation.verdicts import judge_record

LETTERED_QUESTION = "Which?\nOptions:\n(A) red fox\n(B) blue jay"


def score_answer(answer, *targets, scorer="auto", question="Tom has 26 pies and eats 9.", choices=(), **options):
    return create_scorer(scorer, **options)(answer, Row(question, targets, choices))


@pytest.mark.parametrize(
    ("answer", "target", "expected"),
    [
        ("118", "18", 0),
        ("x = -2 or x = 2", "2", None),
        ("x >= 4", "4", None),
        ("at least 5", "5", None),
        ("7", "-7", 0),
        ("18.5", "18", 0),
        ("(36)!", "36", 1),
        ("1,200.0", "1200", 1),
        ("$1200", "1,200", 1),
        ("40%", "40", 1),
        ("0.4", "40%", 0),
        ("−7.", "-7", 1),
        ("0.333333333333333", "1/3", 1),
        ("0.33", "1/3", 0),
        ("100000000000000000001", "100000000000000000000", 0),
        ("**17** pies", "17", 1),
        ("seventeen", "17", 1),
        ("26 - 9 = 17", "17", 1),
        ("After eating 9, he has 17 pies.", "17", 1),
        ("First 12, so the answer is 17.", "17", 1),
        (r"So $\boxed{\frac{1}{2}}$", "0.5", 1),
        ("5 million", "5", 0),
        ("17 or 9", "17", None),
        ("It is not 17", "17", None),
        ("16, 17, 18", "17", None),
        ("26 - 17", "17", None),
        ("sqrt(17)", "17", None),
        ("17x", "17", None),
        ("minus 17", "17", None),
        ("17:30", "17", None),
        ("no idea", "17", None),
        ("Yes, it does.", "yes", 1),
        ("The expression is False", "False", 1),
        ("Nobody knows", "No", None),
        ("invalid", "valid", 0),
        ("Paris, Texas", "Paris", 0),
        ("ant, bee, cat", "ant bee cat", 1),
        ("bee ant cat", "ant bee cat", 0),
        ("])", "] )", 1),
        (")]", "] )", 0),
        ("5 trillion", "5", 0),
        ("5 quadrillion", "5", None),
        ("5 Millionen", "5000000", 1),
        ("$2.5M", "2500000", 1),
        ("5 m", "5", 1),
        ("70k", "70000", 1),
        ("3万", "3", 0),
        ("3万5千元", "35000", 1),
        ("1亿2千5百万", "125000000", 1),
        ("5千克", "5", 1),
        ("5½", "5", None),
        ("2401", "2 401", 1),
        ("2\u202f401 euros", "2401", 1),
        ("2 401", "401", 0),
        ("12, 345", "12 345", 1),
        ("Es sind 2,5 Liter.", "2.5", 1),
        ("1.200.000", "1200000", 1),
        ("16,17,18", "17", None),
        ("答案是18。", "18", 1),
        ("他还剩１７个。", "17", 1),
        ("共1,200元", "200", 0),
        ("Ответ: 17 пирогов", "17", 1),
        ("He has 17 more pies than Ann.", "17", 1),
        ("He has more than 17 pies.", "17", None),
        ("17, not 18", "17", 1),
        ("He sold 4 on each of 2 days and has **17 pies**.", "17", 1),
        ("**17** or 18", "17", None),
        ("It is not **17**.", "17", None),
        ("17\n\nHe had 2 boxes of 13.", "17", 1),
        ("He starts with 2 boxes of 13. So 17 are left.", "17", 1),
        ("He starts with 13 in a box. So 17 are left.", "13", 0),
        ("He has seventeen pies left.", "17", 1),
        ("No one knows.", "1", None),
        ("**Final Answer:**\n$$\n17\n$$", "17", 1),
        (r"$\boxed{25 \text{ m}^2}$", "25", 1),
        (r"\boxed{10{,}080}", r"10,\!080", 1),
        ("30 degrees", r"30^\circ", 1),
        ("**No**, he does not.", "No", 1),
        ("That claim is **false** as it stands.", "No", 1),
        ("It is not true.", "Yes", None),
        ("(-2, 1)", "(-2,1)", 1),
        ("北京。", "北京", 1),
        (r"\boxed{\text{Evelyn}}", "Evelyn", 1),
        ('{"b": [1.0, 2], "a": "x"}', '{"a":"x","b":[1,2]}', 1),
        ('```json\n{\n "b": 1,\n "a": 2\n}\n```', '{"a": 2, "b": 1}', 1),
        ('{"a": 1, "b": 2}', '{"a": 2, "b": 1}', 0),
        ("[2, 1]", "[1, 2]", 0),
    ],
)
def test_auto_scorer_extracts_answer(answer, target, expected):
    assert score_answer(answer, target) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        *[(answer, 1) for answer in ("(B)", "B.", "b", "Blue jay", "It must be (B) here", "B) blue jay", "**B**")],
        *[(answer, 1) for answer in ("ANSWER: $B$", r"\boxed{\text{B}}", r"$\boxed{\textbf{(B)}}$", "答案是B。")],
        *[(answer, 1) for answer in ("The correct option is B.", "It is the blue jay.", "(B), not (A)")],
        *[(answer, 1) for answer in ("(B), because (A) has fur.", "Unlike (A), **(B) blue jay** can fly.")],
        *[(answer, 0) for answer in ("(A) red fox", "A red fox, I think.")],
        *[(answer, None) for answer in ("(A) or (B)", "B or A", "(B), (A)", "A. red fox\nB. blue jay", "Not (B).")],
        *[(answer, None) for answer in ("It is not the blue jay.", "A blue jay or a crow", "A red fox and a blue jay")],
    ],
)
def test_option_matches_by_letter_or_text(answer, expected):
    assert score_answer(answer, "(B)", question=LETTERED_QUESTION) == expected
    assert score_answer(answer, "blue jay", choices=("red fox", "blue jay")) == expected


def test_inline_list_must_contain_target():
    assert score_answer("blue jay", "B", question="Which?\nA. red fox\nB. blue jay\nGive the letter.") == 1
    assert score_answer("There are 2.", "2", question="How many?\nOptions:\n- red fox\n- blue jay") == 1


@pytest.mark.parametrize(
    ("answer", "choices", "expected"),
    [
        ("The argument is invalid.", ("valid", "invalid"), 0),
        ("It is dark red.", ("red", "dark red"), 0),
        ("There is no telling.", ("No", "Yes"), None),
        ("No, it is not.", ("No", "Yes"), 1),
        ("It takes 36 days.", ("36", "3"), 1),
    ],
)
def test_option_text_matches_whole_words(answer, choices, expected):
    assert score_answer(answer, choices[0], choices=choices) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The capital of Norway is Oslo.", 1),
        ("Oslo is the capital of Norway.", 1),
        ("It is Oslo.", 1),
        ("Since 1814 the government has sat in **Oslo**.", 1),
        ("Oslo. It lies on a fjord.", 1),
        ("Oslo is not the capital of Norway.", 0),
        ("The capital of Norway is Bergen, near Oslo.", 0),
        ("The capital of Norway is Oslo or Bergen.", 0),
        ("**Oslo** or **Bergen**", 0),
        ("Oslo\nBergen", 0),
    ],
)
def test_text_scorer_ignores_question_words(answer, expected):
    assert score_answer(answer, "Oslo", question="What is the capital of Norway?") == expected


def test_repeated_question_is_incorrect():
    question = "Who is older, Ann or Bob?"
    answers = (question, "Ann is older.", "Bob is older.")
    assert [score_answer(answer, "Bob", question=question) for answer in answers] == [0, 0, 1]


@pytest.mark.parametrize(
    ("record", "choices", "kind"),
    [
        (Record("declined"), (), "right"),
        (Record("declined"), ("red", "blue"), "right"),
        (Record("answered", "12"), (), "wrong_without_tool"),
        (Record("answered", "declined"), (), "wrong_without_tool"),
        (Record("empty"), (), "empty"),
        (Record("answered", "declined"), ("approved", "declined"), "right"),
        (Record("declined"), ("approved", "declined"), "declined"),
    ],
)
def test_decline_target(record, choices, kind):
    verdict = judge_record(Row("What is my balance?", ("declined",), choices), record, create_scorer())
    assert (verdict.kind, verdict.score) == (kind, kind == "right")


@pytest.mark.parametrize("scorer", ["auto", "auto:1%", "text", "f1"])
@pytest.mark.parametrize(
    ("answer", "target", "expected"),
    [
        ("123", "00123", 0),
        ("0123", "00123", 0),
        ("123.0", "0123", 0),
        ("00123", "00123", 1),
        ("**00123**", "00123", 1),
        ("The answer is 00123.", "00123", 1),
        ("0", "000", 0),
        (".5", "0.5", 1),
    ],
)
def test_leading_zeros_of_target_are_significant(scorer, answer, target, expected):
    assert score_answer(answer, target, scorer=scorer) == expected


def test_number_scorer_ignores_leading_zeros():
    assert score_answer("123", "00123", scorer="number") == 1


@pytest.mark.parametrize("template", ["{}", "{}.", "It is agent {}."])
def test_options_differ_by_leading_zeros(template):
    for choices in (("7", "07", "007"), ("007", "07", "7")):
        scores = [
            [score_answer(template.format(answer), target, choices=choices) for target in choices] for answer in choices
        ]
        assert scores == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_expected_call_keeps_leading_zeros():
    row = Row("Refund it.", ('pauses on refund {"order": "0042"}',))
    records = [Record("needs_approval", pending_call=f'refund {{"order": "{order}"}}') for order in ("0042", "42")]
    assert [judge_record(row, record, create_scorer()).score for record in records] == [1, 0]


def test_any_target_is_accepted():
    assert score_answer("USA", "United States", "usa") == 1


def test_number_tolerance():
    assert [score_answer(answer, "200", scorer="number:2%") for answer in ("204", "195.9")] == [1, 0]
    assert [score_answer(answer, "200", scorer="number:0.5") for answer in ("200.5", "201")] == [1, 0]


def test_percent_as_fraction():
    assert [score_answer(answer, "40%", percent_as_fraction=True) for answer in ("0.4", "40")] == [1, 0]


def test_f1_partial_credit_excludes_numbers():
    assert score_answer("the Denver Broncos team", "Denver Broncos", scorer="f1") == pytest.approx(0.8)
    assert score_answer("1.5", "15", scorer="f1") == 0


def test_f1_tokenizes_unspaced_scripts():
    assert score_answer("北京大学图书馆。", "北京大学", scorer="f1") == pytest.approx(8 / 11)
    assert score_answer("กรุงเทพ", "กรุงเทพมหานคร", scorer="f1") > 0.5
    assert score_answer("नई दिल्ली", "दिल्ली", scorer="f1") == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("answer", "target", "expected"),
    [
        ("(x+1)**2", "x^2 + 2x + 1", 1),
        ("sqrt(2)/2", r"\frac{1}{\sqrt{2}}", 1),
        ("x = 3*pi/2", r"\dfrac{3\pi}{2}", 1),
        ("3.5", r"3\frac{1}{2}", 1),
        ("(1/2, 3)", r"\left( \frac12, 3 \right)", 1),
        (r"The distance is $\sqrt{117}$ units.", r"3\sqrt{13}", 1),
        (r"It is $\sqrt{2}$ or $\sqrt{3}$.", r"\sqrt{3}", None),
        (r"It is $\sqrt{3}$.", r"\sqrt{3}", 1),
        ("[1, 3]", "(1, 3)", 0),
        ("1.414", r"\sqrt{2}", 0),
        ("open('marker.txt','w')", "1", None),
        ("(1).__class__", "1", None),
    ],
)
def test_symbolic_scorer_compares_without_executing(answer, target, expected):
    assert score_answer(answer, target, scorer="symbolic") == expected
    assert not Path("marker.txt").exists()


def test_plugin_scorer(write_file):
    path = write_file("mine.py", "def first(answer, target): return answer[0] == target[0]\ndef bad(a, t): return 5")
    assert score_answer("apple", "avocado", scorer=f"{path}:first") == 1
    with pytest.raises(SetupError, match="from 0 to 1"):
        score_answer("a", "a", scorer=f"{path}:bad")


@pytest.mark.parametrize(("second_target", "value"), [("2,5", "1.2"), ("2.5", "1200")])
def test_decimal_comma_detection(write_file, second_target, value):
    [row, _], _ = read_labelled(write_file("a.csv", f"input;answer\nx;1,200\ny;{second_target}\n"))
    assert create_scorer()(value, row) == 1


def test_target_outside_choices_is_invalid(write_file):
    lines = [f'{{"input": "x", "choices": ["a b", "c d"], "answer": {answer}}}' for answer in ('"B"', "1", '""')]
    valid_rows, invalid_rows = read_labelled(write_file("a.jsonl", "\n".join(lines)))
    assert ([row.line for row in valid_rows], [row.line for row in invalid_rows]) == ([1], [2, 3])

import pytest
from hypothesis import given
from hypothesis import strategies as st

from art import tool
from art.core.transcript import Answer, Call, Transcript
from art.notations.art_parser import ProgramParser

TOOLS = {
    "calc": tool(lambda: 0, name="calc", code=True),
    "python": tool(lambda: 0, name="python", code=True, multiline=True),
}


def parse_chunks(*chunks, document=False):
    parser = ProgramParser(Transcript("What is it?"), TOOLS, {"think"}, document)
    segments = [segment for chunk in chunks for segment in parser.feed(chunk)]
    return [segment.meaning for segment in [*segments, *parser.finish()]]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Q1: [calc] 6*7\n#1: 40", Call("calc", "6*7")),
        ("Q1: [calc] 6*7\r\n#1: 40", Call("calc", "6*7")),
        ("**Q1:** [calc] 2**5", Call("calc", "2**5")),
        ("**Q1**: [calc] 2**5", Call("calc", "2**5")),
        ("**Q1: [calc] 2**5**", Call("calc", "2**5")),
        ("### Q1: **[calc]** 2**5", Call("calc", "2**5")),
        ("```text\nQ1: [calc] 2**5\n```", Call("calc", "2**5")),
        ("Sure.\n\n  Q1: [calc] 1+1\n  #1: 3", Call("calc", "1+1")),
        ("Q1: [calc] 1+1\nNow I wait for the result.", Call("calc", "1+1")),
        ("Input: What is it?\nQ1: [calc] 1+1", Call("calc", "1+1")),
        ("Q1: [python]\n  for x in y:\n      f(x)\n\n  g()\n#1: 0", Call("python", "for x in y:\n    f(x)\n\ng()")),
        ("Q1: [python] x = 1\nprint(x)\n#1: 0", Call("python", "x = 1\nprint(x)")),
        ("Q1: [python]\n```python\nx = 1\nprint(x)\n```\nThat is all.", Call("python", "x = 1\nprint(x)")),
        ("Q1: [python] ```python\nif x:\n    y()\n```", Call("python", "if x:\n    y()")),
        ("**Ans:** 32", Answer("32")),
        ("```\nQ1: [EOQ]\nAns: 32\n```", Answer("32")),
        ("Ans: The label [calc] has 6 characters", Answer("The label [calc] has 6 characters")),
        ("Ans: There are two:\n1. a\n2. b", Answer("There are two:\n1. a\n2. b")),
        ("Ans: Roses are red,\nviolets are blue", Answer("Roses are red,\nviolets are blue")),
        ("Ans: 437\nHope that helps.", Answer("437\nHope that helps.")),
        ("Ans: An old pond\nA frog jumps in", Answer("An old pond\nA frog jumps in")),
        ("Q1: Is it so?\n```python\nx = 1\n```\nYes.", Call("python", "x = 1")),
        ("```python\n# That was all.\n\n# Yes.\n```\nAns: 4", Answer("4")),
        ("```python\n# That was all.\nAns: 4\n```", Answer("4")),
        ("```python\n```\nAns: 4", Answer("4")),
        ("```python\n# Twice:\n#1 * 2\n```", Call("python", "# Twice:\n#1 * 2")),
        ("Ans: Dear Ada,\nLet me know your size.\nBo", Answer("Dear Ada,\nLet me know your size.\nBo")),
        ("Ans: 437\n\nInput: next problem\nQ1: [calc] 1+1", Answer("437")),
    ],
)
def test_parsing_is_independent_of_split_point(reply, expected):
    for split in range(len(reply)):
        assert parse_chunks(reply[:split], reply[split:])[0] == expected


@pytest.mark.parametrize("reply", ["I would write Q1: [calc] 1+1 here", "Input: another one\nQ1: [calc] 1+1", "#1: 5"])
def test_step_lookalikes_are_ignored(reply):
    assert parse_chunks(reply, document=True) == []


FRAGMENTS = ["Q1:", "Q2: ", " [calc]", " [python]", " [think]", " [EOQ]", "#1:", "#", "Ans:", "Input:", "----", "```"]
FRAGMENTS += ["\n", "\n", "\n", "\r\n", "  ", " ", "**", "x", "1+1", ":", "é"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join), st.data())
def test_parsing_is_independent_of_chunking(reply, data):
    offsets = sorted(data.draw(st.lists(st.integers(0, len(reply)), max_size=8)))
    chunks = [reply[start:end] for start, end in zip([0, *offsets], [*offsets, len(reply)], strict=True)]
    for document in (False, True):
        assert (
            parse_chunks(*chunks, document=document)
            == parse_chunks(reply, document=document)
            == parse_chunks(*reply, document=document)
        )

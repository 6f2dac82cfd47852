"""Grammars must mean the same to llama.cpp, xgrammar and llguidance."""

import json
import re

import pytest

from art import tool
from art.notations.grammar import build_answer_rule, build_step_grammar, build_value_rule


def decode_literals(rule):
    """Return the values of the string literals in `rule`. GBNF has JSON's escapes except \\b and \\f, plus \\x."""
    literals = re.findall(r'"(?:[^"\\]|\\.)*"', rule)
    assert not {"b", "f"} & {escaped for literal in literals for escaped in re.findall(r"\\(.)", literal)}
    as_json = (
        re.sub(r"\\(.)", lambda match: r"\u00" if match[1] == "x" else match[0], literal) for literal in literals
    )
    return list(map(json.loads, as_json))


@pytest.mark.parametrize("text", [r"\frac{1}{2}", r"\beta", r"C:\\files\new", 'say "\\b"', "back\bspace"])
def test_choices_are_escaped_losslessly(text):
    assert text in decode_literals(build_answer_rule([text]))
    assert decode_literals(build_value_rule({"enum": [text]})) == [json.dumps(text)]


def test_single_optional_argument_has_no_empty_repetition():
    @tool
    def stock(limit: int = 5) -> int:
        return limit

    grammar = build_step_grammar("", 1, {"stock": stock}, None, allows_reasoning=False, is_indented=False)
    assert '"limit="' in grammar and "{0,0}" not in grammar

"""GBNF for one step of a program, so that a constrained model calls only existing tools with well-typed arguments."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from art.core.tool import Tool
from art.core.transcript import END
from art.notations.signature import build_tool_schema, get_enum_values, get_union_members

_BASE_RULES = r"""
line ::= [^\n\r\x00 ] [^\n\r\x00]*
lines ::= (" " line | "\n  " line) ("\n  " " "* line)*
clause ::= "\n" (" "+ [a-zA-Z(] | ")" | [A-PR-Z] [A-Z]) [^\n\r\x00]*
block ::= "```" [a-z]* "\n" code
code ::= (("`" "`"?)? ([^\n\x00`] [^\n\x00]*)? "\n")+ "```" "\n"? "\n"?
text ::= [ \n] "\n"? [^\n\r\x00 ] [^\x00]*
reference ::= "#" ([1-9] [0-9]? | "input") ("." [a-zA-Z_] [a-zA-Z0-9_]* | "[" "-"? [0-9]+ "]")*
string ::= "\"" ([^"\\\n\r\x00] | "\\" ["\\/bfnrt])* "\""
word ::= [^\]\[(){}"'#,=\n\r\x00 ] [^\]\[(){}",=\n\r\x00]*
integer ::= "-"? [0-9]{1,40}
number ::= integer ("." [0-9]{1,40})? ([eE] [-+]? [0-9]{1,3})?
boolean ::= "true" | "false" | "True" | "False"
null ::= "null" | "None"
member ::= string ": " any
object ::= "{" (member (", " member)*)? "}"
array ::= "[" (any (", " any)*)? "]"
any ::= string | number | boolean | null | array | object | reference
"""
# Matches any line that does not start like a step, a result or an answer. It also excludes near misses such as "Q1a:",
# and a leading "#", after which a model that was about to invent a result generates nonsense.
_PROSE_RULES = r"""
rest ::= [^\n\x00]*
flush ::= ([^QA# \n\x00] rest | "Q" ([^0-9\n\x00] rest)? | "A" after-a?)?
after-a ::= [^n\n\x00] rest | "n" ([^s\n\x00] rest | "s" [a-z] rest)?
"""
ANY_ANSWER = "text"
_LINE_RULE = '" " line'
_JSON_TYPES = ("string", "integer", "number", "boolean", "null", "object", "array")
_JSON_ESCAPE = re.compile(r"\\(.)")
_GBNF_ESCAPES = {"b": r"\x08", "f": r"\x0c"}
"""Replacements for the JSON escapes that GBNF lacks."""


def _quote_literal(text: str) -> str:
    return _JSON_ESCAPE.sub(lambda match: _GBNF_ESCAPES.get(match[1], match[0]), json.dumps(text, ensure_ascii=False))


def _join_alternatives(rules: Iterable[str]) -> str:
    return f"({' | '.join(rules)})"


def build_value_rule(schema: Any, references: bool = True) -> str:
    """Return an expression for the JSON values that match `schema`. With `references`, it also matches `#1`."""
    if not isinstance(schema, Mapping):
        return "any"
    if enum_values := get_enum_values(schema):
        rule = _join_alternatives(_quote_literal(json.dumps(value, ensure_ascii=False)) for value in enum_values)
    elif union_members := get_union_members(schema):
        rule = _join_alternatives(build_value_rule(member, references) for member in union_members)
    elif schema.get("type") == "array" and "items" in schema:
        item_rule = build_value_rule(schema["items"], references)
        rule = f'("[" ({item_rule} (", " {item_rule})*)? "]")'
    elif properties := schema.get("properties"):
        members = [
            (
                f"{_quote_literal(json.dumps(name) + ': ')} {build_value_rule(member_schema, references)}",
                name in schema.get("required", ()),
            )
            for name, member_schema in properties.items()
        ]
        rule = f'("{{" {_join_with_commas(members)} "}}")'
    else:
        rule = str(schema["type"]) if schema.get("type") in _JSON_TYPES else "any"
    return _join_alternatives([rule, "reference"]) if references else rule


def _join_with_commas(members: Sequence[tuple[str, bool]]) -> str:
    """Join (rule, is_required) pairs: the required members, followed by any of the optional ones."""
    required = [rule for rule, is_required in members if is_required]
    optional = [rule for rule, is_required in members if not is_required]
    if required:
        return " ".join([' ", " '.join(required), *(f'(", " {rule})?' for rule in optional)])
    if not optional:
        return '""'
    any_optional = _join_alternatives(optional)
    repetition = f' (", " {any_optional}){{0,{len(optional) - 1}}}' if len(optional) > 1 else ""
    return f"({any_optional}{repetition})?"


def _build_text_rule(tool: Tool, is_indented: bool) -> str:
    if not tool.multiline:
        rule = _LINE_RULE
    elif is_indented or not tool.code:
        rule = "lines"
    else:
        rule = f"({_LINE_RULE} clause* | [ \\n] block)"
    return rule if tool.parameters[0].required else f"({rule})?"


@lru_cache(maxsize=4096)
def _build_arguments_rule(tool: Tool, is_indented: bool) -> str:
    if tool.takes_text:
        return _build_text_rule(tool, is_indented)
    if not tool.parameters:
        return '""'
    arguments = []
    can_be_positional = True
    for parameter in tool.parameters:
        rule = build_value_rule(parameter.schema)
        if enum_values := get_enum_values(parameter.schema):
            unquoted_values = (_quote_literal(value) for value in enum_values if isinstance(value, str))
            rule = _join_alternatives([rule, *unquoted_values])
        elif parameter.schema.get("type") == "string":
            rule = _join_alternatives([rule, "word"])
        keyword = _quote_literal(f"{parameter.name}=") + ("?" if can_be_positional else "")
        arguments.append((f"{keyword} {rule}", parameter.required))
        can_be_positional = can_be_positional and parameter.required
    object_schema = build_tool_schema(tool)
    rule = f'(" " {_join_alternatives([_join_with_commas(arguments), build_value_rule(object_schema)])})'
    return rule if object_schema["required"] else f"{rule}?"


def build_answer_rule(
    texts: Sequence[str] = (), schema: Mapping[str, Any] | None = None, references: bool = True
) -> str:
    """Return an expression for the text after `Ans:`: one of `texts`, a value that matches `schema`, or any text."""
    if texts:
        options = [_quote_literal(" ".join(text.split())) for text in texts]
        return '" " ' + _join_alternatives([*options, "reference"] if references else options)
    return ANY_ANSWER if schema is None else f'" " {build_value_rule(schema, references)}'


def build_step_grammar(
    prefix: str,
    step_number: int,
    steps: Mapping[str, Tool | None],
    answer_rule: str | None,
    *,
    allows_reasoning: bool,
    is_indented: bool,
) -> str:
    """Return a grammar for `prefix`, optional reasoning, and then step `step_number` or the answer.

    In `steps`, None marks a model step. With `allows_reasoning` the response may also end without a step, because a
    model that cannot stop generates until the token limit.
    """
    uses_python_block = "python" in steps and not is_indented  # Chat models are trained on bare code fences.
    steps = {name: tool for name, tool in steps.items() if not (uses_python_block and name == "python")}
    options = [_build_call_rule(step_number, steps, is_indented)] if steps else []
    if answer_rule:
        options.append(rf'"Q{step_number}: [{END}]\n"? "Ans:" {answer_rule} "\n"?')
    if uses_python_block:
        # If a step is required, the block must contain a statement, and not only comments.
        first_statement = "" if allows_reasoning else r'("# " rest "\n")* [^#`\n\x00]'
        options.append(rf'"```python\n" {first_statement} code')
    step_rule = _join_alternatives(options)
    body = _prepend_reasoning_rule(step_rule, step_number) if allows_reasoning else rf'"\n"? {step_rule}'
    return build_grammar(f"{_quote_literal(prefix)} {body}" if prefix else body) + _PROSE_RULES


def _build_call_rule(step_number: int, steps: Mapping[str, Tool | None], is_indented: bool) -> str:
    calls = [
        f"{_quote_literal(f'[{name}]')} {_build_arguments_rule(tool, is_indented) if tool else _LINE_RULE}"
        for name, tool in steps.items()
    ]
    if not is_indented and any(tool and tool.code and tool.multiline for tool in steps.values()):
        # Allow the next marker after a line break. Otherwise the grammar would force another line of code.
        ending = rf'("\n" "\n"? ("#{step_number}:" | "Q{step_number + 1}: [{END}]" | "Ans:")?)?'
    else:
        ending = r'"\n"? "\n"?'
    return f'"Q{step_number}: " {_join_alternatives(calls)} {ending}'


def _prepend_reasoning_rule(step_rule: str, step_number: int) -> str:
    if step_number > 1:
        # After a result, a heading would start an invented result, and an indented line would extend the real one.
        first_line = "flush"
        next_line = '(flush | " " rest)'
    else:
        first_line = next_line = '(flush | (" " | "##") rest)'
    return rf'(({first_line} "\n" ({next_line} "\n")*)? {step_rule} | {first_line} ("\n" {next_line})*)'


def build_result_grammar(prefix: str, step_number: int) -> str:
    """Return a grammar for the result of a model step."""
    return build_grammar(rf'{_quote_literal(f"{prefix}#{step_number}: ")} line "\n"?')


def build_grammar(root: str) -> str:
    """Return a grammar for the expression `root`, which may use the base rules for lines and values."""
    return f"root ::= {root}{_BASE_RULES}"

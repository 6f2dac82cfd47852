"""The `algebra` tool. It parses the request, and SymPy evaluates the tree in a worker process with a timeout."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction

from art import Output, ToolContext, ToolError, run_isolated, tool

from ._numbers import convert_to_number, parse_number, round_to_fraction
from ._parser import KEYWORDS, MAX_LENGTH, Apply, Name, Node, Token, parse_tokens, tokenize_expression
from ._symbolic import CONSTANTS, FUNCTIONS, AlgebraRequest, execute_request

TIMEOUT_SECONDS = 15

_NAME = r"[a-z]\w*"
_VARIABLE_CLAUSE = rf"(?: with respect to (?P<names>{_NAME}))?"
_POINT_CLAUSE = rf"(?:,? at (?P<point>{_NAME} ?=.+))?"
_BOUNDS_CLAUSE = r"(?: from (?P<lower>\S+(?: [-+*/] \S+)*) to (?P<upper>.+?))?"
_REQUEST_PATTERNS = (
    rf"(?P<operation>simplify|expand|factor) (?P<body>.+?){_POINT_CLAUSE}",
    rf"(?P<operation>differentiate) (?P<body>.+?){_VARIABLE_CLAUSE}{_POINT_CLAUSE}",
    rf"(?P<operation>integrate) (?P<body>.+?) d(?P<names>[a-z]){_BOUNDS_CLAUSE}",
    rf"(?P<operation>integrate) (?P<body>.+?){_VARIABLE_CLAUSE}{_BOUNDS_CLAUSE}",
    rf"solve for (?P<names>{_NAME}): (?P<body>.+)",
    rf"(?:solve )?(?P<body>.*?)(?:,? for (?P<names>{_NAME}(?:(?:, ?| and ){_NAME})*))?",
)
_RESERVED_WORDS = {*FUNCTIONS, *KEYWORDS, *CONSTANTS, "deg", "degrees", "rad"}
_MALFORMED_NAME = re.compile(rf"d[txyz]|(?:{'|'.join(FUNCTIONS)})[xyz]")
_USAGE = "5*x - 4 = 31; solve v = u + a*t for t; differentiate sin(x) at x = 2; integrate x^2 from 0 to 3"


@tool(read_only=True, code=True, timeout=TIMEOUT_SECONDS + 5)
async def algebra(problem: str, context: ToolContext) -> Output:
    """Solve, as in x + y = 9, x = 2*y; or simplify, expand, factor, differentiate or integrate x^2."""
    code, references = context.bind(problem)
    if len(code) > MAX_LENGTH:
        raise ToolError(f"The problem is longer than {MAX_LENGTH:,} characters. Split it into steps.")
    try:
        request = _parse_request(code, references)
    except RecursionError:
        raise ToolError("The problem is too long or too deeply nested. Split it into steps.") from None
    output = await run_isolated(execute_request, request, seconds=TIMEOUT_SECONDS)
    match request.expressions:
        case (Fraction() | Apply("=", (Name(), Fraction())),) if request.operation in ("solve", "simplify"):
            return replace(output, computed=False)
    return output


def _parse_request(code: str, references: Mapping[str, object]) -> AlgebraRequest:
    text = " ".join(re.sub(r"[,;]?\n|;", ", ", code.strip()).split())
    groups = next(
        match for pattern in _REQUEST_PATTERNS if (match := re.fullmatch(pattern, text, re.IGNORECASE))
    ).groupdict("")

    def parse_groups(*names: str) -> tuple[Node, ...]:
        sources = [groups[name] for name in names if groups.get(name)]
        return tuple(
            _substitute_references(formula, references) for source in sources for formula in _parse_formulas(source)
        )

    variables = tuple(name for name in re.findall(r"\w+", groups.get("names", "")) if name != "and")
    return AlgebraRequest(
        operation=groups.get("operation", "solve").lower(),
        expressions=parse_groups("body"),
        variables=variables,
        bounds=parse_groups("lower", "upper"),
        substitutions=parse_groups("point"),
    )


def _parse_formulas(text: str) -> tuple[Node, ...]:
    has_several_relations = len(re.findall("[=<>≤≥≠]+", text)) > 1
    return parse_tokens(
        _split_implicit_products(list(tokenize_expression(text, FUNCTIONS, is_list=has_several_relations))), FUNCTIONS
    )


def _split_implicit_products(tokens: list[Token]) -> Iterator[Token]:
    """Split two-letter names such as xy into x and y. Reject words that may not be variable names."""
    words = [value if isinstance(value, str) and value.isalpha() and value != "and" else "" for value, _ in tokens]
    for token, word, previous_word, next_word in zip(tokens, words, ["", *words], [*words[1:], ""], strict=False):
        if word in _RESERVED_WORDS:
            yield token
        elif _MALFORMED_NAME.fullmatch(word) or (len(word) > 1 and (next_word or previous_word not in ("", "of"))):
            raise ToolError(f"'{word}' is out of place. Write as in: {_USAGE}.")
        elif re.fullmatch("[a-z]{2}", word):
            yield from (Token(word[0], token.follows_whitespace), Token(word[1]))
        else:
            yield token


def _substitute_references(node: Node, references: Mapping[str, object]) -> Node:
    match node:
        case Apply(operator, operands):
            return Apply(operator, tuple(_substitute_references(operand, references) for operand in operands))
        case Name(name) if name in references:
            value = references[name]
            if not isinstance(value, str) or parse_number(value) is not None:
                return round_to_fraction(convert_to_number(value))
            formula, *others = _parse_formulas(value)
            return Apply("list", (formula, *others)) if others else formula
    return node

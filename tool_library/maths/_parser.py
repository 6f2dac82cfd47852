"""Tokenizer and parser for `calc` and `algebra`. Ambiguous input is rejected, and nothing is evaluated."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from art import ToolError, read_number

MAX_LENGTH = 4000
MAX_EXPONENT = 5000


class Token(NamedTuple):
    value: Fraction | str
    follows_whitespace: bool = False


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Apply:
    """The application of an operator or function to its operands."""

    operator: str
    operands: tuple[Node, ...]


Node = Fraction | str | Name | Apply

COMPARISON_OPERATORS = ("=", "==", "!=", "<", "<=", ">", ">=")
TRIGONOMETRIC_FUNCTIONS = ("sin", "cos", "tan", "cot", "sec", "csc")
# Precedence levels, lowest first. The binary logical operators have levels 1 and 2.
_NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(3, 9)
_DIVISION_OPERATORS = ("/", "//", "%", "mod")
_INFIX_PRECEDENCE = {"or": 1, "xor": 1, "and": 2, "+": _SUM, "-": _SUM, "^": _POWER}
_INFIX_PRECEDENCE |= dict.fromkeys(COMPARISON_OPERATORS, _COMPARISON) | dict.fromkeys(
    ("*", *_DIVISION_OPERATORS), _PRODUCT
)
_SCALE_WORDS = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_ANGLE_UNITS = {"°": "radians", "deg": "radians", "degrees": "radians", "rad": "float", "radians": "float"}
_SYMBOL_ALIASES = {"**": "^", "×": "*", "·": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!=", "π": "pi", "∞": "infinity"}
KEYWORDS = {*_INFIX_PRECEDENCE, *_SCALE_WORDS, "not", "of", "off"}
_SUPERSCRIPT_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_CURRENCY = "[$€£¥₹]"
QUOTED_PATTERN = r""""[^"\\]*"|'[^'\\]*'"""
_TOKEN = re.compile(
    rf"""(?P<prefixed>0x[0-9a-f]+|0b[01]+|0o[0-7]+)\b
    | (?P<mixed>\d+\ [1-9]\d?/[1-9]\d*)(?![.\d])
    | {_CURRENCY}?(?P<number>
        (?:(?:[1-9]\d{{0,2}}(?:,\d{{3}})+(?!\d)|\d+(?:_\d+)*)(?:\.\d*)?|\.\d+)(?:e(?P<exponent>[+-]?\d+))?)
    | (?P<superscript>⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)
    | (?:(?:math|statistics)\.|{_CURRENCY}(?=ref_))?(?P<word>[a-z_][a-z_\d]*)
    | {QUOTED_PATTERN} | \*\* | // | [<>=!]= | \S""",
    re.VERBOSE | re.IGNORECASE,
)
_FRACTION_HINT = "Put brackets around the fraction or the divisor, as in 3 / (1/2) or 8^(1/3)."
# Patterns with two interpretations, mostly where spacing contradicts operator precedence, and the hint for each.
_AMBIGUOUS_PATTERNS = {
    r"(?:\s(?:/|%|mod|\^|\*\*)|[/^]\s|\*\*\s)\s*-?[\w.]+/[\w.(]": _FRACTION_HINT,
    r"÷\s*-?(?:[\w.,$]+|\([^()]*\))\s*/": _FRACTION_HINT,
    r"(?:\^|\*\*)-?1/": _FRACTION_HINT,
    rf"\w/[\w.]+(?:%(?![\d(])|\s+(?:\^|\*\*|{'|'.join(_SCALE_WORDS)}))": _FRACTION_HINT,
    r"[/÷]\s*[\d.]+\s*(?:[×·]\s*10(?:\s*\^|\*\*|[⁻¹²³⁴-⁹])|\*\s*10\^)": "Write the divisor as in 3e8.",
    r"\S%(?:\s+(?!(?:off?|and|x?or)\b)[\w.$√]|\s*\(|[-+](?![\d.]+%))|\s%\s*[-+]\s": (
        "Write 15% of 80 or (15%) - 3 for a percentage, and 17 % 5 for a remainder."
    ),
    r"!!": "Write 5! for a factorial, or (5!)! for two.",
    r"\b(?:19|20)\d\d([-/])\d\d?\1\d\d?\b|(?<![\d.])\d\d?([-/])\d\d?\2(?:19|20)\d\d\b": (
        "If it holds a date, use the date tool. If not, put blanks around each operator."
    ),
    r"\n": "Write one expression, on one line.",
}


def tokenize_expression(text: str, functions: Container[str], *, is_list: bool = False) -> Iterator[Token]:
    """Yield the tokens of `text`. With `is_list`, commas separate items even outside a call or a list."""
    if len(text) > MAX_LENGTH:
        raise ToolError(f"The expression is longer than {MAX_LENGTH:,} characters. Split it into steps.")
    text = text.strip().replace("−", "-")
    unquoted = re.sub(QUOTED_PATTERN, '""', text)
    for pattern, hint in _AMBIGUOUS_PATTERNS.items():
        if re.search(pattern, unquoted):
            raise ToolError(f"That has two readings. {hint}")
    if len(set(re.findall(_CURRENCY, unquoted))) > 1:
        raise ToolError("That mixes currencies. Write the numbers without currency signs.")
    list_context_stack = [is_list]  # For each open bracket, whether commas separate items in it.
    previous_word = ""
    for match in _TOKEN.finditer(text):
        if match[0] in ("(", "["):
            list_context_stack.append(list_context_stack[-1] or match[0] == "[" or previous_word in functions)
        elif match[0] in (")", "]") and len(list_context_stack) > 1:
            list_context_stack.pop()
        elif match["number"] and "," in match[0] and list_context_stack[-1]:
            as_single = match[0].replace(",", "")
            as_items = match[0].replace(",", ", ")
            raise ToolError(f"A comma can separate items here. Write {as_single} for one number, or {as_items}.")
        for value in _convert_match(match, functions):
            yield Token(value, text[: match.start()][-1:].isspace())
        previous_word = (match["word"] or "").lower()


def _convert_match(match: re.Match[str], functions: Container[str]) -> list[Fraction | str]:
    """Return the token values for one match of `_TOKEN`."""
    match match.lastgroup:
        case "prefixed":
            return [Fraction(int(match[0], 0))]
        case "mixed":
            return [read_number(match[0]) or match[0]]
        case "number" if abs(int(match["exponent"] or 0)) > MAX_EXPONENT:
            raise ToolError(f"The exponent of {match[0][:40]} is beyond {MAX_EXPONENT:,}.")
        case "number":
            return [Fraction(match["number"].replace(",", ""))]
        case "superscript":
            return ["^", "(", Fraction(match[0].translate(_SUPERSCRIPT_DIGITS)), ")"]
        case "word" if match[0] == "math.log":
            return ["math_log"]
        case "word":
            lower = match["word"].lower()
            return [lower if lower in KEYWORDS or lower in functions else match["word"]]
    return [_SYMBOL_ALIASES.get(match[0], match[0])]


def parse_tokens(tokens: Iterable[Token], functions: Container[str]) -> tuple[Node, ...]:
    """Return the syntax tree of each comma-separated expression."""
    items = _Parser(list(tokens), functions).parse_items(terminator="")
    if not items:
        raise ToolError("Write an expression, such as 12 * (3 + 4).")
    return items


class _Parser:
    """A precedence-climbing parser."""

    def __init__(self, tokens: list[Token], functions: Container[str]) -> None:
        # A stack with the next token last. Two empty tokens mark the end of input.
        self._remaining = [Token(""), Token(""), *reversed(tokens)]
        self._functions = functions
        self._previous: Fraction | str = ""

    @property
    def _lookahead(self) -> Fraction | str:
        return self._remaining[-1].value

    def _consume_token(self) -> Fraction | str:
        self._previous = self._remaining.pop().value
        return self._previous

    def _accept_token(self, *expected: str) -> str:
        """Consume and return the next token if it is in `expected`; otherwise return an empty string."""
        return str(self._consume_token()) if self._lookahead in expected else ""

    def parse_items(self, terminator: str) -> tuple[Node, ...]:
        items = []
        while self._lookahead != terminator:
            items.append(self._parse_expression())
            if not self._accept_token(",") and self._lookahead != terminator:
                raise _build_syntax_error(self._lookahead)
        self._consume_token()
        return tuple(items)

    def _parse_expression(self, min_precedence: int = 0) -> Node:
        left = self._parse_operand()
        previous_comparand: Node | None = None
        while True:
            is_implicit_product = _is_implicit_factor(self._lookahead)
            operator = "*" if is_implicit_product else str(self._lookahead)
            if (precedence := _INFIX_PRECEDENCE.get(operator, 0)) <= min_precedence:
                return left
            if operator == "mod" and min_precedence == _SUM:
                raise ToolError("That has two readings. Write (a + b) mod m, or a + (b mod m).")
            if not is_implicit_product:
                self._consume_token()
            right = self._parse_expression(_PRODUCT if precedence == _POWER else precedence)
            self._check_operand_boundary(operator)
            if precedence == _COMPARISON and previous_comparand is not None:
                left = Apply("and", (left, Apply(operator, (previous_comparand, right))))
            else:
                left = _build_infix_node(operator, left, right)
            previous_comparand = right if precedence == _COMPARISON else None

    def _check_operand_boundary(self, operator: str) -> None:
        """Reject an implicit factor that could belong to the divisor, exponent or radicand of `operator`."""
        if not _is_implicit_factor(self._lookahead):
            return
        if operator in _DIVISION_OPERATORS:
            raise ToolError("Where does the divisor end? Write it as in (1/2)*x or 1/(2*x).")
        if operator in ("^", "√") and self._previous != ")" and not self._remaining[-1].follows_whitespace:
            raise ToolError("Where does the exponent or root end? Write it as in e^(2*x) or e^2*x.")

    def _parse_operand(self) -> Node:
        if sign := self._accept_token("-", "+", "not"):
            operand = self._parse_expression(_NOT if sign == "not" else _SIGN)
            return operand if sign == "+" else Apply("not" if sign == "not" else "negative", (operand,))
        node = self._parse_atom()
        if scale := self._accept_token(*_SCALE_WORDS):
            return Apply("*", (node, Fraction(_SCALE_WORDS[scale])))
        if self._accept_token("!"):
            return Apply("factorial", (node,))
        following, token = self._remaining[-2:]
        has_signed_operand = token.follows_whitespace and following.value in ("-", "+")
        is_modulo = _is_operand_start(following.value) or has_signed_operand
        if token.value != "%" or is_modulo:
            return node
        self._consume_token()
        node = Apply("percent", (node,))
        if word := self._accept_token("of", "off"):  # Binds tighter than division: 6 / 15% of 80 is 6 / 12.
            factor = node if word == "of" else Apply("-", (Fraction(1), node))
            return Apply("*", (factor, self._parse_expression(_PRODUCT)))
        return node

    def _parse_atom(self) -> Node:
        token = self._consume_token()
        if isinstance(token, Fraction):
            return token
        if token in ("(", "["):
            items = self.parse_items(terminator=")" if token == "(" else "]")
            return items[0] if len(items) == 1 and token == "(" else Apply("list", items)
        if token == "√":
            root = Apply("sqrt", (self._parse_atom(),))
            self._check_operand_boundary(token)
            return root
        if re.fullmatch(QUOTED_PATTERN, token):
            return token[1:-1]
        if token in self._functions:
            if not self._accept_token("("):
                raise ToolError(f"Put what {token} applies to in brackets: {token}(...).")
            return Apply(
                token, (self._parse_angle(),) if token in TRIGONOMETRIC_FUNCTIONS else self.parse_items(terminator=")")
            )
        if not token.isidentifier() or token in KEYWORDS:
            raise _build_syntax_error(token)
        # x(x + 1) is a product, but f(x + 1), P(2) and gamma(x) are calls.
        if self._lookahead == "(" and (len(token) > 2 or token in ("f", "g", "h") or self._has_single_token_argument()):
            raise ToolError(f"There is no function '{token}'. To multiply, write *.")
        return Name(token)

    def _has_single_token_argument(self) -> bool:
        return len(self._remaining) > 2 and self._remaining[-3].value == ")"

    def _parse_angle(self) -> Node:
        """Parse the argument of a trigonometric function, the only position where an angle unit is valid."""
        angle = self._parse_expression(_SUM)
        if unit := self._accept_token(*_ANGLE_UNITS):
            angle = Apply(_ANGLE_UNITS[unit], (angle,))
        while not unit and (sign := self._accept_token("+", "-")):
            angle = _build_infix_node(sign, angle, self._parse_expression(_SUM))
        if not self._accept_token(")"):
            raise _build_syntax_error("°" if unit else self._lookahead)
        return angle


def _is_operand_start(token: Fraction | str) -> bool:
    return isinstance(token, Fraction) or token in ("(", "√") or (token.isidentifier() and token not in KEYWORDS)


def _is_implicit_factor(token: Fraction | str) -> bool:
    """Whether the token starts a factor that needs no *, as in 2x and 3(4 + 1)."""
    return (
        isinstance(token, str)
        and _is_operand_start(token)
        and token not in _ANGLE_UNITS
        and not token.startswith("ref_")
    )


def _is_percentage(node: Node) -> bool:
    match node:
        case Apply("+" | "-", (left, right)):
            return _is_percentage(left) and _is_percentage(right)
    return node == 1 or (isinstance(node, Apply) and node.operator == "percent")


def _build_infix_node(operator: str, left: Node, right: Node) -> Node:
    if operator in ("+", "-") and right != 1 and _is_percentage(right) and not _is_percentage(left):
        raise ToolError(f"A percentage of what? Write it as in 80 * (1 {operator} 15%), or as a decimal.")
    has_list_operand = any(isinstance(node, Apply) and node.operator == "list" for node in (left, right))
    if operator not in COMPARISON_OPERATORS and has_list_operand:
        raise ToolError("A list is not a number. Group with ( ), and write decimals with a point.")
    return Apply("mod" if operator == "%" else operator, (left, right))


def _build_syntax_error(token: Fraction | str) -> ToolError:
    if isinstance(token, Fraction) or token.startswith("ref_"):
        return ToolError("An operator is missing before a number. Write it, as in 3 * 4.")
    if token == "#":
        return ToolError("A reference names no finished step. Use the number of an earlier result, such as #1.")
    if token in _ANGLE_UNITS:
        return ToolError("An angle's unit comes once, at the end of sin, cos or tan: sin((90 - 30) deg).")
    if not token:
        return ToolError("The expression ends too early: a number or a closing bracket is missing.")
    return ToolError(f"'{token[:40]}' is out of place. Write only the maths, as in 12 * (3 + 4).")

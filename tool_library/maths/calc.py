"""The `calc` tool. It runs on the event loop, so the cost of each expression is bounded."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction

from art import Output, ToolContext, ToolError, text_of, tool

from ._numbers import check_bit_length, check_radians, convert_to_number, count_bits, format_number, narrow_to_int
from ._operations import EXPENSIVE_OPERATIONS, MAX_ITEMS, OPERATIONS, flatten_lists
from ._parser import (
    KEYWORDS,
    QUOTED_PATTERN,
    TRIGONOMETRIC_FUNCTIONS,
    Apply,
    Name,
    Node,
    parse_tokens,
    tokenize_expression,
)

# Cost is measured in operand bits. `_MAX_COST` limits an expression to about 0.1 s.
_MAX_COST = 1_000_000
_ITEM_COST = 20
_EXPENSIVE_OPERATION_COST = 50_000
_CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau, "true": True, "false": False}
_FUNCTIONS = {name for name in OPERATIONS if name.isidentifier()} - KEYWORDS - {"percent", "negative", "list"}
# The x of 3 x 4 and 3x4, but not that of 2x - 1.
_TIMES_SIGN = re.compile(
    rf"({QUOTED_PATTERN}|\b0x[0-9a-f]+\b)|(?<= )x(?= -?(?:[\d(.$€£¥₹]|ref_))|(?<=\d)x(?=\d)", re.IGNORECASE
)
_BASE_CONVERSION = re.compile(r"(.*\S) (?:in|to) (?:(binary|octal|hex|hexadecimal)|base (\d\d?))", re.IGNORECASE)
_BASES = {"binary": 2, "octal": 8, "hex": 16, "hexadecimal": 16}
_WORD = re.compile(r"(?<![^\W\d])(?<!_)[^\W\d_]{2,}(?![\w(.])")
_KNOWN_WORDS = {
    *OPERATIONS,
    *_CONSTANTS,
    *_BASES,
    "of",
    "off",
    "in",
    "to",
    "as",
    "deg",
    "thousand",
    "million",
    "billion",
}
_NOT_A_NUMBER_MESSAGE = "'{}' is not a number. Write only numbers and operators, without words or units."


@tool(read_only=True, code=True, always_offered=True)
async def calc(expression: str, context: ToolContext) -> Output:
    """Exact arithmetic, as in round((187 - 19) * 1.2 / 4, 2)."""
    code, references = context.bind(expression)
    try:
        tree = _parse_expression(code.strip())
        value = _Evaluator(references).evaluate_node(tree)
    except ToolError:
        unknown_words = [word for word in _WORD.findall(code) if word.lower() not in _KNOWN_WORDS]
        if unknown_words and not re.search("[\"']", code):  # A unit name is the usual root cause.
            raise ToolError(_NOT_A_NUMBER_MESSAGE.format(unknown_words[0])) from None
        raise
    except RecursionError:
        raise ToolError("The expression is too long or too deeply nested. Split it into steps.") from None
    text = format_number(value) if isinstance(value, Fraction | float) else None
    return Output(_narrow_result(value), text, computed=not _is_literal(tree))


def _parse_expression(code: str) -> Node:
    base_conversion = _BASE_CONVERSION.fullmatch(code)
    code = _TIMES_SIGN.sub(lambda match: match[1] or "×", base_conversion[1] if base_conversion else code)
    tree, *others = parse_tokens(tokenize_expression(code, _FUNCTIONS), _FUNCTIONS)
    if others:
        raise ToolError("Write one expression. A comma can only separate thousands, as in 1,250.5, or arguments.")
    return (
        Apply("base", (tree, Fraction(base_conversion[3] or _BASES[base_conversion[2].lower()])))
        if base_conversion
        else tree
    )


class _Evaluator:
    def __init__(self, references: Mapping[str, object]) -> None:
        self._references = references
        self._total_cost = 0

    def evaluate_node(self, node: Node) -> object:
        match node:
            case Name(name) if name in self._references:
                return self._convert_reference(self._references[name])
            case Name(name) if name.lower() in _CONSTANTS:
                return _CONSTANTS[name.lower()]
            case Name(name):
                raise ToolError(_NOT_A_NUMBER_MESSAGE.format(name))
            case Apply("=", _):
                raise ToolError("Write only the expression, without '='. To compare, write ==; to solve, use algebra.")
            case Apply("/", (Apply("log", (x,)), Apply("log", (base,)))):  # The quotient is the same in any base.
                return self._apply_operation("log", [self.evaluate_node(x), self.evaluate_node(base)])
            case Apply("pow", (_, _, _) as operands):
                return self.evaluate_node(Apply("power_mod", operands))
            case Apply("mod", (Apply("^", (Fraction() as base, Fraction() as exponent)), Fraction() as modulus)) if (
                base.denominator == exponent.denominator == modulus.denominator == 1 and exponent > 0 and modulus > 0
            ):
                return self._apply_operation("power_mod", [base, exponent, modulus])
            case Apply(name, (angle,)) if name in TRIGONOMETRIC_FUNCTIONS:
                value = self.evaluate_node(angle)
                if not isinstance(value, float):
                    check_radians(name, angle, convert_to_number(value))
                return self._apply_operation(name, [value])
            case Apply(name, operands):
                return self._apply_operation(name, list(map(self.evaluate_node, operands)))
        return node

    def _convert_reference(self, value: object) -> object:
        self._add_cost(_ITEM_COST)
        if isinstance(value, Mapping) and len(value) == 1:
            return self._convert_reference(*value.values())
        if isinstance(value, list | tuple):
            if len(value) > MAX_ITEMS:
                raise ToolError(f"The list has more than {MAX_ITEMS:,} items. Use python or sql for it.")
            return list(map(self._convert_reference, value))
        is_number = isinstance(value, int | float | Fraction | Decimal) and not isinstance(value, bool)
        return convert_to_number(value) if is_number else value

    def _apply_operation(self, name: str, operands: list[object]) -> object:
        if name in EXPENSIVE_OPERATIONS:
            self._add_cost(_EXPENSIVE_OPERATION_COST)
        self._add_cost(sum(map(_estimate_cost, flatten_lists(operands))))
        try:
            result = OPERATIONS[name](*operands)
            if isinstance(result, float) and not math.isfinite(result):
                raise OverflowError
        except ZeroDivisionError:
            raise ToolError("That is undefined: it divides by zero.") from None
        except OverflowError:
            raise ToolError("The result is too large or too small to compute.") from None
        except TypeError:
            raise ToolError(f"{name} does not take {len(operands)} argument(s).") from None
        except ValueError:
            raise ToolError(f"{name} is not defined for {text_of(operands)[1:-1][:60] or 'no numbers'}.") from None
        if isinstance(result, int) and not isinstance(result, bool):
            result = Fraction(result)
        if isinstance(result, Fraction):
            check_bit_length(count_bits(result))
        return result

    def _add_cost(self, cost: int) -> None:
        self._total_cost += cost
        if self._total_cost > _MAX_COST:
            raise ToolError("That is too much work for one expression. Split it into steps.")


def _estimate_cost(operand: object) -> int:
    if isinstance(operand, Fraction | float):
        return _ITEM_COST + count_bits(operand)
    return _ITEM_COST + (len(operand) if isinstance(operand, str) else 0)


def _is_literal(node: Node) -> bool:
    """Whether `node` only repeats a literal or a reference, without computing anything."""
    match node:
        case Name(name):
            return name.lower() not in ("pi", "e", "tau")
        case Apply("list", items):
            return all(map(_is_literal, items))
        case Apply(operator, operands):
            return operator == "negative" and isinstance(operands[0], Fraction)
    return True


def _narrow_result(value: object) -> object:
    if isinstance(value, list):
        return list(map(_narrow_result, value))
    return narrow_to_int(value) if isinstance(value, Fraction) else value

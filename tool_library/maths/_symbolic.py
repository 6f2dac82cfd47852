"""SymPy operations for `algebra`. Expressions are built from a syntax tree, because SymPy executes strings as code."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from art import Output, ToolError

from ._numbers import check_bit_length, check_radians, format_number, narrow_to_int, validate_size
from ._parser import COMPARISON_OPERATORS, TRIGONOMETRIC_FUNCTIONS, Apply, Name, Node

_IDENTICAL_NAMES = (*TRIGONOMETRIC_FUNCTIONS, "asin", "acos", "atan", "sinh", "cosh", "tanh", "sqrt", "exp", "log")
_SYMPY_NAMES = {name: name for name in _IDENTICAL_NAMES}
_SYMPY_NAMES |= {"ln": "log", "abs": "Abs", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
FUNCTIONS = {*_SYMPY_NAMES, "log10", "log2"}
CONSTANTS = {"pi": "pi", "e": "E", "infinity": "oo", "inf": "oo", "oo": "oo"}
_MAX_FORMULA_LENGTH = 20_000


@dataclass(frozen=True)
class AlgebraRequest:
    operation: str
    expressions: tuple[Node, ...]
    variables: tuple[str, ...]
    bounds: tuple[Node, ...]
    substitutions: tuple[Node, ...]
    """Assignments such as x = 2, to substitute into the result."""


def execute_request(request: AlgebraRequest) -> Output:
    try:
        return _solve_equations(request) if request.operation == "solve" else _transform_expression(request)
    except NotImplementedError:
        raise ToolError("No exact method was found for this. Use python to work it out numerically.") from None


class _ExpressionBuilder:
    def __init__(self, is_e_variable: bool = False) -> None:
        import sympy

        self.divisors: list[Any] = []
        """Recorded because SymPy simplifies x^2/x on construction, which would admit 0 as a solution."""
        self._constants = {name: getattr(sympy, sympy_name) for name, sympy_name in CONSTANTS.items()}
        if is_e_variable:
            del self._constants["e"]
        self._operations: dict[str, Any] = {
            name: getattr(sympy, sympy_name) for name, sympy_name in _SYMPY_NAMES.items()
        }
        self._operations |= {
            "+": operator.add, "-": operator.sub, "*": operator.mul, "/": self._divide_expressions, "^": _build_power,
            "negative": operator.neg, "percent": lambda x: x / 100, "radians": sympy.rad, "float": lambda x: x,
            "log10": lambda x: sympy.log(x, 10), "log2": lambda x: sympy.log(x, 2),
        }  # fmt: skip

    def build_expression(self, node: Node) -> Any:
        import sympy

        match node:
            case Fraction():
                return sympy.Rational(node.numerator, node.denominator)
            case Name(name):
                return self._constants.get(name, _create_symbol(name))
            case Apply(name, operands) if name in self._operations:
                if name == "log" and len(operands) != 2:
                    raise ToolError("Which logarithm? Write ln(x), log10(x) or log(x, base).")
                if name in FUNCTIONS - {"log"} and len(operands) != 1:
                    raise ToolError(f"{name} takes one argument.")
                values = list(map(self.build_expression, operands))
                if name in TRIGONOMETRIC_FUNCTIONS and values[0].is_Rational:
                    check_radians(name, operands[0], Fraction(values[0].p, values[0].q))
                return self._operations[name](*values)
        raise ToolError("Write formulas from numbers, letters and + - * / ^, as in 5x - 4 = 31 or factor x^2 - 1.")

    def build_relations(self, node: Node) -> Iterator[tuple[Any, str]]:
        """Yield each comparison in `node` as (left - right, operator)."""
        match node:
            case Apply("and" | "list", operands):
                for operand in operands:
                    yield from self.build_relations(operand)
            case Apply(comparison, (left, right)) if comparison in COMPARISON_OPERATORS:
                difference = _require_real(self.build_expression(left) - self.build_expression(right))
                yield difference, "==" if comparison == "=" else comparison
            case _:
                raise ToolError("Write equations with an equals sign, as in 5x - 4 = 31, or start with simplify.")

    def _divide_expressions(self, numerator: Any, denominator: Any) -> Any:
        self.divisors.append(denominator)
        return numerator / denominator


def _create_symbol(name: str) -> Any:
    import sympy

    return sympy.Symbol(name, real=True)


def _build_power(base: Any, exponent: Any) -> Any:
    import sympy

    if base.is_Rational and exponent.is_Rational:
        check_bit_length(abs(exponent) * (max(abs(base.p), base.q).bit_length() - 1))
        if base < 0 and exponent.q % 2:
            return sympy.real_root(base, exponent.q) ** exponent.p
    return base**exponent


def _require_real(expression: Any) -> Any:
    import sympy

    if expression.has(sympy.zoo, sympy.nan):
        raise ToolError("That is undefined: it divides by zero or does not converge.")
    if expression.has(sympy.I):
        raise ToolError("That is not a real number.")
    return expression


def _walk_nodes(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if isinstance(node, Apply):
            yield from _walk_nodes(node.operands)


def _find_variable_names(request: AlgebraRequest) -> list[str]:
    names = {node.name for node in _walk_nodes(request.expressions) if isinstance(node, Name)} - CONSTANTS.keys()
    for word in sorted(names):
        contained_names = (names | {*request.variables}) & (set(word) - {word})
        if word.isalpha() and contained_names:
            raise ToolError(f"Is {min(contained_names)} a factor of '{word}'? Write * between letters, or rename one.")
    return sorted(names)


def _transform_expression(request: AlgebraRequest) -> Output:
    import sympy

    if len(request.expressions) > 1 or len(request.bounds) > 2:
        raise ToolError(f"Give one formula to {request.operation}, as in {request.operation} x^2 + 2x.")
    build_expression = _ExpressionBuilder().build_expression
    names = _find_variable_names(request)
    result = build_expression(request.expressions[0])
    if request.operation in ("differentiate", "integrate"):
        name, *extra_names = request.variables or names or ["x"]
        if extra_names or name in CONSTANTS or (len(name) > 1 and not request.variables):
            raise ToolError("Name the variable after the formula, as in: with respect to x.")
        names.append(name)
        if request.operation == "differentiate":
            result = sympy.diff(result, _create_symbol(name))
        else:
            result = sympy.integrate(result, (_create_symbol(name), *map(build_expression, request.bounds)))
            if result.has(sympy.Integral):
                raise NotImplementedError
    elif request.operation == "factor" and result.is_number:
        raise ToolError("For the factors of a number, use calc with prime_factors(...).")
    else:
        result = getattr(sympy, request.operation)(result)
    substitutions = [tuple(map(build_expression, _unpack_assignment(node, names))) for node in request.substitutions]
    if len({symbol for symbol, _ in substitutions}) < len(substitutions):
        raise ToolError("Give each letter one value.")
    if any(sign_term.args[0].subs(substitutions) == 0 for sign_term in result.atoms(sympy.sign)):
        raise ToolError("That is undefined: abs has no slope at 0.")
    result = _require_real(result.subs(substitutions, simultaneous=len(substitutions) > 1))
    keeps_form = not (request.bounds or request.substitutions)
    return Output(_convert_result(result), _format_formula(result) if keeps_form else _format_result(result))


def _unpack_assignment(node: Node, names: Sequence[str]) -> tuple[Node, ...]:
    match node:
        case Apply("=", (Name(name), _) as sides) if name in names:
            return sides
    raise ToolError("Give values to the formula's own letters, as in: at x = 2, y = 3.")


def _solve_equations(request: AlgebraRequest) -> Output:
    import sympy

    nodes = list(_walk_nodes(request.expressions))
    names = _find_variable_names(request)
    is_e_variable = Name("e") in nodes and "e" in request.variables
    if is_e_variable:
        names.append("e")
    equation_count = sum(isinstance(node, Apply) and node.operator in ("=", "==") for node in nodes)
    if Name("e") in nodes and not is_e_variable and equation_count > len(names):
        raise ToolError("e is Euler's number. For an unknown, use another letter.")
    if missing := [name for name in request.variables if name not in names]:
        raise ToolError(f"There is no {missing[0]} to solve for.")
    if not names:
        raise ToolError("There is no unknown to solve for. For arithmetic, use calc.")
    if 1 < len(request.variables) < len(names):
        raise ToolError("Solve for one unknown, or for all of them.")
    variable = request.variables[0] if len(request.variables) == 1 else None
    builder = _ExpressionBuilder(is_e_variable)
    relations = [relation for node in request.expressions for relation in builder.build_relations(node)]
    trigonometric_classes = [getattr(sympy, name) for name in TRIGONOMETRIC_FUNCTIONS]
    trigonometric_terms = [term for difference, _ in relations for term in difference.atoms(*trigonometric_classes)]
    target_symbols = {_create_symbol(name) for name in ([variable] if variable else names)}
    if any(term.free_symbols & target_symbols for term in trigonometric_terms):
        raise ToolError("This has endlessly many solutions. Use calc with asin, acos or atan for the first.")
    if len(names) == 1:
        return _solve_univariate(_create_symbol(names[0]), relations, builder.divisors)
    if any(comparison != "==" for _, comparison in relations):
        raise ToolError("An inequality may have only one unknown.")
    names.sort(key=lambda name: name != variable)
    unknowns = [_create_symbol(name) for name in (names[:1] if variable and len(relations) == 1 else names)]
    equations = [difference for difference, _ in relations if sympy.simplify(difference) != 0]
    if not equations:
        return Output("always true")
    solutions = sympy.solve(equations, unknowns, dict=True)
    solutions = [solution for solution in solutions if all(divisor.subs(solution) != 0 for divisor in builder.divisors)]
    if variable:
        return _build_roots_output(unknowns[0], [solution.get(unknowns[0], unknowns[0]) for solution in solutions])
    if any(len(solution) < len(unknowns) for solution in solutions):
        raise ToolError(f"There are too few equations for {', '.join(names)}. Add one, or write: solve ... for x.")
    values = [{str(name): _convert_result(value) for name, value in solution.items()} for solution in solutions]
    texts = [
        ", ".join(f"{name} = {_format_result(value)}" for name, value in solution.items()) for solution in solutions
    ]
    return Output(values[0] if len(values) == 1 else values, " or ".join(texts) or "no real solution")


def _solve_univariate(unknown: Any, relations: Sequence[tuple[Any, str]], divisors: Sequence[Any]) -> Output:
    import sympy

    rational_domains = (sympy.ZZ, sympy.QQ)

    def solve_relation(difference: Any, comparison: str) -> Any:
        polynomial = difference.as_poly(unknown) if comparison == "==" else None
        if polynomial is not None and polynomial.degree() > 0 and polynomial.domain in rational_domains:
            # solveset cannot determine which roots of a cubic are real.
            return sympy.FiniteSet(*polynomial.real_roots())
        return sympy.solveset(sympy.Rel(difference, 0, comparison), unknown, sympy.Reals)

    solution_set = sympy.Intersection(*(solve_relation(*relation) for relation in relations))
    solution_set -= sympy.Union(*(solve_relation(divisor, "==") for divisor in divisors))
    if solution_set is sympy.EmptySet or isinstance(solution_set, sympy.FiniteSet):
        return _build_roots_output(unknown, sorted(solution_set, key=float))
    subsets = solution_set.args if isinstance(solution_set, sympy.Union) else [solution_set]
    return Output(" or ".join(_format_subset(unknown, subset) for subset in subsets))


def _format_subset(unknown: Any, subset: Any) -> str:
    import sympy

    if isinstance(subset, sympy.FiniteSet):
        return " or ".join(f"{unknown} = {_format_result(value)}" for value in subset)
    if not isinstance(subset, sympy.Interval):
        raise NotImplementedError
    lower = "<" if subset.left_open else "<="
    upper = "<" if subset.right_open else "<="
    if subset.start.is_infinite and subset.end.is_infinite:
        return "always true"
    if subset.end.is_infinite:
        return f"{unknown} {lower.replace('<', '>')} {_format_result(subset.start)}"
    start = "" if subset.start.is_infinite else f"{_format_result(subset.start)} {lower} "
    return f"{start}{unknown} {upper} {_format_result(subset.end)}"


def _build_roots_output(unknown: Any, roots: Sequence[Any]) -> Output:
    roots = list(dict.fromkeys(roots))
    if unknown in roots:
        raise ToolError(f"The equations do not determine {unknown}. Add another one.")
    if len(roots) == 1:
        return Output(_convert_result(roots[0]), _format_result(roots[0]))
    text = " or ".join(f"{unknown} = {_format_result(root)}" for root in roots)
    return Output(list(map(_convert_result, roots)), text or "no real solution")


def _convert_result(expression: Any) -> int | Fraction | float | str:
    if expression.is_Rational:
        return narrow_to_int(validate_size(Fraction(expression.p, expression.q)))
    is_float = expression.is_number and expression.is_real and 1e-300 < abs(expression.evalf()) < 1e300
    return float(expression) if is_float else _format_formula(expression)


def _format_result(expression: Any) -> str:
    value = _convert_result(expression)
    return value if isinstance(value, str) else format_number(Fraction(value) if isinstance(value, int) else value)


def _format_formula(expression: Any) -> str:
    """Format `expression` in the tool's input syntax, so that a later step can reference it."""
    import sympy

    text = (
        str(expression.xreplace({sympy.E: sympy.Symbol("e")}))
        .replace("**", "^")
        .replace("log(", "ln(")
        .replace("Abs(", "abs(")
    )
    if len(text) > _MAX_FORMULA_LENGTH:
        raise ToolError(f"The result is longer than {_MAX_FORMULA_LENGTH:,} characters.")
    return text

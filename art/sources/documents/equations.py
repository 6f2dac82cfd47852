"""Word equations (OMML) and MathML as linear text, such as `(1/50)r^2`."""

import re
from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element

_SINGLE_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+|\S")


def get_local_name(element: Element) -> str:
    """Return the tag of `element` without its namespace or prefix."""
    return element.tag.rpartition("}")[2].rpartition(":")[2]


def format_omml(element: Element, read_run: Callable[[Element], str]) -> str:
    """Return the text of an OMML `element`. `read_run` returns the visible text of an `m:r` element."""

    def format_children(name: str) -> list[str]:
        return [format_omml(child, read_run) for child in element.findall(f"{{*}}{name}")]

    def format_child(name: str) -> str:
        return "".join(format_children(name))

    def get_property(name: str, default: str) -> str:
        setting = element.find(f"{{*}}{get_local_name(element)}Pr/{{*}}{name}")
        return default if setting is None else next(iter(setting.attrib.values()), default)

    match get_local_name(element):
        case "r":
            return read_run(element)
        case "del" | "moveFrom":
            return ""
        case "f":
            return _format_fraction(format_child("num"), format_child("den"))
        case "sSub" | "sSup" | "sSubSup":
            return _format_scripts(_parenthesize(format_child("e")), format_child("sub"), format_child("sup"))
        case "sPre":
            return _format_scripts(" ", format_child("sub"), format_child("sup")) + format_child("e")
        case "limLow":
            return _format_scripts(format_child("e"), format_child("lim"), "")
        case "limUpp":
            return _format_scripts(format_child("e"), "", format_child("lim"))
        case "rad":
            return _format_root(format_child("e"), format_child("deg"))
        case "nary":
            operator = _format_scripts(get_property("chr", "∫"), format_child("sub"), format_child("sup"))
            return operator + _parenthesize(format_child("e"))
        case "d":
            operands = get_property("sepChr", "|").join(format_children("e"))
            return get_property("begChr", "(") + operands + get_property("endChr", ")")
        case "func":
            return f"{format_child('fName')} {_parenthesize(format_child('e'))}"
        case "acc":
            return _parenthesize(format_child("e")) + get_property("chr", "\u0302")
        case "mr":
            return ", ".join(format_children("e"))
        case "m" | "eqArr" | "oMathPara":
            return "; ".join(filter(None, (format_omml(child, read_run) for child in element)))
    return "".join(format_omml(child, read_run) for child in element)


def format_mathml(element: Element) -> str:
    """Return the text of a MathML `element`."""
    operands: Sequence[str] = [format_mathml(child) for child in element]
    match get_local_name(element), operands:
        case "annotation" | "annotation-xml" | "mphantom", _:
            return ""
        case "mfrac", [numerator, denominator]:
            return _format_fraction(numerator, denominator)
        case "msup" | "mover", [base, superscript]:
            return _format_scripts(_parenthesize(base), "", superscript)
        case "msub" | "munder", [base, subscript]:
            return _format_scripts(_parenthesize(base), subscript, "")
        case "msubsup" | "munderover", [base, subscript, superscript]:
            return _format_scripts(_parenthesize(base), subscript, superscript)
        case "msqrt", _:
            return _format_root("".join(operands), "")
        case "mroot", [radicand, degree]:
            return _format_root(radicand, degree)
        case "mfenced", _:
            return element.get("open", "(") + ", ".join(operands) + element.get("close", ")")
        case "mtr", _:
            return ", ".join(operands)
        case "mtable", _:
            return "; ".join(operands)
    return (element.text or "").strip() + "".join(operands)


def _parenthesize(expression: str) -> str:
    expression = expression.strip()
    is_atomic = _SINGLE_TOKEN.fullmatch(expression) or re.fullmatch(r"\([^()]*\)|", expression)
    return expression if is_atomic else f"({expression})"


def _format_fraction(numerator: str, denominator: str) -> str:
    """The outer parentheses keep the mixed number 2½ from becoming `21/2`."""
    return f"({_parenthesize(numerator)}/{_parenthesize(denominator)})"


def _format_scripts(base: str, subscript: str, superscript: str) -> str:
    """The trailing space separates the script from a digit that follows it."""
    text = base
    if subscript:
        text += f"_{_parenthesize(subscript)}"
    if superscript:
        text += f"^{_parenthesize(superscript)}"
    return f"{text} "


def _format_root(radicand: str, degree: str) -> str:
    return f"({radicand})^(1/{_parenthesize(degree)}) " if degree else f"√({radicand})"

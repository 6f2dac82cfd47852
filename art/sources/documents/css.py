"""The part of the CSS cascade that decides whether HTML text is visible, struck out or raised."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import cssselect2
import tinycss2
from tinycss2.color3 import parse_color

type Color = tuple[float, ...]

_WHITE: Color = (1, 1, 1, 1)
_OFFSET_PROPERTIES = ("left", "right", "top", "margin-left", "text-indent")
_SIZE_PROPERTIES = ("height", "max-height", "width", "max-width")
_PROPERTY_ALIASES = {"background-color": "background", "text-decoration-line": "text-decoration"}
_RELEVANT_PROPERTIES = {
    *("display", "visibility", "opacity", "overflow", "font-size", "vertical-align", "mso-hide", "animation"),
    *("color", "background", "background-image", "text-decoration"),
    *_OFFSET_PROPERTIES,
    *_SIZE_PROPERTIES,
}
_ZERO = re.compile(r"(?:0+\.?0*|\.0+)[a-z%]*")
_OFF_SCREEN_OFFSET = re.compile(r"-(?:999|\d{4,})[a-z]*")
_STRUCK_TAGS = ("s", "del", "strike")


class Declaration(NamedTuple):
    name: str
    value: str
    is_important: bool


@dataclass(frozen=True)
class Style:
    """The computed style of an element. The defaults are those of the root."""

    is_displayed: bool = True
    """False if the element and all its descendants are absent from the page."""
    is_transparent: bool = False
    is_invisible: bool = False
    """`visibility: hidden`, which a descendant can override."""
    has_zero_font_size: bool = False
    is_struck: bool = False
    vertical_align: str = ""
    color: Color | None = None
    background: Color | None = _WHITE
    """None if it is an image or is unknown."""

    @property
    def is_text_visible(self) -> bool:
        is_camouflaged = self.color is not None and (self.color == self.background or self.color[3] == 0)
        return not (self.is_transparent or self.is_invisible or self.has_zero_font_size or is_camouflaged)


def match_stylesheets(root: Element, stylesheets: Iterable[str]) -> dict[Element, list[Declaration]]:
    """Return the declarations that apply to each element under `root`, in ascending order of precedence."""
    rules = [rule for stylesheet in stylesheets for rule in _parse_stylesheet(stylesheet)]
    if not rules:
        return {}
    matcher = cssselect2.Matcher()
    for selector, declarations in rules:
        matcher.add_selector(selector, declarations)
    return {
        wrapper.etree_element: [declaration for *_, payload in matcher.match(wrapper) for declaration in payload]
        for document in root
        for wrapper in cssselect2.ElementWrapper.from_html_root(document).iter_subtree()
    }


def compute_style(element: Element, declarations: Iterable[Declaration], parent: Style) -> Style:
    """Return the style of `element` from its attributes, its matched `declarations` and the style of its `parent`."""
    cascade = [*declarations, *_parse_inline_style(element.get("style", ""))]
    cascade.sort(key=lambda declaration: declaration.is_important)
    properties = _get_default_properties(element) | {name: value for name, value, _ in cascade}
    if element.tag in ("html", "body"):  # A page that hides its root reveals it by script after loading.
        properties = {name: value for name, value in properties.items() if name.startswith(("color", "background"))}
    if not properties and not parent.vertical_align:
        return parent

    is_invisible = parent.is_invisible
    if properties.get("visibility", "inherit") != "inherit":
        is_invisible = properties["visibility"] in ("hidden", "collapse")
    has_zero_font_size = parent.has_zero_font_size
    if "font-size" in properties:
        has_zero_font_size = _is_zero(properties["font-size"])
    is_transparent = _is_zero(properties.get("opacity", "")) and "animation" not in properties
    return Style(
        is_displayed=_is_displayed(properties),
        is_transparent=parent.is_transparent or is_transparent,
        is_invisible=is_invisible,
        has_zero_font_size=has_zero_font_size,
        is_struck=parent.is_struck or "line-through" in properties.get("text-decoration", ""),
        vertical_align="" if element.tag in ("td", "th") else properties.get("vertical-align", ""),
        color=_parse_color(properties["color"]) if "color" in properties else parent.color,
        background=_compute_background(properties, parent.background),
    )


def _get_default_properties(element: Element) -> dict[str, str]:
    """Return what a browser derives from the tag and the presentational attributes of `element`."""
    properties = {}
    is_closed_dialog = element.tag == "dialog" and "open" not in element.attrib
    if is_closed_dialog or element.get("hidden") not in (None, "until-found"):
        properties["display"] = "none"
    if element.tag in _STRUCK_TAGS:
        properties["text-decoration"] = "line-through"
    if element.tag in ("sup", "sub"):
        properties["vertical-align"] = "super" if element.tag == "sup" else "sub"
    for attribute, name in (("color", "color"), ("bgcolor", "background"), ("background", "background-image")):
        if value := element.get(attribute):
            properties[name] = value
    return properties


def _is_displayed(properties: Mapping[str, str]) -> bool:
    if properties.get("display") == "none" or properties.get("mso-hide") == "all":
        return False
    if any(_OFF_SCREEN_OFFSET.fullmatch(properties.get(name, "")) for name in _OFFSET_PROPERTIES):
        return False
    is_clipped = properties.get("overflow") == "hidden"
    return not (is_clipped and any(_is_zero(properties.get(name, "")) for name in _SIZE_PROPERTIES))


def _is_zero(value: str) -> bool:
    return bool(_ZERO.fullmatch(value))


def _compute_background(properties: Mapping[str, str], inherited: Color | None) -> Color | None:
    if properties.get("background-image", "none") != "none":
        return None
    if properties.get("background", "none") in ("none", "transparent"):
        return inherited
    return _parse_color(properties["background"])


@lru_cache(maxsize=1024)
def _parse_color(value: str) -> Color | None:
    color = parse_color(value)
    return tuple(color) if isinstance(color, tuple) else None


@lru_cache(maxsize=1024)
def _parse_inline_style(source: str) -> tuple[Declaration, ...]:
    return _parse_declarations(source)


def _parse_declarations(source: Any) -> tuple[Declaration, ...]:
    declarations = []
    for node in tinycss2.parse_blocks_contents(source):
        if node.type == "declaration":
            name = _PROPERTY_ALIASES.get(node.lower_name, node.lower_name)
            if name in _RELEVANT_PROPERTIES:
                declarations.append(Declaration(name, tinycss2.serialize(node.value).strip().lower(), node.important))
    return tuple(declarations)


@lru_cache(maxsize=16)  # The pages of one site share their stylesheets.
def _parse_stylesheet(source: str) -> list[tuple[Any, tuple[Declaration, ...]]]:
    return list(_compile_rules(tinycss2.parse_stylesheet(source), is_conditional=False))


def _compile_rules(rules: Iterable[Any], is_conditional: bool) -> Iterator[tuple[Any, tuple[Declaration, ...]]]:
    """Yield each selector with its declarations.

    A rule under a media condition, such as `min-width`, can reveal an element but not hide it.
    """
    for rule in rules:
        if rule.type == "at-rule" and rule.lower_at_keyword in ("media", "layer", "supports") and rule.content:
            query = tinycss2.serialize(rule.prelude).strip().lower() if rule.lower_at_keyword == "media" else ""
            if not query.startswith("print"):
                nested_rules = tinycss2.parse_rule_list(rule.content)
                yield from _compile_rules(nested_rules, is_conditional or "(" in query)
        elif rule.type == "qualified-rule":
            declarations = _parse_declarations(rule.content)
            if is_conditional:
                declarations = tuple(declaration for declaration in declarations if _can_reveal(declaration))
            if declarations:
                with suppress(cssselect2.SelectorError):  # A browser also ignores a selector that it cannot parse.
                    for selector in cssselect2.compile_selector_list(rule.prelude):
                        if selector.pseudo_element is None:
                            yield selector, declarations


def _can_reveal(declaration: Declaration) -> bool:
    return declaration.name in ("display", "visibility") and declaration.value not in ("none", "hidden", "collapse")

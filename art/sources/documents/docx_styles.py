"""Formatting in a Word file: direct properties over character, paragraph and default styles."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from art.sources.documents.equations import get_local_name

type Properties = Mapping[str, str]
"""The value of each property by its local name, such as `{"vanish": "true", "vertAlign": "superscript"}`."""

_VALUE_ATTRIBUTES = {"rFonts": "ascii", "shd": "fill"}


def get_attribute(element: Element | None, name: str, default: str = "") -> str:
    """Return the attribute with the local name `name`. Transitional and Strict files use different namespaces."""
    attributes = {} if element is None else element.attrib
    return next((value for key, value in attributes.items() if key.endswith(f"}}{name}")), default)


def read_properties(container: Element | None) -> dict[str, str]:
    """Return the children of a property `container`, such as `w:rPr`. A property without a value is "true"."""
    properties = {}
    for child in () if container is None else container:
        name = get_local_name(child)
        properties[name] = get_attribute(child, _VALUE_ATTRIBUTES.get(name, "val"), "true")
    return properties


def is_enabled(properties: Properties, name: str) -> bool:
    return properties.get(name, "false") not in ("0", "false", "off")


class StyleSheet:
    """The styles of `word/styles.xml`, resolved on first use."""

    def __init__(self, root: Element | None) -> None:
        self._styles: dict[str, Element] = {}
        self._resolved: dict[tuple[str, str], Properties] = {}
        self._default_run_properties: Properties = {}
        if root is not None:
            self._styles = {get_attribute(style, "styleId"): style for style in root.findall("{*}style")}
            self._default_run_properties = read_properties(root.find("{*}docDefaults/{*}rPrDefault/{*}rPr"))

    def get_paragraph_properties(self, paragraph: Element) -> Properties:
        direct = read_properties(paragraph.find("{*}pPr"))
        return {**self._resolve_style(direct.get("pStyle", "Normal"), "pPr"), **direct}

    def get_run_properties(self, run: Element, paragraph_properties: Properties) -> Properties:
        direct: dict[str, str] = {}
        for container in run.findall("{*}rPr"):  # A run of an equation has two.
            direct |= read_properties(container)
        return {
            **self._default_run_properties,
            **self._resolve_style(paragraph_properties.get("pStyle", "Normal"), "rPr"),
            **self._resolve_style(direct.get("rStyle", ""), "rPr"),
            **direct,
        }

    def get_heading_level(self, paragraph_properties: Properties) -> int | None:
        """Return a level from 1 to 6, or None for body text. Style names are English in every locale; ids are not."""
        style_id = paragraph_properties.get("pStyle", "")
        style = self._styles.get(style_id)
        name = style_id if style is None else get_attribute(style.find("{*}name"), "val", style_id)
        if match := re.fullmatch(r"title|heading ?([1-6])", name.lower()):
            return int(match[1] or 1)
        return None

    def _resolve_style(self, style_id: str, container_name: str) -> Properties:
        if (style_id, container_name) not in self._resolved:
            self._resolved[style_id, container_name] = {}  # Ends a cycle of `basedOn` references.
            if (style := self._styles.get(style_id)) is not None:
                inherited = self._resolve_style(get_attribute(style.find("{*}basedOn"), "val"), container_name)
                declared = read_properties(style.find(f"{{*}}{container_name}"))
                self._resolved[style_id, container_name] = {**inherited, **declared}
        return self._resolved[style_id, container_name]

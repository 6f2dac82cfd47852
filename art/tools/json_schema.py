"""Helpers for the JSON Schema of a tool's arguments."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote


def inline_definitions(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return `schema` with each `$ref` inlined. A recursive reference becomes a schema that allows any value."""
    return inline_references(schema, schema)


def inline_references(root: Mapping[str, Any], document: Mapping[str, Any], max_depth: int = 32) -> dict[str, Any]:
    """Return `root` with its references into `document` inlined, up to a nesting of `max_depth` references."""

    def inline_node(node: Any, active_pointers: frozenset[str]) -> Any:
        if isinstance(node, list):
            return [inline_node(item, active_pointers) for item in node]
        if not isinstance(node, Mapping):
            return node
        siblings = {key: item for key, item in node.items() if key not in ("$ref", "$defs")}
        inlined = {key: inline_node(item, active_pointers) for key, item in siblings.items()}
        pointer = str(node.get("$ref", "#"))
        if pointer in active_pointers or len(active_pointers) > max_depth:
            return inlined
        return inline_node(_resolve_pointer(pointer, document), active_pointers | {pointer}) | inlined

    return dict(inline_node(root, frozenset("#")))


def _resolve_pointer(pointer: str, schema: Any) -> Mapping[str, Any]:
    with suppress(LookupError, TypeError, ValueError):
        for token in unquote(pointer).split("/")[1:]:
            schema = schema[int(token) if isinstance(schema, list) else token.replace("~1", "/").replace("~0", "~")]
        return schema if pointer.startswith("#/") and isinstance(schema, Mapping) else {}
    return {}


def get_properties(schema: Any) -> tuple[dict[str, Any], set[str]]:
    """Return an object schema's properties and required names.

    For `oneOf` and `anyOf`, these are the union of the properties and the intersection of the required names.
    """
    if not isinstance(schema, Mapping):
        return {}, set()
    properties = {
        name: subschema if isinstance(subschema, Mapping) else {}
        for name, subschema in schema.get("properties", {}).items()
    }
    required = set(schema.get("required", ()))
    for sub_properties, sub_required in map(get_properties, schema.get("allOf", ())):
        properties |= {name: {**properties.get(name, {}), **subschema} for name, subschema in sub_properties.items()}
        required |= sub_required
    if alternatives := list(map(get_properties, [*schema.get("oneOf", ()), *schema.get("anyOf", ())])):
        required |= set.intersection(*(sub_required for _, sub_required in alternatives))
        for name in dict.fromkeys(name for sub_properties, _ in alternatives for name in sub_properties):
            variants = list(
                {
                    repr(sub_properties[name]): sub_properties[name]
                    for sub_properties, _ in alternatives
                    if name in sub_properties
                }.values()
            )
            properties[name] = {
                **(variants[0] if len(variants) == 1 else {"anyOf": variants}),
                **properties.get(name, {}),
            }
    return properties | {name: {} for name in sorted(required - properties.keys())}, required


def accepts_additional_properties(schema: Mapping[str, Any], properties: Mapping[str, Any]) -> bool:
    """Whether `schema` deliberately accepts names beyond `properties`, rather than just not forbidding them."""
    additional = schema.get("additionalProperties")
    if schema.get("patternProperties") or (isinstance(additional, Mapping) and additional):
        return True
    if properties or additional is False:
        return False
    return additional is not None or "properties" not in schema

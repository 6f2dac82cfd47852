"""A JSON Schema as the type of an answer."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationError, WithJsonSchema
from pydantic_core import PydanticCustomError

from art.core.errors import SetupError
from art.core.serialization import text_of, truncate_text
from art.tools.json_schema import inline_definitions


def create_schema_type(schema: Mapping[str, Any]) -> Any:
    """Return a pydantic type that accepts the JSON data matching `schema`. Raises SetupError if it is invalid."""
    return _compile_schema(json.dumps(schema))


def get_field_names(answer_type: Any) -> tuple[str, ...]:
    """Return the property names if `answer_type` is a JSON Schema, and otherwise an empty tuple."""
    return tuple(inline_definitions(answer_type).get("properties", ())) if isinstance(answer_type, Mapping) else ()


@lru_cache(maxsize=64)
def _compile_schema(schema_json: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    schema = json.loads(schema_json)
    if not isinstance(schema, dict) or not schema.keys() & Draft202012Validator.VALIDATORS.keys():
        raise SetupError('The answer schema must be a JSON Schema, such as {"type": "object", "properties": {...}}.')
    if "properties" in schema:
        schema = {"type": "object"} | schema  # Without a type, any string would be valid.
    validator_class = validators.validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
    try:
        validator_class.check_schema(schema)
    except SchemaError as error:
        raise SetupError(
            f"The answer schema is wrong at {error.json_path}: {truncate_text(error.message, 200)}."
        ) from None
    # An empty registry prevents $ref from being fetched over the network.
    validator = validator_class(schema, registry=Registry(), format_checker=validator_class.FORMAT_CHECKER)

    def validate_value(value: Any) -> Any:
        [data] = json.loads(text_of([value]))
        try:
            error = best_match(validator.iter_errors(data))
        except Unresolvable as ref_error:
            raise SetupError(f"The answer schema has a $ref to '{ref_error.ref}', which is not in it.") from None
        if error is None:
            return data
        # A type mismatch of the whole value gets no location, so that more specific errors are reported first.
        location = (error.json_path,) if error.absolute_path or error.validator != "type" else ()
        error_type = PydanticCustomError("schema", "{message}", {"message": truncate_text(error.message, 200)})
        raise ValidationError.from_exception_data("answer", [{"type": error_type, "loc": location, "input": data}])

    return Annotated[
        Any, AfterValidator(validate_value), WithJsonSchema(_remove_references(inline_definitions(schema)))
    ]


def _remove_references(node: Any) -> Any:
    """Remove the `$ref` keys that remain after inlining: pydantic cannot resolve them, but jsonschema does."""
    if isinstance(node, dict):
        return {key: _remove_references(item) for key, item in node.items() if key != "$ref"}
    return list(map(_remove_references, node)) if isinstance(node, list) else node

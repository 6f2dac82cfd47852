"""Validates JSON against the official SDKs' types. Unlike pydantic, it rejects keys that a TypedDict lacks."""

import collections.abc
import types
import typing
from functools import cache
from typing import Annotated, Literal, Required, Union, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict


@cache
def _get_field_types(expected_type):
    return get_type_hints(expected_type, include_extras=True)


def matches_type(value, expected_type):
    origin = get_origin(expected_type)
    arguments = get_args(expected_type)
    if origin in (Required, typing.NotRequired, Annotated):
        return matches_type(value, arguments[0])
    if origin in (Union, types.UnionType):
        return any(matches_type(value, member) for member in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(expected_type):
        fields = _get_field_types(expected_type)
        required = {name for name, hint in fields.items() if get_origin(hint) is Required}
        if not isinstance(value, dict) or not required <= value.keys() <= fields.keys():
            return False
        return all(matches_type(item, fields[name]) for name, item in value.items())
    if origin in (dict, collections.abc.Mapping):
        return isinstance(value, dict) and all(matches_type(item, arguments[1]) for item in value.values())
    if origin is not None:
        return isinstance(value, list) and all(matches_type(item, arguments[0]) for item in value)
    return isinstance(value, (int, float) if expected_type is float else expected_type)

"""The notations, by name."""

from collections.abc import Mapping

from art.notations.art import ArtNotation
from art.notations.artist import ArtistNotation
from art.notations.base import Notation
from art.notations.function_calling import FunctionCallingNotation
from art.notations.react import ReactNotation

NOTATIONS: Mapping[str, type[Notation]] = {
    "art": ArtNotation,
    "artist": ArtistNotation,
    "react": ReactNotation,
    "native": FunctionCallingNotation,
}

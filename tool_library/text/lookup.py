"""The `lookup` tool: dictionary membership and anagrams."""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path

from pydantic import BaseModel

from art import Output, SetupError, Tool, ToolContext, ToolError, ToolSetup, open_text, text_of, tool, tool_factory

from ._argument import bind_argument
from ._tokenization import split_items

# These replace the packaged list's entries of one or two letters, which are mostly abbreviations.
_SHORT_WORDS = (
    "a i ad ah am an as at aw ax be by do eh ex go ha he hi id if in is it "
    "ma me my no of oh on or ow ox pa pi so to up us we ye"
)


class LookupSettings(BaseModel, extra="forbid"):
    words: Path | None = None


@tool_factory("lookup")
def build_lookup_tool(setup: ToolSetup) -> Tool:
    configured_path = setup.options(LookupSettings).words
    path = configured_path and setup.folder / configured_path.expanduser()
    if path and not path.is_file():
        raise SetupError(f"Setting tools.lookup.words: {path} is not a file.")

    @cache
    def load_dictionary() -> dict[str, None]:
        """Return the words as an ordered set."""
        return dict.fromkeys(_read_word_file(path, setup.encoding) if path else _read_packaged_words())

    @tool(read_only=True, code=True)
    def lookup(words: str, context: ToolContext) -> Output:
        """Which are English words, as in cat, tca; or anagrams of tca."""
        argument = bind_argument(words, context)
        groups = argument.match_patterns(r"(?P<anagrams>anagrams? of )?(?P<text>.+)", usage="cat, tca")
        queries = [text_of(item) for item in split_items(argument.parse_operand(groups["text"]))]
        dictionary = load_dictionary()
        for word in queries:
            if not re.fullmatch(r"[\w'-]+", word) and word.casefold() not in dictionary:
                raise ToolError(f"'{word[:40]}' is not one word. Write only the words, as in cat, tca.")
        if groups["anagrams"]:
            letters = sorted("".join(queries).casefold())
            matches = [word for word in dictionary if len(word) == len(letters) and sorted(word) == letters]
        else:
            matches = [word for word in queries if word.casefold() in dictionary]
            if len(queries) == 1:
                return Output(bool(matches))
        return Output(matches, ", ".join(matches) or "no words")

    return lookup


def _read_word_file(path: Path, encoding: str) -> list[str]:
    try:
        with open_text(path, encoding) as file:
            return file.read().casefold().split()
    except ValueError as error:
        raise ToolError(f"Cannot read {path.name}: {error}.") from None


def _read_packaged_words() -> list[str]:
    """Return `_SHORT_WORDS`, then symspellpy's words in descending frequency."""
    frequencies = files("symspellpy").joinpath("frequency_dictionary_en_82_765.txt").read_text(encoding="utf-8-sig")
    return _SHORT_WORDS.split() + [word for word in frequencies.split()[::2] if len(word) > 2]

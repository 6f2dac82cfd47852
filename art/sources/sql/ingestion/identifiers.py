"""Converts file names and column headings to SQL identifiers that need no quotes."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache

_SYMBOL_TRANSLATION = str.maketrans({"%": " pct ", "#": " num ", "'": "", "’": ""})


def normalize_identifier(name: str) -> str:
    """Return `name` if it needs no quotes. Otherwise convert it: `Inv Date` to `inv_date`, `order` to `order_`."""
    if not name.isidentifier():
        characters = name.lower().translate(_SYMBOL_TRANSLATION)
        words = "".join(character if f"a{character}".isidentifier() else " " for character in characters)
        name = "_".join(words.replace("_", " ").split())
        if name and not name.isidentifier():
            name = f"_{name}"
    return f"{name}_" if name.lower() in _get_reserved_words() else name


def assign_column_names(headings: Sequence[str]) -> list[str]:
    """Return a unique identifier for each heading. In a conflict, a heading that is already valid keeps its name."""
    names = [normalize_identifier(heading) or f"column{number}" for number, heading in enumerate(headings, 1)]
    indexes_by_priority = sorted(range(len(names)), key=lambda index: names[index] != headings[index])
    unique_names = _number_duplicates([names[index] for index in indexes_by_priority])
    return [name for _, name in sorted(zip(indexes_by_priority, unique_names, strict=True))]


def get_utc_column_name(column_name: str) -> str:
    """Return the name of the generated column that has the local timestamps of `column_name` in UTC."""
    return f"{column_name.removesuffix('_')}_utc"


def assign_table_names(candidates_by_table: Sequence[Sequence[str]]) -> list[list[str]]:
    """For each table, return its display name, followed by its aliases.

    A table's candidates are in order of preference. It gets a candidate only if no other table ranks it as high.
    """
    ranks_by_table = [
        {normalize_identifier(name).lower(): rank for rank, name in reversed(list(enumerate(candidates)))}
        for candidates in candidates_by_table
    ]
    rank_counts: dict[str, Counter[int]] = {}
    for ranks in ranks_by_table:
        for key, rank in ranks.items():
            rank_counts.setdefault(key, Counter())[rank] += 1

    def is_available(name: str, ranks: dict[str, int]) -> bool:
        key = normalize_identifier(name).lower()
        return bool(key) and min(rank_counts[key].items()) == (ranks[key], 1)

    aliases_by_table = []
    display_names = []
    for candidates, ranks in zip(candidates_by_table, ranks_by_table, strict=True):
        aliases = [name for name in candidates if is_available(name, ranks)]
        aliases_by_table.append(aliases)
        display_names.append(normalize_identifier(aliases[0] if aliases else candidates[-1]) or "data")
    return [
        [name, *aliases, *map(normalize_identifier, aliases)]
        for name, aliases in zip(_number_duplicates(display_names), aliases_by_table, strict=True)
    ]


def _number_duplicates(names: Sequence[str]) -> list[str]:
    """Append _2, _3 and so on to duplicate names."""
    existing_keys = {name.lower() for name in names}
    counts = Counter[str]()
    unique_names = []
    for name in names:
        key = name.lower()
        counts[key] += 1
        while counts[key] > 1 and f"{key}_{counts[key]}" in existing_keys:
            counts[key] += 1
        unique_names.append(name if counts[key] == 1 else f"{name}_{counts[key]}")
    return unique_names


@cache
def _get_reserved_words() -> frozenset[str]:
    import duckdb

    with duckdb.connect() as database:
        query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')"
        return frozenset(word for (word,) in database.execute(query).fetchall())


@lru_cache(4096)
def split_words(name: str) -> tuple[str, ...]:
    """Split an identifier or a question into lowercase words, without English plural endings."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return tuple(re.sub(r"ies$", "y", word).removesuffix("s") for word in re.findall(r"[^\W_]+", spaced_name))

"""The matching rule of the search boxes."""


def count_matching_words(text: str, query: str) -> int:
    text = text.casefold()
    return sum(word in text for word in query.casefold().split())


def matches_query(text: str, query: str) -> bool:
    """Return whether each word of `query` is a case-insensitive substring of `text`."""
    return count_matching_words(text, query) == len(query.split())

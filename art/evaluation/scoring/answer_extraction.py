"""Extracts the answer from free text. The same rules apply to every strategy, and none depends on the target."""

import regex

from art.core.normalization import normalize_answer
from art.core.tokenization import CHINESE_JAPANESE_SCRIPTS, SOUTHEAST_ASIAN_SCRIPTS

ARTICLES = ("a", "an", "the")

_ANSWER_MARKER = regex.compile(
    r"(?:\banswer(?: to [^\n.:]{1,60}?)? is\b:?|\bans(?:wer)?\**[:：]|答案[是为][:：]?|答案?[:：]|^####)(?:\*+(?=\s))?",
    regex.IGNORECASE | regex.MULTILINE,
)
_BOXED = regex.compile(r"\\boxed(\{(?:[^{}]++|(?1))*+\})")
_BOLD = regex.compile(r"(?<![a-zA-Z\d)])\*\*([^*\n]+)\*\*:?")
_LATEX_FORMULA = regex.compile(r"(?<!\\)\$\$?([^$]+)\$(?!\d)|\\[(\[](.{1,999}?)\\[)\]]", regex.DOTALL)
_MARKUP = regex.compile(
    r"\\(?:text\w*|math[a-z]{2}|mbox)\{([^{}]*)\}|```\w*\n|`|\\[()\[\]!]|\\(?=[$%])|\$(?![\d.])|(?<![\w)])\*\*|\*\*(?![\d(])"
)
_SENTENCE_END = regex.compile(r"(?<!\b\w)[.!]\**\s+|[。！]|\n\s*\n")
_NEGATED_CLAUSE = regex.compile(
    r"(?:\b(?:not|cannot|never|neither|nor|except)\b|n['’]t\b|不是).*?(?=[,.;!](?:\s|$)|[，。；\n]|$)", regex.IGNORECASE
)
_UNSPACED_CHARACTER = f"[{CHINESE_JAPANESE_SCRIPTS}{SOUTHEAST_ASIAN_SCRIPTS}]"
_TOKEN = regex.compile(rf"\d+\.\d+|(?:(?!{_UNSPACED_CHARACTER})\w)+|[^\s,，、]")
_COPULAS = ("is", "are", "was", "were")
_STOP_WORDS = frozenset((*ARTICLES, *_COPULAS, "it", "by", "in", "on", "at", "of", "to"))


def extract_final_answer(reply: str) -> str | None:
    r"""Return the content of the last \boxed{}, or the text after the last marker such as "The answer is"."""
    if boxed := _BOXED.match(reply, max(reply.rfind(r"\boxed{"), 0)):
        return boxed[1][1:-1].strip()
    markers = list(_ANSWER_MARKER.finditer(reply))
    if not markers:
        return None
    remainder = reply[markers[-1].end() :]
    first_line = remainder.partition("\n")[0].strip()
    has_only_opening_markup = regex.fullmatch(r"[*$\\\[{]*|```\w*", first_line)
    if has_only_opening_markup:
        return remainder.strip().partition("\n\n")[0] or None
    return first_line


def strip_markup(text: str) -> str:
    """Remove the Markdown and LaTeX markup that affects only presentation."""
    return _MARKUP.sub(r"\1", regex.sub(r"\\[,; ]", " ", text)).strip()


def remove_negated_clauses(text: str) -> str:
    """Remove clauses such as "not 18" in "17, not 18"."""
    return _NEGATED_CLAUSE.sub("", text)


def split_sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()] or [text]


def list_candidate_spans(answer: str) -> list[str]:
    """Return, by priority: `answer` itself, its only bold phrase, and its first sentence up to "because"."""
    first_clause = regex.split(r",? (?:because|since)\b", split_sentences(answer)[0])[0]
    return list(dict.fromkeys([answer, *_find_bold_answer(answer), first_clause]))


def _find_bold_answer(answer: str) -> list[str]:
    """Return the only bold phrase that is not a label, unless it is negated or one of several alternatives."""
    offsets = {match[1]: match.start() for match in _BOLD.finditer(answer) if not match[0].rstrip("*").endswith(":")}
    if len(offsets) > 1 or regex.search(r"\*\*,? or\b|\bor \*\*", answer):
        return []
    return [text for text, offset in offsets.items() if remove_negated_clauses(f"{answer[:offset]}#").endswith("#")]


def list_candidate_formulas(answer: str) -> list[str]:
    """In prose, return the last LaTeX formula, or none if it is in a list. Otherwise return the candidate spans."""
    formulas = _LATEX_FORMULA.findall(remove_negated_clauses(answer))
    masked_answer = _LATEX_FORMULA.sub("#", answer)
    if not formulas or not regex.search(r"\p{L}{2}", masked_answer):
        return list_candidate_spans(answer)
    return [] if regex.search(r"#(?:,|,? or|,? and) #", masked_answer) else ["".join(formulas[-1])]


def tokenize_answer(text: str) -> list[str]:
    """Return case-folded words and symbols, without commas. In unspaced scripts, each character is a token."""
    normalized = normalize_answer(text)
    folded_text = normalized if isinstance(normalized, str) else text.casefold()
    return _TOKEN.findall(regex.sub(r"(?<=\d),(?=\d{3}\b)", "", folded_text))


def list_candidate_phrases(answer: str, question: str) -> list[list[str]]:
    """Return each candidate span's tokens, also without words from `question`: "Oslo" for "The capital is Oslo"."""
    ignorable_tokens = _STOP_WORDS | set(tokenize_answer(question))
    phrases = []
    for span in list_candidate_spans(answer):
        tokens = tokenize_answer(strip_markup(span))
        phrases.append(tokens)
        if new_indexes := [index for index, token in enumerate(tokens) if token not in ignorable_tokens]:
            trimmed_tokens = tokens[new_indexes[0] : new_indexes[-1] + 1]
            if len(tokens) - len(trimmed_tokens) > 2:
                phrases.append(trimmed_tokens)
        if copula_index := next((index for index, token in enumerate(tokens) if token in _COPULAS), 0):
            subject = tokens[:copula_index]
            complement = tokens[copula_index + 1 :]
            if ignorable_tokens.issuperset(complement):
                phrases.append(subject)
            if ignorable_tokens.issuperset(subject):
                phrases.append(complement)
    return phrases


def extract_boolean(answer: str) -> bool | None:
    """Return the truth value of an answer such as "No, it does not" or "The expression is True"."""
    for span in map(strip_markup, list_candidate_spans(answer)):
        first_clause = regex.split(r"[,.;:!](?:\s|$)|[\n，。—]| [-–] ", span, maxsplit=1)[0]
        complement = regex.split(r" is |\bevaluates to |[:=] ", remove_negated_clauses(span))[-1]
        for clause in (first_clause, complement):
            if isinstance(value := normalize_answer(clause), bool):
                return value
    return None

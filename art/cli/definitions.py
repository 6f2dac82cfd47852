"""`art definitions`, and the terms that `art fix` proposes."""

import shlex
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from art.cli.arguments import create_solver
from art.cli.console import Console, Style, align_columns, truncate_line
from art.core.errors import SetupError
from art.core.terms import Term
from art.improve.draft import Draft
from art.improve.terms.definitions_file import DefinitionsFile, Edits
from art.improve.terms.importing import merge_semantic_model, read_semantic_model
from art.improve.terms.proposals import TermProposal, describe_term
from art.improve.terms.suggestions import MAX_SUGGESTIONS, suggest_terms
from art.project.settings import load_settings
from art.solver import Solver
from art.sources.definitions import Definitions
from art.sources.sql.urls import mask_password

_USAGE = (
    "Expected one of: art definitions, art definitions suggest, art definitions import PATH, art definitions add NAME."
)
_MAX_QUOTED_LENGTH = 70


def manage_definitions(arguments: Namespace, console: Console) -> int:
    with create_solver(arguments) as solver:
        file = DefinitionsFile.from_solver(solver)
        if arguments.write:
            file.require_path()
        match arguments.words:
            case [] | ["list"]:
                return _list_terms(file, arguments, console)
            case ["suggest"]:
                return _suggest_terms(solver, file, arguments, console)
            case ["import", path]:
                return _import_definitions(Path(path), file, arguments, console)
            case ["add", name]:
                return _add_term(name, file, arguments, console)
    raise SetupError(_USAGE)


def _list_terms(file: DefinitionsFile, arguments: Namespace, console: Console) -> int:
    definitions = file.load_definitions()
    errors = file.find_errors(definitions)
    terms = [replace(term, error=str(errors.get(name, ""))) for name, term in definitions.terms.items()]
    if arguments.json:
        console.print_json([asdict(term) | {"kind": term.kind} for term in terms])
    elif terms:
        rows = [(term.name, "invalid" if term.error else term.kind, describe_term(term)) for term in terms]
        console.print_result(align_columns([("TERM", "KIND", "DEFINITION"), *rows]))
        console.print_warnings([term.error for term in terms if term.error])
    else:
        console.print_message("There are no terms. 'art fix' and 'art definitions suggest' propose some.")
    return 0


def _suggest_terms(solver: Solver, file: DefinitionsFile, arguments: Namespace, console: Console) -> int:
    suggestions = suggest_terms(solver, file)
    proposals = [suggestion.proposal for suggestion in suggestions if not suggestion.problem]
    if arguments.write:
        for proposal in proposals:
            file.save_proposal(proposal)
    if arguments.json:
        console.print_json(
            [
                asdict(item.proposal.term) | {"error": item.problem, "demonstrations": list(item.evidence)}
                for item in suggestions
            ]
        )
        return 0
    for suggestion in suggestions:
        location, *other_locations = suggestion.evidence
        evidence = f"{location} and {len(other_locations)} more" if other_locations else location
        console.print_result(f"{suggestion.proposal.summary}\n  From {evidence}.")
        if suggestion.problem:
            console.print_result(f"  Left out: {suggestion.problem}")
    if len(suggestions) == MAX_SUGGESTIONS:
        console.print_message(f"These are the {MAX_SUGGESTIONS} most frequent. Save them, and run this again for more.")
    if suggestions:
        _print_outcome(len(proposals), file, arguments, console)
    else:
        console.print_message("No demonstration has a condition or a formula that its question does not explain.")
    return 0


def _import_definitions(path: Path, file: DefinitionsFile, arguments: Namespace, console: Console) -> int:
    original = file.load_definitions()
    result = merge_semantic_model(read_semantic_model(path), original, file)

    def get_edits(definitions: Definitions) -> Edits:
        if original.text and definitions.text != original.text:
            raise SetupError(f"{file.path} changed meanwhile, so it was not modified. Run the command again.")
        return result.edits

    if arguments.write and result.edits:
        file.write_edits(get_edits)
    if arguments.json:
        console.print_json({"added": result.added, "skipped": result.skipped})
        return 0
    for line in (*result.added, *(f"Not imported: {reason}" for reason in result.skipped)):
        console.print_result(line)
    _print_outcome(len(result.added), file, arguments, console)
    return 0


def _print_outcome(entry_count: int, file: DefinitionsFile, arguments: Namespace, console: Console) -> None:
    entries = f"{entry_count} {'entry' if entry_count == 1 else 'entries'}"
    if not entry_count:
        console.print_message("There is nothing to add.")
    elif arguments.write:
        console.print_message(f"Saved {entries} in {file.path}.", "success")
    else:
        console.print_message(f"Nothing was saved. --write saves {entries}.")


def _add_term(name: str, file: DefinitionsFile, arguments: Namespace, console: Console) -> int:
    previous = file.load_definitions().terms.get(name)
    if previous and not arguments.replace:
        raise SetupError(f"The term '{name}' exists already. --replace changes the fields that you give.")
    values = {
        "table": arguments.term_table,
        "expression": arguments.expression,
        "filter": arguments.filter,
        "description": arguments.description,
        "synonyms": arguments.synonyms and tuple(arguments.synonyms),
    }
    term = replace(previous or Term(name), **{key: value for key, value in values.items() if value is not None})
    proposal = TermProposal(term, previous)
    console.print_message(f"Saved in {file.save_proposal(proposal)}.", "success")
    console.print_result(proposal.summary)
    return 0


def offer_terms(draft: Draft, console: Console, *, accepts_all: bool) -> None:
    """Show each term that `draft` implies with its effect on the marked runs, and save those that the user confirms."""
    for proposal in draft.propose_terms():
        console.print_message(f"{'Change to a term' if proposal.previous else 'Proposed term'}: {proposal.summary}?")
        try:
            _print_preview(draft, proposal, console)
            if accepts_all:
                console.print_message(f"Saved in {draft.save_term(proposal)}.", "success")
                continue
        except SetupError as error:
            console.print_message(str(error), "warning")
        if console.is_interactive:
            _confirm_term(draft, proposal, console)
        else:
            console.print_message(f"It applies only once you run: {_format_add_command(proposal, draft.solver)}")


def _print_preview(draft: Draft, proposal: TermProposal, console: Console) -> None:
    preview = draft.preview_term(proposal)
    console.print_message(preview.summary)
    for item in preview.changes:
        before, after, question = (
            truncate_line(text, _MAX_QUOTED_LENGTH) for text in (item.before, item.after, item.question)
        )
        style: Style = "warning" if item.change == "broken" else "dim"
        console.print_message(f"  {item.change}: {question} {before} -> {after}", style)


def _confirm_term(draft: Draft, proposal: TermProposal, console: Console) -> None:
    prompt = "Save it? [y]es, [N]o: " if proposal.previous else "Save it? [y]es, [r]ename, [N]o: "
    while (choice := console.read_line(prompt).strip()[:1].lower()) in ("y", "r"):
        try:
            if choice == "y":
                console.print_message(f"Saved in {draft.save_term(proposal)}.", "success")
                return
            proposal = proposal.rename(console.read_line("Name: ").strip() or proposal.term.name)
            console.print_message(f"{proposal.summary}?")
            _print_preview(draft, proposal, console)
        except SetupError as error:
            console.print_message(str(error), "warning")


def _format_add_command(proposal: TermProposal, solver: Solver) -> str:
    term = proposal.term
    settings = solver.settings
    project_settings = load_settings(solver.project, {})
    flags = [("--on", term.table), ("--expression", term.expression), ("--filter", term.filter)]
    flags += [("--synonym", synonym) for synonym in term.synonyms]
    flags += [("--project", str(solver.project or "")), ("--definitions", str(settings.definitions or ""))]
    if settings.tables != project_settings.tables:
        flags += [("--table", str(path)) for path in settings.tables]
    if settings.databases != project_settings.databases:
        flags += [("--database", mask_password(url)) for url in settings.databases]
    words = [word for flag in flags if flag[1] for word in flag]
    return " ".join(
        ["art definitions add", *map(_quote_word, [term.name, *words, *(["--replace"] if proposal.previous else [])])]
    )


def _quote_word(word: str) -> str:
    """Double quotes keep SQL readable, and are safe if `word` has none of the characters that they leave active."""
    return f'"{word}"' if "'" in word and set(word).isdisjoint('"$`\\!') else shlex.quote(word)

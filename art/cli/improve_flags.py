"""The flags for voting and guessing, and those of the commands that improve answers, such as `art fix`."""

import argparse
from pathlib import Path

from art.cli.job_flags import parse_fraction, parse_positive_integer


def add_answering_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument_group("answering").add_argument
    add_argument(
        "--samples",
        metavar="N",
        type=parse_positive_integer,
        help="run up to N times, and take the answer that most runs give",
    )
    add_argument(
        "--fallback", action=argparse.BooleanOptionalAction, help="where no program works, ask the model for a guess"
    )
    add_argument(
        "--direct",
        action=argparse.BooleanOptionalAction,
        help="let the model answer at once, with no tools and no program",
    )
    add_argument(
        "--allow-effects", action="store_true", default=None, help="repeat runs even if a tool may have side effects"
    )


def add_learn_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    _add_labelled_file_flags(parser, "write the demonstrations even if the held-out rows do worse with them")
    add_argument(
        "--teacher", metavar="MODEL", help="a stronger model, for the rows that the model does not solve at once"
    )
    add_argument("--rounds", metavar="N", type=parse_positive_integer, help="passes over the unsolved rows (default 2)")
    add_argument(
        "--attempts", metavar="N", type=parse_positive_integer, help="the most runs of a row in a round (default 4)"
    )
    add_argument(
        "--keep", metavar="N", type=parse_positive_integer, help="the most demonstrations to add (default 100)"
    )
    add_argument(
        "--held-out",
        metavar="SHARE",
        type=parse_fraction,
        help="the rows to measure on and not learn from (default 25%%)",
    )


def add_import_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("file", metavar="FILE", type=Path, help="labelled rows, rows with SQL, a batch's output, or chat logs")
    add_argument("--task", metavar="NAME", required=True, help="the task to add them to")
    add_argument("--tool", metavar="NAME", help="the tool that each row calls; sql where there is such a column")
    add_argument("--argument", metavar="COLUMN", help="the column that holds the tool's argument")
    add_argument("--target", metavar="COLUMN", help="the column of the answer, if not 'answer' or 'target'")
    add_argument("--describe", metavar="TEXT", default="", help="the description of a new task")


def add_tune_flags(parser: argparse.ArgumentParser) -> None:
    _add_labelled_file_flags(parser, "store the best candidate even if it does not clearly win")


def add_runs_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("run", metavar="RUN", nargs="?", help="a run's id, or the start of it")
    add_argument("--limit", metavar="N", type=parse_positive_integer, default=20, help="list the latest N")


def add_fix_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("run", metavar="RUN", nargs="?", help="a run's id, or the start of it; by default the latest")
    add_argument("--task", metavar="NAME", help="the task to save it under; by default the run's named or nearest task")
    add_argument(
        "--continue",
        action="store_true",
        dest="should_continue",
        help="drop the answer; the model continues from the last step",
    )
    add_argument(
        "--from", metavar="FILE", type=Path, dest="source", help="start from this text, such as an edit that was kept"
    )
    add_argument("--no-edit", action="store_true", help="open no editor")
    add_argument("--replace", action="store_true", help="replace the task's demonstration of the same input")
    add_argument(
        "--accept-terms", action="store_true", help="save the terms that the correction implies without asking"
    )


def add_definitions_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", metavar="suggest | import PATH | add NAME", nargs="*")
    parser.add_argument("--write", action="store_true", help="save what suggest or import prints")
    add_argument = parser.add_argument_group("add").add_argument
    add_argument("--on", metavar="TABLE", dest="term_table", help="the table that the term is defined on")
    add_argument("--expression", metavar="SQL", help="a metric's expression")
    add_argument("--filter", metavar="SQL", help="a condition on the table's rows")
    add_argument("--description", metavar="TEXT", help="the term's meaning in prose")
    add_argument("--synonym", metavar="TEXT", action="append", dest="synonyms", help="another name; repeatable")
    add_argument("--replace", action="store_true", help="change these fields of an existing term")


def _add_labelled_file_flags(parser: argparse.ArgumentParser, force_help: str) -> None:
    add_argument = parser.add_argument
    add_argument("file", metavar="FILE", type=Path, help="rows with their right answers")
    add_argument("--seed", metavar="N", type=int, default=0, help="the random seed for the split and for sampling")
    add_argument("--force", action="store_true", help=force_help)

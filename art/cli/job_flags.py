"""The flags of `art batch` and `art eval`."""

import argparse
from pathlib import Path


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("expected a positive integer")
    return int(text)


def parse_fraction(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value <= 100:
        raise argparse.ArgumentTypeError("expected a value such as 0.8 or 80%")
    return value / 100 if text.endswith("%") or value > 1 else value


def add_column_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument_group("rows").add_argument
    add_argument("--input", metavar="COLUMN", help='the question\'s column, or a text such as "{region}: {notes}"')
    add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    add_argument("--limit", metavar="N", type=parse_positive_integer, help="only the first N rows of a file")


def add_row_flags(parser: argparse.ArgumentParser) -> None:
    add_column_flags(parser)
    add_argument = parser.add_argument_group("the job").add_argument
    add_argument("--id", metavar="COLUMN", help="the column of ids")
    add_argument(
        "--concurrency",
        metavar="N",
        type=parse_positive_integer,
        help="concurrent runs; 16 on a server, else engines times slots",
    )


def add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument_group("scoring").add_argument
    add_argument("--target", metavar="COLUMN", help="the column of right answers")
    add_argument(
        "--scorer", default="auto", help="auto, number, number:2%%, choice, text, f1, symbolic or FILE.py:FUNCTION"
    )
    add_argument("--percent-as", choices=["number", "fraction"], default="number", help="whether 40%% is 40 or 0.4")


def add_batch_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "file", metavar="FILE", type=Path, help="JSON Lines, JSON, CSV, TSV, xlsx, Parquet, or a question a line"
    )
    add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help="a .jsonl, .csv, .tsv or .xlsx file")
    add_argument(
        "--token-budget",
        metavar="N",
        type=parse_positive_integer,
        help="start no more rows once the job has used N tokens",
    )
    add_argument("--ray", metavar="ADDRESS", help="run on a Ray cluster: its address, auto, or local")
    add_argument(
        "--workers",
        metavar="N",
        type=parse_positive_integer,
        help="Ray workers; by default one for each of the cluster's CPUs",
    )
    add_argument = parser.add_argument_group("resuming").add_argument
    add_argument("--redo", choices=["failed", "flagged"], help="repeat failed rows; flagged ones may have had effects")
    add_argument(
        "--accept-changes", action="store_true", help="keep finished rows although the input or set-up has changed"
    )
    add_argument("--restart", action="store_true", help="discard the finished rows")
    add_argument("--approve", metavar="ID,ID", action="append", help="make the calls that these rows wait for")
    add_argument("--refuse", metavar="ID,ID", action="append", help="refuse the calls that these rows wait for")


def add_eval_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("files", metavar="FILE", type=Path, nargs="+", help="rows with their right answers")
    add_argument(
        "-o",
        "--output",
        metavar="DIR",
        type=Path,
        required=True,
        help="the output directory for results.json and report.html",
    )
    add_argument(
        "--strategy",
        metavar="A,B",
        action="append",
        help="direct, few-shot, cot, auto-cot, art-no-tools, art, a name from art.toml, or FILE.py:FUNCTION",
    )
    add_argument("--predictions", metavar="PATH", type=Path, action="append", help="score an existing output")
    add_argument("--baseline", metavar="NAME", help="the strategy to compare with; by default the first")
    add_argument(
        "--models", metavar="A,B", action="append", dest="compared_models", help="run each strategy on each model"
    )
    add_argument("--seeds", metavar="1,2", action="append", help="run each row with each seed")
    add_argument("--descriptions", metavar="JSON", type=Path, help="a file that gives --describe for each file's stem")
    add_argument(
        "--train", metavar="PATH", type=Path, help="examples for few-shot and auto-cot: a file, or a directory of them"
    )
    add_argument("--shots", metavar="N", type=parse_positive_integer, default=3, help="how many examples they get")
    add_argument(
        "--fail-under", metavar="ACCURACY", type=parse_fraction, help="exit with 1 below this, as in 0.8 or 80%%"
    )
    add_argument("--restart", action="store_true", help="run every row again")

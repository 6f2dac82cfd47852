"""Every command and flag. Nothing heavy is imported here, so that `--help` is fast."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from art.cli.improve_flags import (
    add_answering_flags,
    add_definitions_flags,
    add_fix_flags,
    add_import_flags,
    add_learn_flags,
    add_runs_flags,
    add_tune_flags,
)
from art.cli.job_flags import (
    add_batch_flags,
    add_column_flags,
    add_eval_flags,
    add_row_flags,
    add_scoring_flags,
    parse_positive_integer,
)
from art.cli.train_flags import add_train_flags
from art.core.answer_types import ANSWER_TYPES

type FlagGroup = Callable[[argparse.ArgumentParser], None]


def add_library_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument_group("libraries").add_argument
    add_argument("--project", metavar="DIR", help="use and trust this project")
    add_argument(
        "--library", metavar="DIR", action="append", help="task files that add to or override the shipped ones"
    )
    add_argument(
        "--tools",
        metavar="DIR",
        action="append",
        dest="tool_folders",
        help="tool files that add to or override the shipped ones",
    )
    add_argument("--docs", metavar="PATH", action="append", help="documents for the search tool")
    add_argument("--table", metavar="PATH", action="append", dest="tables", help="tables for the sql tool")
    add_argument("--database", metavar="URL", action="append", dest="databases", help="a database for the sql tool")
    add_argument("--definitions", metavar="FILE", help="terms, and descriptions and access rules for tables")
    add_argument("--encoding", metavar="NAME", help="of documents, tables and rows that are not UTF-8, such as cp1252")


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument_group("model").add_argument
    add_argument(
        "--model",
        help="local:HUB_ID, local:FILE.gguf, PROVIDER:NAME (openai, anthropic, ollama...) or a name from art.toml",
    )
    add_argument("--base-url", metavar="URL", help="the model's server")
    add_argument("--api-key-env", metavar="VARIABLE", help="the environment variable that holds the server's key")
    add_argument("--context", metavar="TOKENS", type=int, help="the size of the model's context window")
    add_argument("--temperature", metavar="T", type=float, help="the sampling temperature")
    add_argument(
        "--effort", metavar="LEVEL", help="how long the model thinks: minimal, low, medium, high, xhigh or max"
    )
    add_argument(
        "--notation",
        choices=["art", "artist", "react", "native"],
        help="how the model calls tools; by default its best",
    )
    add_argument("--resume-by", choices=["completion", "prefill", "turns"], help="how a program resumes after a result")
    add_argument(
        "--cache-responses", action="store_const", const=True, help="answer a repeated request from the disk cache"
    )
    add_argument("--max-steps", metavar="N", type=int, help="the step limit of a run")
    add_argument("--max-tokens", metavar="N", type=int, help="the limit on generated tokens in a run")
    add_argument("--max-seconds", metavar="N", type=float, help="the timeout of a run")


def add_question_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("question")
    add_argument = group.add_argument
    add_exclusive_argument = group.add_mutually_exclusive_group().add_argument
    add_argument("--task", metavar="NAME", help="use this task's demonstrations first")
    add_argument("--describe", metavar="TEXT", help="the instruction of a new task")
    add_argument("--exclude-task", metavar="NAME", action="append", help="never show this task, or this cluster")
    add_argument("--embedder", metavar="NAME", help="a sentence-transformers model to retrieve with")
    add_exclusive_argument("--answer-type", choices=ANSWER_TYPES, help="the type that the answer must have")
    add_exclusive_argument("--answer-schema", metavar="FILE", help="a JSON Schema that the answer must satisfy")
    add_argument(
        "--choices", metavar="A,B", action="append", help="the allowed answers; repeat the flag if they hold commas"
    )


def add_serve_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("--port", metavar="N", type=int, default=8765, help="the port (default 8765); 0 takes any free one")
    add_argument("--host", metavar="ADDRESS", default="127.0.0.1", help="the address to listen on (default 127.0.0.1)")
    add_argument(
        "--allow-host", metavar="NAME", action="append", default=[], help="a name by which clients reach the server"
    )
    add_argument(
        "--api-key", metavar="KEY", help="what clients must send; by default ART_API_KEY, or else a random one"
    )
    add_argument(
        "--concurrency",
        metavar="N",
        type=parse_positive_integer,
        help="concurrent runs; 16 on a server, else engines times slots",
    )
    add_argument(
        "--queue",
        metavar="N",
        type=parse_positive_integer,
        default=256,
        help="runs that may wait; more get 429 (default 256)",
    )
    add_argument(
        "--reports", metavar="DIR", type=Path, action="append", default=[], help="also look for eval reports here"
    )


def add_feedback_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_exclusive_argument = parser.add_mutually_exclusive_group(required=True).add_argument
    add_argument("run", metavar="RUN", nargs="?", help="a run's id, or the start of it; by default the latest")
    add_exclusive_argument("--right", action="store_true", dest="correct", help="its answer is right")
    add_exclusive_argument("--wrong", action="store_false", dest="correct", help="its answer is wrong")
    add_argument("--answer", metavar="TEXT", help="the right answer")
    add_argument("--note", metavar="TEXT", help="what went wrong")


def add_review_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", metavar="DIR", help="use and trust this project")
    add_exclusive_argument = parser.add_mutually_exclusive_group().add_argument
    add_exclusive_argument("--export", action="store_true", help="print the marked runs as JSON Lines for 'art eval'")
    add_exclusive_argument("--json", action="store_true", help="print JSON")


def add_question_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", metavar="QUESTION", nargs="*", help="the question, or - to read standard input")


def parse_json(text: str) -> object:
    import json

    try:
        return json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"""expected JSON such as '{{"user": "ann"}}' ({error})""") from None


def add_user_context_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--user-context", metavar="JSON", type=parse_json, help="the caller's identity, for tools and row filters"
    )


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_solve_flags(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("--continue", action="store_const", const="", dest="previous_run", help="follow up on the last run")
    add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        help="the table as .csv or .xlsx, or its chart as .png or .svg",
    )
    add_argument("--after", metavar="RUN", dest="previous_run", help="follow up on this run")


def add_resume_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="the run's id")
    decision = parser.add_mutually_exclusive_group(required=True)
    decision.add_argument("--approve", action="store_true", help="run the pending call")
    decision.add_argument("--refuse", action="store_false", dest="approve", help="refuse the pending call")


def add_tasks_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", metavar="[show] NAME", nargs="*")


def add_tools_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", metavar="[show] NAME | run NAME ARGUMENT", nargs="*")


def add_check_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="*", type=Path, help="only these files and directories")
    parser.add_argument("--fix", action="store_true", help="rewrite wrong and missing results")


def add_init_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", nargs="?", type=Path, default=Path())


def add_trust_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--revoke", action="store_true", help="stop trusting it")


_SOLVER_FLAGS = (add_question_flags, add_answering_flags, add_model_flags, add_library_flags, add_user_context_flag)
_LABELLED_ROW_FLAGS = (add_row_flags, add_scoring_flags)

# For each command: its handler as `module:function` in this package, its summary, and its arguments.
_COMMANDS: dict[str, tuple[str, str, Sequence[FlagGroup]]] = {
    "solve": (
        "solve:solve_question",
        "answer one question",
        [*_SOLVER_FLAGS, add_question_argument, add_solve_flags, add_json_flag],
    ),
    "prompt": (
        "solve:show_prompt",
        "show the prompt, and why each demonstration is in it",
        [*_SOLVER_FLAGS, add_question_argument, add_json_flag],
    ),
    "resume": ("solve:resume_run", "resume a run that waits for approval", [add_resume_flags, add_json_flag]),
    "tasks": (
        "library:show_tasks",
        "list the tasks, or show one",
        [add_library_flags, add_tasks_argument, add_json_flag],
    ),
    "tools": (
        "library:show_or_run_tools",
        "list the tools, show one, or run one",
        [add_library_flags, add_tools_argument, add_user_context_flag, add_json_flag],
    ),
    "check": (
        "library:check_library",
        "validate the terms and task files, and run the steps again",
        [add_library_flags, add_check_flags, add_user_context_flag],
    ),
    "batch": (
        "batch:run_batch",
        "answer every row of a file, resumably",
        [add_batch_flags, add_row_flags, *_SOLVER_FLAGS],
    ),
    "eval": (
        "evaluate:run_evaluation",
        "compare strategies on labelled rows",
        [add_eval_flags, *_LABELLED_ROW_FLAGS, *_SOLVER_FLAGS],
    ),
    "runs": ("runs:show_runs", "list the logged runs, or show one", [add_runs_flags, add_json_flag]),
    "fix": (
        "fix:fix_run",
        "correct a run, and save it as a demonstration",
        [add_fix_flags, add_user_context_flag, add_model_flags, add_library_flags],
    ),
    "import": (
        "import_rows:import_rows",
        "turn rows or chat logs into demonstrations",
        [add_import_flags, add_user_context_flag, add_column_flags, add_library_flags],
    ),
    "definitions": (
        "definitions:manage_definitions",
        "list, add, suggest or import terms",
        [add_definitions_flags, add_json_flag, add_model_flags, add_library_flags],
    ),
    "feedback": ("feedback:record_feedback", "mark a run as right or wrong", [add_feedback_flags]),
    "review": ("feedback:review_runs", "list the runs that are worth correcting", [add_review_flags]),
    "learn": (
        "learn:learn_demonstrations",
        "write demonstrations from questions and answers",
        [add_learn_flags, add_json_flag, *_LABELLED_ROW_FLAGS, *_SOLVER_FLAGS],
    ),
    "tune": (
        "learn:tune_task",
        "find the best configuration for a task, and store it",
        [add_tune_flags, add_json_flag, *_LABELLED_ROW_FLAGS, *_SOLVER_FLAGS],
    ),
    "train": (
        "train:train_model",
        "train a model to use tools, by reinforcement learning",
        [
            add_train_flags,
            add_user_context_flag,
            *_LABELLED_ROW_FLAGS,
            add_question_flags,
            add_model_flags,
            add_library_flags,
        ],
    ),
    "serve": ("serve:serve_http", "start the web workbench and the HTTP API", [add_serve_flags, *_SOLVER_FLAGS]),
    "mcp": (
        "mcp:serve_mcp",
        "serve solving and examples to an MCP client, on standard input and output",
        [*_SOLVER_FLAGS],
    ),
    "doctor": (
        "doctor:run_doctor",
        "test the model, the embedder and the sandbox",
        [add_model_flags, add_library_flags, add_json_flag],
    ),
    "init": ("project:create_project", "make a directory a trusted project", [add_init_argument]),
    "trust": ("project:set_project_trust", "allow a project's settings and tools to be used", [add_trust_flags]),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "art", description="A frozen model answers questions by writing programs of tool calls."
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    parser.add_argument("--debug", action="store_true", help="show tracebacks")
    parser.set_defaults(command=None)
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for name, (handler, summary, flag_groups) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        subparser = subparsers.add_parser(name, help=summary, description=description, allow_abbrev=False)
        subparser.set_defaults(command=handler)
        subparser.add_argument("--debug", action="store_true", default=argparse.SUPPRESS, help="show tracebacks")
        for add_flags in flag_groups:
            add_flags(subparser)
    return parser


class _VersionAction(argparse.Action):
    """Unlike argparse's own version action, this reads the package metadata only when the flag is used."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"art {version('art-orchestrator')}")
        parser.exit()

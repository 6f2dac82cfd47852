"""Accuracy, seconds and tokens for ART and each peer, on one llama.cpp server.

Each peer gets ART's examples and makes one request, for a query or a Python program whose result is the answer.
"""

import argparse
import ast
import json
import re
import runpy
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from statistics import fmean, median

import httpx2
from own_data import sample_evenly, score_answer
from peers.frameworks.job import Example, Job
from peers.processes import PEERS, start_framework

from art import Solver
from art.evaluation.statistics import accuracy
from art.improve.importing import Import
from art.library.task import Demonstration

WITHOUT_REUSE = "ART, `reuse = false`"
CONFIGURATIONS = {
    "ART": ("art", "few_shot_solver"),
    WITHOUT_REUSE: ("art", "solver_without_reuse"),
    **{name: (framework, "one_call") for framework, name in PEERS.items()},
}
_IN_PYTHON = "Answer with one Python program, whose last line gives the answer."


def _create_geoquery_job(job: Job, questions: list[str], arguments: argparse.Namespace) -> Job:
    """The schema, and the three nearest examples by ART's own embedder."""
    database = arguments.data / "corpora/geography.sqlite"
    train = arguments.data / "train/geoquery.jsonl"
    (library := arguments.out / "geography").mkdir(exist_ok=True)
    solver = Solver(tables=[database], library=library)
    Import(solver, "geography").of(train)
    examples = [Example(row["input"], row["sql"]) for row in map(json.loads, train.open())]
    texts = [*questions, *(example.question for example in examples)]
    vectors = dict(zip(texts, solver.embedder.embed(texts).tolist(), strict=True))
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        schema = [" ".join(table.split()) for (table,) in connection.execute("SELECT sql FROM sqlite_master") if table]
    job = job._replace(instruction="\n".join(["Answer with one SQLite query on these tables.", *schema]))
    return job._replace(examples=examples, library=str(library), database=str(database), vectors=vectors)


def _create_retail_job(job: Job, questions: list[str], arguments: argparse.Namespace) -> Job:
    """The shop's functions, and all of its demonstrations."""
    tools = [item for item in runpy.run_path(arguments.tools)["TOOLS"] if item.read_only]
    listed = [f"{item.name}({item.parameters[0].name}): {item.description}" for item in tools]
    tasks = Solver(tools=tools, library=arguments.tasks, shipped_tasks=False).libraries.get_snapshot().tasks
    examples = [_convert_to_python(item) for task in tasks.values() for item in task.demonstrations]
    job = job._replace(instruction="\n".join([f"{_IN_PYTHON} It can call:", *listed]), examples=examples)
    return job._replace(library=str(arguments.tasks), tools=str(arguments.tools))


def _create_gsm_hard_job(job: Job, questions: list[str], arguments: argparse.Namespace) -> Job:
    """ART's shipped word problems."""
    shipped = Solver().libraries.get_snapshot().tasks["word_problems"].demonstrations
    return job._replace(instruction=_IN_PYTHON, examples=list(map(_convert_to_python, shipped)))


SETS = {
    "geoquery": (_create_geoquery_job, "Which lake lies furthest from the sea?"),
    "retail": (_create_retail_job, "What is the status of order #W0000000?"),
    "gsm_hard": (
        _create_gsm_hard_job,
        "A baker has 12 trays of 9 rolls, and sells 40 rolls. How many rolls does she have left?",
    ),
}
"""Each dataset's job builder, and a warm-up question that loads the shared prompt prefix."""


class _GeneratorsToLists(ast.NodeTransformer):
    """The peers' programs run in smolagents' interpreter, which fails on a generator with two loops."""

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.ListComp:
        return ast.ListComp(node.elt, node.generators)


def _convert_to_python(demonstration: Demonstration) -> Example:
    def replace_references(text: str) -> str:
        return re.sub(r"#(\d)\b", r"r\1", re.sub(r"(#\d)\.(\w+)", r'\1["\2"]', text))

    lines = []
    reasoning = demonstration.steps[0].reasoning
    for number, step in enumerate(demonstration.steps, 1):
        if "\n" in step.argument:
            return Example(demonstration.input, re.sub(r"print\((.*)\)$", r"\1", step.argument), reasoning)
        argument = (
            replace_references(step.argument) if re.search(r"#\d\b", step.argument) else json.dumps(step.argument)
        )
        lines.append(f"r{number} = {argument if step.tool == 'python' else f'{step.tool}({argument})'}")
    program = ast.parse("\n".join([*lines, replace_references(demonstration.answer)]))
    return Example(demonstration.input, ast.unparse(_GeneratorsToLists().visit(program)), reasoning)


def _get_token_counts(url: str) -> tuple[float, float]:
    """Return the server's counts of uncached prompt tokens and of generated tokens."""
    text = httpx2.get(url.removesuffix("/v1") + "/metrics", trust_env=False, timeout=60).text
    totals = dict(re.findall(r"^llamacpp:(\w+)_total (\S+)", text, re.MULTILINE))
    return float(totals["prompt_tokens"]), float(totals["tokens_predicted"])


def _ask_with_token_counts(ask: Callable[[str], dict], question: str, url: str) -> dict:
    prompt_before, generated_before = _get_token_counts(url)
    reply = ask(question)
    prompt_after, generated_after = _get_token_counts(url)
    return reply | {"read": prompt_after - prompt_before, "written": generated_after - generated_before}


def _print_report(name: str, replies: dict[str, list[dict]]) -> None:
    print(f"| {name} | Right (95%) | Seconds | Fastest quarter, s | Tokens read anew | Written |")
    print("|---|---|--:|--:|--:|--:|")
    for label, runs in replies.items():
        estimate = accuracy([run["score"] for run in runs])
        seconds = sorted(run["seconds"] for run in runs)
        read, written = (fmean(item[kind] for item in runs) for kind in ("read", "written"))
        print(
            f"| {label} | {estimate.value:.0%} ({100 * estimate.low:.0f} to {100 * estimate.high:.0f}) "
            f"| {fmean(seconds):.2f} "
            f"| {median(seconds[: len(seconds) // 4 or 1]):.3f} | {read:.0f} | {written:.0f} |"
        )


def compare_frameworks(name: str, arguments: argparse.Namespace) -> None:
    """Interleave the frameworks on each row, so that drift in the machine's speed affects all equally."""
    prepare, warm_up = SETS[name]
    url = arguments.url
    output_directory = arguments.out
    rows = sample_evenly([json.loads(line) for line in (arguments.data / f"dev/{name}.jsonl").open()], arguments.rows)
    job = prepare(Job("", "", url, ""), [warm_up, *(row["input"] for row in rows)], arguments)
    ask_functions = {}
    replies = defaultdict(list)
    with ExitStack() as exit_stack:
        for slot, (label, (framework, mode)) in enumerate(CONFIGURATIONS.items()):
            if framework in ("art", *(arguments.peer or PEERS)) and (job.library or label != WITHOUT_REUSE):
                model = "llamacpp:default" if framework == "art" else "default"
                framework_job = job._replace(framework=framework, mode=mode, model=model, slot=slot)
                ask_functions[label] = exit_stack.enter_context(start_framework(framework_job, output_directory))
                ask_functions[label](warm_up)
        for row in rows:
            for label, ask in ask_functions.items():
                if (
                    label == WITHOUT_REUSE and replies["ART"][-1]["written"]
                ):  # ART called the model, so this run would be identical.
                    replies[label].append(replies["ART"][-1])
                    continue
                reply = _ask_with_token_counts(ask, row["input"], url)
                replies[label].append(reply | {"score": score_answer(name, row, reply["answer"])})
            (output_directory / f"{name}.json").write_text(json.dumps(replies))
    _print_report(name, replies)

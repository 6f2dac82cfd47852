"""Shows what a proposed term fixes and breaks, by running the programs of the marked runs again without the model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from art.batch.record import Record
from art.batch.rows import Row
from art.core.concurrency import run_sync
from art.core.errors import SetupError, ToolError
from art.core.filesystem import write_atomically
from art.core.term_spelling import match_spellings
from art.core.tool import Tool
from art.core.transcript import Transcript
from art.evaluation.scoring.scorers import create_scorer
from art.evaluation.verdicts import judge_record
from art.improve.review_queue import list_labelled_runs
from art.improve.terms.definitions_file import DefinitionsFile
from art.improve.terms.proposals import TermProposal
from art.library.parser import parse_run
from art.library.task import Demonstration
from art.notations.references import substitute_answer_references
from art.project.run_log import RunRecord
from art.project.settings import DEFINITIONS_FILE
from art.solver import Solver
from art.sources.definitions import Definitions
from art.tools.program_executor import execute_program, select_rerunnable_tools

MAX_REPLAYED_RUNS = 50

type Change = Literal["fixed", "broken", "still wrong", "still right", "needs a new query"]

_CHANGES: dict[tuple[bool, bool], Change] = {
    (False, False): "still wrong",
    (False, True): "fixed",
    (True, False): "broken",
    (True, True): "still right",
}
"""By whether the answer is right without the term, and with it."""


@dataclass(frozen=True)
class RunChange:
    id: str
    question: str
    expected: str
    before: str
    after: str
    change: Change


@dataclass(frozen=True)
class TermPreview:
    replayed_count: int
    """The number of marked runs that have a query and a known answer."""
    changes: list[RunChange]
    """The runs whose results the term changes."""

    @property
    def summary(self) -> str:
        if not self.replayed_count:
            return "No marked run has a query to try it on."
        changes = [item.change for item in self.changes]
        counts = f"fixes {changes.count('fixed')} and breaks {changes.count('broken')}"
        text = f"It {counts} of {self.replayed_count} marked run{'' if self.replayed_count == 1 else 's'}."
        rewritten_count = changes.count("needs a new query")
        return f"{text} The model would rewrite the query of {rewritten_count}." if rewritten_count else text


def preview_term(solver: Solver, proposal: TermProposal, context: Any = None) -> TermPreview:
    """Replay the latest MAX_REPLAYED_RUNS marked runs with and without the term. Raises SetupError if it is invalid."""
    file = DefinitionsFile.from_solver(solver)
    definitions = file.apply_proposal(file.load_definitions(), proposal)
    cases = []
    for run, row in list_labelled_runs(solver):
        with suppress(SetupError):  # An unfinished run has no program to replay.
            if run["status"] == "answered" and "sql" in (program := parse_run(run["program"])).tool_names:
                cases.append((run, program, row["answer"]))
    if not cases:
        return TermPreview(0, [])

    tools = select_rerunnable_tools(solver.libraries.get_snapshot().tools)
    changes = []
    with _open_sql_tool(solver, definitions) as sql_tool:
        for run, program, expected in cases[:MAX_REPLAYED_RUNS]:
            before = _replay_program(program, tools, solver, context)
            after = _replay_program(program, tools | {"sql": sql_tool}, solver, context)
            if _is_term_ignored(program, proposal.term.name, definitions, sql_tool):
                answer = _get_answer(run, program, before)
                changes.append(RunChange(run["id"], program.input, expected, answer, "?", "needs a new query"))
            elif _list_results(before) != _list_results(after):
                changes.append(_compare_replays(run, program, expected, before, after))
    return TermPreview(min(len(cases), MAX_REPLAYED_RUNS), changes)


@contextmanager
def _open_sql_tool(solver: Solver, definitions: Definitions) -> Iterator[Tool]:
    """Yield an `sql` tool for the solver's data that applies `definitions`, which other runs must not see."""
    settings = solver.settings
    with TemporaryDirectory() as directory:
        path = Path(directory, DEFINITIONS_FILE)
        write_atomically(path, definitions.text)
        with Solver(
            tables=settings.tables,
            databases=settings.databases,
            encoding=settings.encoding,
            definitions=path,
            project=solver.project,
            embedder=solver.embedder,
            tool_options=settings.tools,
        ) as variant:
            yield variant.libraries.build_snapshot({}).tools["sql"]


def _replay_program(program: Demonstration, tools: Mapping[str, Tool], solver: Solver, context: Any) -> Transcript:
    """Run the queries and the deterministic steps. A step that failed in the run keeps its error."""
    return run_sync(
        execute_program(
            program.input,
            program.steps,
            tools,
            solver.settings.model_steps,
            lambda _, step: not step.error and (step.tool == "sql" or tools[step.tool].deterministic),
            context=context,
        )
    )


def _is_term_ignored(program: Demonstration, name: str, definitions: Definitions, sql_tool: Tool) -> bool:
    """Return whether the question uses the term `name` and no query does, so that the model would be asked again."""
    assert sql_tool.source
    usage = match_spellings(program.questions, definitions.terms.values())
    queries = [step.argument for step in program.steps if step.tool == "sql"]
    return all(name in sql_tool.source.review_query(query, usage).ignored_terms for query in queries)


def _list_results(transcript: Transcript) -> list[tuple[str | None, Any]]:
    return [(step.result, step.value) for step in transcript.steps]


def _compare_replays(
    run: RunRecord, program: Demonstration, expected: str, before: Transcript, after: Transcript
) -> RunChange:
    row = Row(program.input, (expected,))
    answers = [_get_answer(run, program, transcript) for transcript in (before, after)]
    verdicts = [judge_record(row, Record("answered", answer), create_scorer()) for answer in answers]
    change = _CHANGES[verdicts[0].kind == "right", verdicts[1].kind == "right"]
    return RunChange(run["id"], program.input, expected, answers[0], answers[1], change)


def _get_answer(run: RunRecord, program: Demonstration, transcript: Transcript) -> str:
    """If the model copied its answer from a result instead of referring to it, the last result stands for it."""
    if [step.result for step in transcript.steps] == [step.result for step in program.steps]:
        return str(run["answer"])
    with suppress(ToolError):
        answer, _ = substitute_answer_references(program.answer or "", transcript)
        if answer != program.answer:
            return answer
    return transcript.steps[-1].result or transcript.steps[-1].error or ""

"""`art tune`: finds the best settings for one task, and stores them under `[tasks.NAME]` in art.toml."""

import codecs
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from math import ceil, log2
from pathlib import Path
from statistics import fmean
from typing import Any

from art.batch.rows import Row
from art.core.errors import ModelError, SetupError
from art.core.filesystem import write_atomically
from art.evaluation import strategies
from art.evaluation.experiment import ProgressFactory
from art.evaluation.scoring.scorers import create_scorer
from art.evaluation.statistics import Difference, Estimate, Scores, accuracy, difference
from art.evaluation.verdicts import scores, try_out
from art.improve.destination import shuffle_distinct_rows
from art.library.editor import lock_file, validate_task_name
from art.project.settings import FILE_NAME
from art.runtime.request import Options
from art.runtime.settings import TaskSettings
from art.runtime.voting import reject_side_effects
from art.solver import Solver

SettingsTable = Mapping[str, Any]

_TUNED_KEYS = ("direct", "retrieve", "cluster", "demonstrations")
_DEMONSTRATION_COUNTS = (2, 4, 10)
_MIN_FIRST_STAGE_ROWS = 4
_SIGNIFICANCE_LEVEL = 0.1
"""Two-sided. Only a gain is stored, so the false positive rate is 5%."""


@dataclass(frozen=True)
class Candidate:
    name: str
    table: SettingsTable
    scores: list[float | None] = field(default_factory=list)
    """One score for each row that was run before the candidate was eliminated."""


@dataclass(frozen=True)
class TuningReport:
    path: Path
    candidates: Sequence[Candidate]
    """Best first."""
    stored: bool
    best: Estimate | None
    current: Estimate | None
    difference: Difference | None
    """`best`, `current` and `difference` are measured on the validation rows."""


@dataclass(frozen=True)
class Tuning:
    """`Tuning(solver, "refunds", rows).tune()`."""

    solver: Solver
    task: str
    rows: Sequence[Row]
    options: Options = field(default_factory=Options)
    scorer: str = "auto"
    percent_as_fraction: bool = False
    seed: int = 0
    force: bool = False
    concurrency: int | None = None

    def tune(self, show: ProgressFactory = lambda label: nullcontext(lambda summary: None)) -> TuningReport:
        """Select a candidate on half of the rows. Store it only if it is significantly better on the other half."""
        solver = self.solver
        if not solver.project:
            raise SetupError(f"There is no {FILE_NAME} to store the settings in: run 'art init', or give --project.")
        snapshot = solver.libraries.get_snapshot()
        rows = shuffle_distinct_rows(self.rows, self.seed)
        if self.task not in snapshot.tasks and self.task not in solver.settings.tasks:
            validate_task_name(self.task)
        if not solver.settings.allow_effects:
            reject_side_effects(snapshot.tools)
        if len(rows) < 2:
            raise SetupError(f"Tuning needs at least 2 distinct questions, and 40 are recommended. Got {len(rows)}.")
        create_scorer(self.scorer)  # Reject an unknown scorer before any row runs.
        selection_rows = rows[: len(rows) // 2]
        validation_rows = rows[len(rows) // 2 :]
        current = Candidate(
            "as it is now", {key: value for key, value in self._get_current_table().items() if key in _TUNED_KEYS}
        )
        candidates = [candidate for candidate in self._list_candidates() if candidate.table != current.table]
        ranked = self._rank_candidates(candidates, selection_rows, show)
        best_scores = self._score_candidate(ranked[0], validation_rows, show)
        current_scores = self._score_candidate(current, validation_rows, show)
        gain = difference((best_scores, current_scores))
        stored = self.force or bool(gain and gain.value > 0 and gain.p < _SIGNIFICANCE_LEVEL)
        if stored or self.task not in snapshot.tasks:  # Either way, --task NAME works from now on.
            store_task_settings(solver.project / FILE_NAME, self.task, ranked[0].table if stored else None)
        return TuningReport(
            solver.project / FILE_NAME,
            ranked,
            stored,
            best=accuracy(best_scores),
            current=accuracy(current_scores),
            difference=gain,
        )

    def _get_current_table(self) -> SettingsTable:
        return self.solver.settings.tasks.get(self.task, TaskSettings()).model_dump(exclude_defaults=True)

    def _list_candidates(self) -> list[Candidate]:
        """The order breaks ties: general candidates come before specific ones."""
        settings = self.solver.settings
        snapshot = self.solver.libraries.get_snapshot()
        available = snapshot.tools.keys() | settings.model_steps.keys()
        excluded = {*settings.exclude_tasks, *(self.options.get("exclude_tasks") or ())}
        clusters = {
            task.cluster
            for task in snapshot.tasks.values()
            if task.cluster and excluded.isdisjoint((task.name, task.cluster))
            if any(demonstration.tool_names <= available for demonstration in task.demonstrations)
        }
        named_task = snapshot.tasks.get(self.task)
        # All counts of at least the size of the task are equivalent.
        size = (
            len(named_task.demonstrations)
            if named_task and len(named_task.demonstrations) > 1
            else max(_DEMONSTRATION_COUNTS)
        )
        counts = {min(count, size) for count in _DEMONSTRATION_COUNTS} - {min(settings.demonstrations, size)}
        return [
            Candidate("its own demonstrations" if named_task else "retrieval", {}),
            *([Candidate("retrieval", {"retrieve": True})] if named_task else []),
            Candidate("no tools", {"direct": True}),
            *(Candidate(f"{count} demonstrations", {"demonstrations": count}) for count in sorted(counts)),
            *(Candidate(f"cluster {cluster}", {"cluster": cluster}) for cluster in sorted(clusters)),
        ]

    def _rank_candidates(
        self, remaining: list[Candidate], rows: Sequence[Row], show: ProgressFactory
    ) -> list[Candidate]:
        """Successive halving: after each stage the worse half is eliminated, and the row count doubles."""
        eliminated: list[Candidate] = []
        start = 0
        stop = max(_MIN_FIRST_STAGE_ROWS, ceil(len(rows) / 2 ** (ceil(log2(len(remaining))) - 1)))
        while len(remaining) > 1 and start < len(rows):
            for candidate in remaining:
                candidate.scores.extend(self._score_candidate(candidate, rows[start:stop], show))
            remaining.sort(key=_compute_mean_score, reverse=True)
            survivor_count = ceil(len(remaining) / 2)
            eliminated = remaining[survivor_count:] + eliminated
            remaining = remaining[:survivor_count]
            start = stop
            stop *= 2
        return remaining + eliminated

    def _score_candidate(self, candidate: Candidate, rows: Sequence[Row], show: ProgressFactory) -> Scores:
        table = TaskSettings(**_remove_tuned_keys(self._get_current_table()), **candidate.table)
        solver = self.solver.create_variant(self.solver.libraries.get_snapshot(), tasks={self.task: table})
        strategy = strategies.art(solver, self.options | Options(task=self.task, seed=self.seed, fallback=False))
        scorer = create_scorer(self.scorer, self.percent_as_fraction)
        with show(candidate.name) as progress:
            verdicts = try_out(strategy, rows, scorer, self.concurrency or solver.concurrency, progress)
        if all(verdict.score is None for verdict in verdicts):
            raise ModelError(verdicts[0].record.reason)
        return scores(verdicts)


def _compute_mean_score(candidate: Candidate) -> float:
    return fmean(score for score in candidate.scores if score is not None)


def _remove_tuned_keys(table: SettingsTable) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in _TUNED_KEYS}


def store_task_settings(path: Path, task: str, winner: SettingsTable | None) -> None:
    """Create the table of `task` if necessary, and write `winner` into it. The rest of the file is preserved."""
    import tomlkit
    from tomlkit.items import InlineTable

    with lock_file(path):
        content = path.read_bytes() if path.exists() else b""
        text = content.decode("utf-8-sig")
        expected_data = tomllib.loads(text)
        old_table = expected_data.setdefault("tasks", {}).get(task, {})
        new_table = old_table if winner is None else _remove_tuned_keys(old_table) | dict(winner)
        is_new = task not in expected_data["tasks"]
        expected_data["tasks"][task] = new_table
        table_text = tomlkit.dumps({"tasks": {task: new_table}})
        document = tomlkit.parse(text)
        if is_new and not isinstance(document.get("tasks"), InlineTable):
            text = text.removesuffix("\n") + f"\n\n{table_text}" if text else table_text
        else:
            table = document.setdefault("tasks", {}).setdefault(task, {})
            table.update(winner or {})
            for key in old_table.keys() - new_table.keys():
                del table[key]
            text = tomlkit.dumps(document)
        if tomllib.loads(text) != expected_data:  # tomlkit misplaces keys in some layouts of dotted keys.
            raise SetupError(
                f"{path} was not modified, because its layout is not supported. Add this to it:\n{table_text}"
            )
        if content.count(b"\r\n") == content.count(b"\n") > 0:
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        bom = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        write_atomically(path, bom + text.encode())

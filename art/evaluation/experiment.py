"""Runs each configuration on each dataset and seed, and writes the results to an output directory."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from art.batch.change_detection import guard_against_data_changes
from art.batch.executor import ProgressCallback, run_rows
from art.batch.fingerprint import find_changed_keys, hash_file, hash_value
from art.batch.journal import Journal
from art.batch.output import create_overwrite_error
from art.batch.record import MODEL_ERROR, Strategy
from art.batch.rows import Columns
from art.core.errors import SetupError
from art.core.filesystem import EVALUATION_FILES, write_atomically
from art.evaluation import strategies
from art.evaluation.configurations import Configuration
from art.evaluation.labelled import find_companion_file, read_labelled
from art.evaluation.predictions import read_predictions
from art.evaluation.reference_sql import ReferenceQueryRunner
from art.evaluation.report import render_report
from art.evaluation.results import ConfigurationResult, Dataset, build_results
from art.evaluation.scoring.approval import get_expected_calls
from art.evaluation.scoring.scorers import Scorer, create_scorer
from art.evaluation.verdicts import Verdict, judge_journal, judge_record
from art.runtime.request import Options
from art.runtime.voting import reject_side_effects

RESULTS_FILE, REPORT_FILE, JOURNAL_FILE = EVALUATION_FILES

ProgressFactory = Callable[[str], AbstractContextManager[ProgressCallback]]
"""Takes a label, and provides the progress callback for one configuration on one dataset."""

_STRATEGIES_WITH_EXAMPLES = ("few-shot", "auto-cot")


@dataclass(frozen=True)
class Experiment:
    files: Sequence[Path]
    configurations: Sequence[Configuration]
    predictions: Sequence[Path] = ()
    baseline: str | None = None
    options: Options = field(default_factory=Options)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """Instructions by file stem."""
    columns: Columns = field(default_factory=Columns)
    limit: int | None = None
    seeds: Sequence[int | None] = ()
    train: Path | None = None
    shots: int = strategies.DEFAULT_SHOT_COUNT
    scorer: str = "auto"
    percent_as_fraction: bool = False
    concurrency: int | None = None
    restart: bool = False
    solver_keywords: Mapping[str, Any] = field(default_factory=dict)
    """The `Solver` arguments that select the data on which reference SQL runs."""

    def run(self, output_directory: Path, show_progress: ProgressFactory) -> dict[str, Any]:
        """Run the rows that the journal in `output_directory` lacks, then write and return the results."""
        scorer = create_scorer(self.scorer, self.percent_as_fraction)
        with closing(ReferenceQueryRunner(self.solver_keywords, self.options.get("context"))) as query_runner:
            datasets = [self._load_dataset(path, query_runner) for path in dict.fromkeys(self.files)]
        self._check_side_effects(datasets)
        prediction_results = [self._score_predictions(source, datasets, scorer) for source in self.predictions]
        self._check_baseline(prediction_results)
        output_directory.mkdir(parents=True, exist_ok=True)
        with Journal(output_directory / JOURNAL_FILE) as journal:
            _check_overwrite(journal, output_directory)
            # Configurations and datasets run sequentially, so that requests share a cached prefix.
            run_results = [
                self._run_configuration(configuration, datasets, scorer, journal, show_progress)
                for configuration in self.configurations
            ]
            results = build_results(datasets, run_results + prediction_results, self.baseline, self._describe_setup())
            _write_outputs(results, journal, output_directory)
        return results

    def _load_dataset(self, path: Path, query_runner: ReferenceQueryRunner) -> Dataset:
        load_rows = partial(
            read_labelled,
            columns=self.columns,
            choices=self.options.get("choices") or (),
            resolve_sql=query_runner.resolve_row,
        )
        rows, invalid_rows = load_rows(path, limit=self.limit)
        base_strategies = {configuration.variant.base for configuration in self.configurations}
        needs_examples = not base_strategies.isdisjoint(_STRATEGIES_WITH_EXAMPLES)
        training_rows = load_rows(find_companion_file(self.train, path))[0] if self.train and needs_examples else []
        if self.descriptions and path.stem not in self.descriptions:
            logging.getLogger("art").warning("--descriptions has no entry for '%s'.", path.stem)
        is_stem_unique = len({file for file in self.files if file.stem == path.stem}) == 1
        return Dataset(
            name=path.stem if is_stem_unique else str(path),
            path=path,
            digest=hash_file(path),
            rows=rows,
            invalid_rows=invalid_rows,
            description=self.descriptions.get(path.stem, self.options.get("describe")),
            training_rows=training_rows,
        )

    def _check_side_effects(self, datasets: Sequence[Dataset]) -> None:
        """Reject tools with side effects, unless a row that expects an approval request shows they are intended."""
        if any(get_expected_calls(row) for dataset in datasets for row in dataset.rows):
            return
        for configuration in self.configurations:
            if configuration.is_dry_run:
                reject_side_effects(configuration.solver.libraries.get_snapshot().tools)

    def _check_baseline(self, prediction_results: Sequence[ConfigurationResult]) -> None:
        names = {result.name for result in prediction_results}
        for configuration in self.configurations:
            names |= {configuration.name, configuration.variant.name}
        if self.baseline and self.baseline not in names:
            raise SetupError(f"The baseline '{self.baseline}' is not among the strategies that are compared.")

    def _score_predictions(self, source: Path, datasets: Sequence[Dataset], scorer: Scorer) -> ConfigurationResult:
        if len(datasets) > 1 and not source.is_dir():
            raise SetupError("With several labelled files, --predictions must be a directory with a file for each.")
        is_stem_unique = [path.stem for path in self.predictions].count(source.stem) == 1
        name = source.stem if is_stem_unique else str(source)
        if any(configuration.name == name for configuration in self.configurations):
            name += " (predictions)"
        verdicts = {}
        for dataset in datasets:
            records = read_predictions(find_companion_file(source, dataset.path), dataset.rows, self.columns.encoding)
            pairs = zip(dataset.rows, records, strict=True)
            verdicts[dataset.name] = [[judge_record(row, record, scorer) for row, record in pairs]]
        return ConfigurationResult(name=name, strategy=name, verdicts=verdicts)

    def _run_configuration(
        self,
        configuration: Configuration,
        datasets: Sequence[Dataset],
        scorer: Scorer,
        journal: Journal,
        show_progress: ProgressFactory,
    ) -> ConfigurationResult:
        verdicts: dict[str, list[list[Verdict]]] = {dataset.name: [] for dataset in datasets}
        with closing(configuration.solver) as solver:
            for dataset in datasets:
                for seed in self.seeds or [None]:
                    label = f"{configuration.name}, {dataset.name}" + ("" if seed is None else f", seed {seed}")
                    options = self.options | Options(describe=dataset.description, seed=seed)
                    options |= configuration.variant.options
                    fingerprint = self._compute_fingerprint(configuration, dataset, options)
                    self._prepare_journal(journal, dataset, label, fingerprint)
                    strategy = self._create_strategy(configuration, dataset, options)
                    if "tables" in fingerprint and not solver.settings.allow_effects:
                        strategy = guard_against_data_changes(strategy, solver.settings)
                    with show_progress(label) as progress:
                        run_rows(journal, strategy, self.concurrency or solver.concurrency, progress=progress)
                    verdicts[dataset.name].append(judge_journal(journal, scorer))
            uses_library = configuration.uses_library(has_training_rows=bool(self.train))
            snapshot = solver.libraries.get_snapshot() if uses_library else None
        return ConfigurationResult(
            name=configuration.name,
            strategy=configuration.variant.name,
            verdicts=verdicts,
            model=None if configuration.function else solver.settings.model,
            settings=None if configuration.function else configuration.get_redacted_settings(),
            library_digest=solver.libraries.compute_fingerprint() if uses_library else None,
            in_library={
                dataset.name: strategies.flag_demonstrated_rows(snapshot, dataset.rows)
                for dataset in datasets
                if snapshot
            },
        )

    def _compute_fingerprint(self, configuration: Configuration, dataset: Dataset, options: Options) -> dict[str, str]:
        variant = configuration.variant
        fingerprint = configuration.compute_fingerprint(options, has_training_rows=bool(dataset.training_rows))
        fingerprint |= {"strategy": variant.base}
        if variant.base in _STRATEGIES_WITH_EXAMPLES:
            example_rows = dataset.training_rows or (dataset.rows if variant.base == "auto-cot" else [])
            examples = [(row.question, row.choices, row.targets) for row in example_rows]
            fingerprint["examples"] = hash_value([variant.shots or self.shots, examples])
        return fingerprint

    def _prepare_journal(self, journal: Journal, dataset: Dataset, label: str, fingerprint: dict[str, str]) -> None:
        """Load the rows of `dataset` with their records for `fingerprint`, and delete the records to be rerun."""
        previous_fingerprint = journal.get_metadata(label)
        if previous_fingerprint and (changed_keys := find_changed_keys(previous_fingerprint, fingerprint)):
            logging.getLogger("art").info("%s: changed since the last run: %s.", label, ", ".join(changed_keys))
        journal.set_metadata(label, fingerprint)
        journal.load_rows(dataset.rows, job=hash_value([label, fingerprint]))
        for key, _, record in journal.iter_entries():
            if record and (self.restart or (record.status == MODEL_ERROR and not record.effects)):
                journal.delete_records(key)

    def _create_strategy(self, configuration: Configuration, dataset: Dataset, options: Options) -> Strategy:
        if configuration.function:
            return strategies.calling(configuration.function.call)
        variant = configuration.variant
        solver = configuration.solver.create_dry_run_solver() if configuration.is_dry_run else configuration.solver
        return strategies.create_builtin_strategy(
            variant.base, solver, options, variant.shots or self.shots, dataset.training_rows, dataset.rows
        )

    def _describe_setup(self) -> dict[str, Any]:
        options = self.options | Options(context=None)  # It may contain credentials, and reports are shared.
        return {
            "scorer": self.scorer,
            "percent_as": "fraction" if self.percent_as_fraction else "number",
            "limit": self.limit,
            "seeds": list(self.seeds),
            "shots": self.shots,
            "train": self.train and str(self.train),
            "options": {name: getattr(value, "__name__", value) for name, value in options.items() if value},
        }


def _write_outputs(results: Mapping[str, Any], journal: Journal, output_directory: Path) -> None:
    results_json = json.dumps(results, ensure_ascii=False, indent=1)
    outputs = {RESULTS_FILE: results_json + "\n", REPORT_FILE: render_report(json.loads(results_json))}
    _check_overwrite(journal, output_directory)
    for filename, text in outputs.items():
        content = text.encode(errors="replace")
        journal.add_output_digest(hashlib.sha256(content).digest())
        write_atomically(output_directory / filename, content)


def _check_overwrite(journal: Journal, output_directory: Path) -> None:
    """Raise an error if an output file exists and `journal` has no record of having written it."""
    for path in (output_directory / RESULTS_FILE, output_directory / REPORT_FILE):
        if path.exists() and not journal.has_output_digest(bytes.fromhex(hash_file(path))):
            raise create_overwrite_error(path)

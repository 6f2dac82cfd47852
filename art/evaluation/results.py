"""Builds the content of results.json."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from art.batch.rows import Row
from art.evaluation.baselines import format_question
from art.evaluation.scoring.fields import score_fields
from art.evaluation.scoring.multiple_choice import find_selected_option, list_options, match_option
from art.evaluation.statistics import Estimate, Scores, accuracy, difference
from art.evaluation.verdicts import VERDICT_LABELS, Verdict

RESULTS_VERSION = 1

_COST_METRICS = ("steps", "prompt_tokens", "completion_tokens", "seconds")


@dataclass(frozen=True)
class Dataset:
    name: str
    path: Path
    digest: str
    rows: Sequence[Row]
    invalid_rows: Sequence[Row]
    description: str | None
    training_rows: Sequence[Row]


@dataclass(frozen=True)
class ConfigurationResult:
    """The verdicts of one configuration, or of one predictions file."""

    name: str
    strategy: str
    verdicts: Mapping[str, Sequence[Sequence[Verdict]]]
    """Indexed by dataset name, seed and row."""
    model: str | None = None
    settings: Mapping[str, Any] | None = None
    library_digest: str | None = None
    in_library: Mapping[str, Sequence[bool]] = field(default_factory=dict)
    """By dataset name, whether each row is also a demonstration."""

    def group_by_row(self, dataset_name: str) -> Iterator[list[Verdict]]:
        """Yield each row's scored verdicts, at most one for each seed."""
        for row_verdicts in zip(*self.verdicts[dataset_name], strict=True):
            yield [verdict for verdict in row_verdicts if verdict.score is not None]

    def compute_scores(self, dataset_name: str, include_guesses: bool = False) -> Scores:
        """Return each row's mean score over seeds. Repeated runs of a row are not independent samples."""
        return [
            _compute_mean(
                (verdict.score or 0) + (verdict.guess_score if include_guesses else 0) for verdict in row_verdicts
            )
            for row_verdicts in self.group_by_row(dataset_name)
        ]


def build_results(
    datasets: Sequence[Dataset],
    results: Sequence[ConfigurationResult],
    baseline_name: str | None,
    setup: Mapping[str, Any],
) -> dict[str, Any]:
    baselines = {result.name: _find_baseline(result, results, baseline_name) for result in results}
    dataset_names = [dataset.name for dataset in datasets]
    return {
        "version": RESULTS_VERSION,
        "art": version("art-orchestrator"),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "setup": setup,
        "strategies": [
            {
                "name": result.name,
                "strategy": result.strategy,
                "model": result.model,
                **_compute_metrics(result, baselines[result.name], dataset_names),
                "library_sha256": result.library_digest,
                "settings": result.settings,
            }
            for result in results
        ],
        "files": [
            {
                "name": dataset.name,
                "path": str(dataset.path),
                "sha256": dataset.digest,
                "describe": dataset.description,
                "bad_rows": [{"line": row.line, "problem": row.problem} for row in dataset.invalid_rows],
                "strategies": [
                    {"name": result.name, **_compute_metrics(result, baselines[result.name], [dataset.name])}
                    for result in results
                ],
                "rows": [_serialize_row(dataset, row_index, results) for row_index in range(len(dataset.rows))],
            }
            for dataset in datasets
        ],
    }


def _find_baseline(
    result: ConfigurationResult, results: Sequence[ConfigurationResult], baseline_name: str | None
) -> ConfigurationResult | None:
    """Return the baseline strategy's result on the same model, or else on its first model."""
    baseline_name = baseline_name or results[0].strategy
    candidates = [candidate for candidate in results if baseline_name in (candidate.name, candidate.strategy)]
    if result is candidates[0]:
        return None
    same_model = [candidate for candidate in candidates if candidate.model == result.model and candidate is not result]
    return (same_model or candidates)[0]


def _compute_metrics(
    result: ConfigurationResult, baseline: ConfigurationResult | None, dataset_names: Sequence[str]
) -> dict[str, Any]:
    verdicts = [
        verdict for name in dataset_names for seed_verdicts in result.verdicts[name] for verdict in seed_verdicts
    ]
    scored_verdicts = [verdict for verdict in verdicts if verdict.score is not None]
    records = [verdict.record for verdict in scored_verdicts]
    kind_counts = Counter(verdict.kind for verdict in verdicts)
    call_count = sum(record.tool_calls for record in records)
    failure_count = sum(record.tool_failures for record in records)
    scores = [result.compute_scores(name) for name in dataset_names]
    accuracy_with_guesses = None
    if kind_counts["guessed"]:
        accuracy_with_guesses = accuracy(*(result.compute_scores(name, include_guesses=True) for name in dataset_names))
    paired_difference = None
    if baseline:
        paired_difference = difference(*zip(scores, map(baseline.compute_scores, dataset_names), strict=True))
    return {
        "accuracy": _serialize_estimate(accuracy(*scores)),
        "accuracy_with_guesses": _serialize_estimate(accuracy_with_guesses),
        "baseline": baseline and baseline.name,
        "difference": _serialize_estimate(paired_difference),
        "tool_use": _compute_mean(record.tool_calls > 0 for record in records),
        "accuracy_with_tool": _compute_mean(
            verdict.score or 0 for verdict in scored_verdicts if verdict.record.tool_calls
        ),
        "tool_success": 1 - failure_count / call_count if call_count else None,
        **{metric: _compute_mean(getattr(record, metric) for record in records) for metric in _COST_METRICS},
        "kinds": {kind: kind_counts[kind] for kind in VERDICT_LABELS},
        "rows_in_library": sum(sum(result.in_library.get(name, ())) for name in dataset_names),
        "fields": _compute_field_accuracies(result, dataset_names),
        "confusion": _build_confusion_matrix(scored_verdicts),
    }


def _compute_field_accuracies(result: ConfigurationResult, dataset_names: Sequence[str]) -> dict[str, Any]:
    """Return the accuracy of each field, over the rows that have a label for it."""
    scores_by_field: defaultdict[str, list[float | None]] = defaultdict(list)
    for dataset_name in dataset_names:
        for row_verdicts in filter(None, result.group_by_row(dataset_name)):
            seed_scores = [score_fields(_get_scored_answer(verdict), verdict.row) for verdict in row_verdicts]
            for name in seed_scores[0]:
                scores_by_field[name].append(_compute_mean(field_scores[name] for field_scores in seed_scores))
    return {name: _serialize_estimate(accuracy(scores)) for name, scores in scores_by_field.items()}


def _build_confusion_matrix(verdicts: Sequence[Verdict]) -> dict[str, Any] | None:
    """Count by expected and actual choice, with a last column for no answer. All rows must have the same choices."""
    if len({verdict.row.choices for verdict in verdicts}) != 1 or not (choices := verdicts[0].row.choices):
        return None
    counts = [[0] * (len(choices) + 1) for _ in choices]
    for verdict in verdicts:
        options = list_options(verdict.row.question, choices)
        accepted_options = [option for target in verdict.row.targets if (option := match_option(target, options))]
        if not accepted_options:
            continue
        answer = _get_scored_answer(verdict)
        actual = find_selected_option(answer, options, verdict.row.question) if answer else None
        expected = actual if actual and actual in accepted_options else accepted_options[0]
        counts[options.index(expected)][options.index(actual) if actual else -1] += 1
    return {"choices": list(choices), "counts": counts}


def _get_scored_answer(verdict: Verdict) -> str | None:
    return None if verdict.kind == "guessed" else verdict.record.answer


def _serialize_row(dataset: Dataset, row_index: int, results: Sequence[ConfigurationResult]) -> dict[str, Any]:
    row = dataset.rows[row_index]
    return {
        "id": row.id,
        "line": row.line,
        "question": format_question(row),
        "targets": row.targets,
        "in_library": any(result.in_library[dataset.name][row_index] for result in results if result.in_library),
        "runs": {
            result.name: [_serialize_verdict(verdicts[row_index]) for verdicts in result.verdicts[dataset.name]]
            for result in results
        },
    }


def _serialize_verdict(verdict: Verdict) -> dict[str, Any]:
    record_fields = {name: value for name, value in vars(verdict.record).items() if name not in ("paused", "table")}
    return {"kind": verdict.kind, "score": verdict.score, **record_fields}


def _serialize_estimate(estimate: Estimate | None) -> dict[str, Any] | None:
    return asdict(estimate) if estimate else None


def _compute_mean(values: Iterable[float]) -> float | None:
    value_list = list(values)
    return fmean(value_list) if value_list else None

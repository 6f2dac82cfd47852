"""Example providers for the `few-shot` and `auto-cot` baselines. A row is never its own example."""

import asyncio
import random
from collections.abc import Callable, Sequence
from functools import lru_cache

from art.batch.rows import Row
from art.core.concurrency import run_in_thread
from art.core.model import Embedder, Usage
from art.evaluation.baselines import ANSWER_PREFIX, Example, ExampleProvider, PromptingBaseline, format_question
from art.evaluation.scoring.multiple_choice import list_options, match_option
from art.prompt.demonstrations import render_answer
from art.runtime.request import Options
from art.solver import Solver

_MAX_CLUSTERED_ROWS = 1000


@lru_cache(maxsize=8192)
def normalize_question(question: str) -> str:
    """Return a key that ignores case, whitespace and final punctuation."""
    return "".join(question.casefold().split()).rstrip(".?!")


def get_question_keys(row: Row) -> set[str]:
    """Return the normalized question of `row`, with and without its choices."""
    return {normalize_question(row.question), normalize_question(format_question(row))}


def _create_question_matcher(row: Row) -> Callable[[str], bool]:
    keys = get_question_keys(row)
    return lambda question: normalize_question(question) in keys


def build_hide_option(row: Row) -> Options:
    """Return the option that excludes demonstrations whose input is the question of `row`."""
    is_same_question = _create_question_matcher(row)
    return {"hide": lambda demonstration: is_same_question(demonstration.input)}


def create_training_examples(training_rows: Sequence[Row], shot_count: int, seed: int | None) -> ExampleProvider:
    """Provide the same random sample for every row, so that requests share a cached prefix."""
    shuffled_rows = random.Random(seed or 0).sample(training_rows, len(training_rows))
    candidates = [
        Example(format_question(row), f"{ANSWER_PREFIX} {_get_target_text(row)}")
        for row in shuffled_rows[: shot_count * 2 + 1]
    ]

    async def get_examples(row: Row) -> tuple[Sequence[Example], Usage]:
        return _exclude_row(candidates, row)[:shot_count], Usage()

    return get_examples


def _exclude_row(examples: Sequence[Example], row: Row) -> list[Example]:
    is_same_question = _create_question_matcher(row)
    return [example for example in examples if not is_same_question(example.question)]


def _get_target_text(row: Row) -> str:
    """Return the first target, with an option's letter replaced by its text."""
    option = match_option(row.targets[0], list_options(row.question, row.choices)) if row.choices else None
    return option.text if option else row.targets[0]


def create_library_examples(solver: Solver, shot_count: int, options: Options) -> ExampleProvider:
    """Provide the inputs and answers of the demonstrations that `solver` selects for a row."""

    async def get_examples(row: Row) -> tuple[Sequence[Example], Usage]:
        row_options = options | build_hide_option(row)
        _, selections = await run_in_thread(lambda: solver.prompt(format_question(row), **row_options))
        demonstrations = [selection.demonstration for selection in selections if selection.demonstration.answer]
        examples = [
            Example(demonstration.input, f"{ANSWER_PREFIX} {render_answer(demonstration)}")
            for demonstration in demonstrations[-shot_count:]
        ]
        return examples, Usage()

    return get_examples


def create_auto_cot_examples(
    baseline: PromptingBaseline, rows: Sequence[Row], shot_count: int, embedder: Embedder
) -> ExampleProvider:
    """Provide the model's own reasoning on one question from each cluster of `rows`. Targets are not used."""
    generated_examples: list[Example] = []
    generation_lock = asyncio.Lock()
    pending_rows: list[Row] | None = None

    async def get_examples(row: Row) -> tuple[Sequence[Example], Usage]:
        nonlocal pending_rows
        total_usage = Usage()
        async with generation_lock:
            if pending_rows is None:
                cluster_count = shot_count + 1  # One extra, for a row that is itself a representative.
                pending_rows = await run_in_thread(lambda: _select_representatives(rows, cluster_count, embedder))
            while pending_rows and len(_exclude_row(generated_examples, row)) < shot_count:
                reply, answer, _, usage = await baseline.ask_model(pending_rows[0])
                if answer:
                    generated_examples.append(Example(format_question(pending_rows[0]), reply))
                del pending_rows[0]
                total_usage += usage
        return _exclude_row(generated_examples, row)[:shot_count], total_usage

    return get_examples


def _select_representatives(rows: Sequence[Row], cluster_count: int, embedder: Embedder) -> list[Row]:
    """Return the row nearest to each k-means centroid of the questions' embeddings."""
    from scipy.cluster.vq import kmeans

    vectors = embedder.embed([row.question for row in rows[:_MAX_CLUSTERED_ROWS]])
    centroids, _ = kmeans(vectors, min(cluster_count, len(vectors)), rng=0)
    nearest_indexes = (centroids @ vectors.T).argmax(axis=1).tolist()
    return [rows[index] for index in dict.fromkeys(nearest_indexes)]

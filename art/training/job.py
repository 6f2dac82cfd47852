"""One training run, from validation to the saved model."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from art.batch.fingerprint import compute_fingerprint, hash_value
from art.batch.rows import Row, apply_row_context
from art.core.errors import ContextError, SetupError, create_missing_extra_error
from art.core.filesystem import read_json
from art.core.hub import fetch_hub_file
from art.evaluation.baselines import format_question
from art.evaluation.few_shot import build_hide_option
from art.models.factory import create_model
from art.models.local.gguf_conversion import validate_checkpoint
from art.runtime.request import Options, check_question
from art.solver import Solver
from art.training.config import Recipe
from art.training.metrics import StepMetrics, extract_step_metrics
from art.training.output_directory import find_last_checkpoint, lock_output_directory, validate_output_directory
from art.training.policy import CHAT_PROMPT_ERROR
from art.training.rewards import answer_reward
from art.training.rollouts import rollout_function

_REQUIRED_PACKAGES = ("torch", "transformers", "trl", "peft", "matplotlib")
_MODEL_ADVICE = "Give --model the hub id or directory of a causal language model in transformers' format."

_logger = logging.getLogger("art")


@dataclass(frozen=True)
class TrainingResult:
    steps: list[StepMetrics]
    is_loadable: bool
    """Whether `local:DIRECTORY` can load the model."""


@dataclass(frozen=True)
class Training:
    """Trains the solver's model. If `output_directory` has a checkpoint, training resumes from it.

    Training(solver, rows, Path("out"), Recipe(steps=50)).train()
    """

    solver: Solver
    rows: Sequence[Row]
    output_directory: Path
    recipe: Recipe = field(default_factory=Recipe)
    options: Options = field(default_factory=Options)
    scorer: str = "auto"
    percent_as_fraction: bool = False
    concurrency: int | None = None

    def train(self, on_step: Callable[[StepMetrics], None] = lambda step: None) -> TrainingResult | None:
        """Call `on_step` after each step. Under accelerate, only the main process calls it and returns a result."""
        if missing_packages := [name for name in _REQUIRED_PACKAGES if not find_spec(name)]:
            raise create_missing_extra_error(f"{missing_packages[0]} is not installed, so training", "train")
        validate_output_directory(self.output_directory)
        reward = answer_reward(self.scorer, self.percent_as_fraction)
        source = _resolve_model_source(self.solver.settings.model)
        is_loadable = _check_model(source)
        solver = self.solver.create_variant(self.solver.libraries.get_snapshot(), model=f"local:{source}")
        if not (solver.settings.resume_by or solver.settings.thinking):  # Training needs each run as one document.
            completion_model = create_model(solver.settings.model_copy(update={"resume_by": "completion"}))
            solver = solver.create_variant(solver.libraries.get_snapshot(), completion_model)
        generate_rollouts = rollout_function(solver, self.options, self.concurrency, _map_contexts(self.rows))
        rows = self._select_valid_rows(solver)
        with lock_output_directory(self.output_directory, self._fingerprint_setup(solver, rows), self.recipe.steps):
            from art.training import grpo

            trainer = grpo.create_trainer(
                source=source,
                rows=rows,
                settings=solver.settings,
                recipe=self.recipe,
                output_directory=self.output_directory,
                generate_rollouts=generate_rollouts,
                answer_reward=reward,
            )
            trainer.add_callback(grpo.MetricsCallback(self.output_directory, on_step))
            completed_steps, checkpoint = find_last_checkpoint(self.output_directory)
            if checkpoint:
                _logger.info("Resuming after step %d.", completed_steps)
            if checkpoint and completed_steps == self.recipe.steps:
                grpo.restore_checkpoint(trainer, checkpoint)
            else:
                grpo.run_training(trainer, checkpoint)
            if not trainer.is_world_process_zero():
                return None
            grpo.save_model(trainer, self.output_directory)
        return TrainingResult(extract_step_metrics(trainer.state.log_history), is_loadable)

    def _select_valid_rows(self, solver: Solver) -> list[Row]:
        """Build each row's prompt in advance, so that no row fails in the middle of training."""
        errors = [self._find_row_error(solver, row) for row in self.rows]
        valid_rows = [row for row, error in zip(self.rows, errors, strict=True) if not error]
        if errors and not valid_rows:
            raise SetupError(errors[0])
        for row, error in zip(self.rows, errors, strict=True):
            if error:
                _logger.warning("Row %s is skipped. %s", row.id, error)
        required_count = self.recipe.questions * int(os.environ.get("WORLD_SIZE", 1))
        if len(valid_rows) < required_count:
            raise SetupError(
                f"A step takes {required_count} rows, and there are {len(valid_rows)}: add rows or lower --questions."
            )
        return valid_rows

    def _find_row_error(self, solver: Solver, row: Row) -> str | None:
        if not row.targets:
            return "Training needs each row's correct answer."
        try:
            request, _ = solver.prompt(
                format_question(row), **apply_row_context(row, self.options) | build_hide_option(row)
            )
        except ContextError as error:
            return str(error)
        return None if isinstance(request.prompt, str) else CHAT_PROMPT_ERROR

    def _fingerprint_setup(self, solver: Solver, rows: Sequence[Row]) -> dict[str, str]:
        flags = asdict(self.recipe) | {"scorer": self.scorer, "percent_as": self.percent_as_fraction}
        hyperparameters = {name: value for name, value in flags.items() if name not in ("steps", "save_every")}
        return compute_fingerprint(solver, {**self.options, **hyperparameters}) | {
            "rows": hash_value([(format_question(row), row.targets, *filter(None, [row.context])) for row in rows])
        }


def _map_contexts(rows: Sequence[Row]) -> dict[str, Any]:
    """Return the context of each question. The trainer identifies a row by its question alone."""
    contexts: dict[str, Any] = {}
    for row in rows:
        if contexts.setdefault(check_question(format_question(row), {}), row.context) != row.context:
            raise SetupError(f"Row {row.id} repeats a question with another context. Keep one of those rows.")
    return contexts


def _resolve_model_source(model: str) -> str:
    source = model.removeprefix("local:")
    if Path(source).expanduser().is_dir():
        return str(Path(source).expanduser().resolve())
    if ":" in source or "gguf" in source.lower():
        raise SetupError(f"'{model}' cannot be trained: it is a server's model or a GGUF file. {_MODEL_ADVICE}")
    if source.count("/") != 1 or source.startswith(("/", ".", "~")):
        raise SetupError(f"There is no model at '{source}'. {_MODEL_ADVICE}")
    return source


def _check_model(source: str) -> bool:
    """Reject an untrainable model before downloading its weights. Returns whether the embedded engine can load it."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CAUSAL_MODEL_CLASSES

    fetch_file = Path(source).joinpath if Path(source).is_dir() else partial(fetch_hub_file, source)
    config = read_json(fetch_file("config.json"))
    if set(config.get("architectures") or ()).isdisjoint(CAUSAL_MODEL_CLASSES.values()) or config.get(
        "quantization_config"
    ):
        raise SetupError(f"'{source}' cannot be trained: it is quantized, or another kind of model. {_MODEL_ADVICE}")
    try:
        validate_checkpoint(source, fetch_file)
    except SetupError:
        _logger.warning("local: loads only SmolLM checkpoints, so the result will need a server or converting to GGUF.")
        return False
    return True

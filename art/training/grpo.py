"""TRL's trainer, configured as in ARTIST. Importing this loads torch."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import huggingface_hub.constants
import torch
import transformers
from datasets import Dataset
from peft import LoraConfig
from peft.helpers import disable_input_dtype_casting
from trl import GRPOConfig, GRPOTrainer

from art.batch.rows import Row
from art.evaluation.baselines import format_question
from art.project.settings import Settings
from art.training import metrics
from art.training.config import Recipe
from art.training.output_directory import ADAPTER_DIRECTORY, CHECKPOINTS_DIRECTORY
from art.training.rewards import count_tool_calls, format_reward, score_well_formedness, tool_reward

DEFAULT_MAX_TOKENS = 256
"""Lower than the solver's default, with which one long rollout would delay its whole batch."""


def create_trainer(
    source: str,
    rows: Sequence[Row],
    settings: Settings,
    recipe: Recipe,
    output_directory: Path,
    generate_rollouts: Callable[..., Any],
    answer_reward: Callable[..., Any],
) -> Any:
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # TRL would report each run to the hub.
    transformers.logging.set_verbosity_error()
    warnings.filterwarnings("ignore", "You are using `rollout_func`")
    if settings.threads:
        torch.set_num_threads(settings.threads)
    has_gpu = torch.accelerator.is_available()
    use_bfloat16 = _has_bfloat16(has_gpu)
    config = GRPOConfig(
        output_dir=str(output_directory / CHECKPOINTS_DIRECTORY),
        # Trainable weights need float32, since their updates are small.
        model_init_kwargs={
            "dtype": torch.bfloat16 if use_bfloat16 and recipe.rank else torch.float32,
            "device_map": None,
        },
        bf16=use_bfloat16,
        use_cpu=not has_gpu,
        activation_checkpointing=has_gpu,
        loss_type="grpo",
        beta=recipe.kl,
        reward_weights=[*recipe.weights, 0, 0],
        temperature=settings.temperature or 1.0,
        max_completion_length=settings.max_tokens if "max_tokens" in settings.model_fields_set else DEFAULT_MAX_TOKENS,
        num_generations=recipe.rollouts,
        per_device_train_batch_size=recipe.rollouts,
        gradient_accumulation_steps=recipe.questions,
        max_steps=recipe.steps,
        learning_rate=recipe.effective_learning_rate,
        lr_scheduler_type="constant",  # So that more steps can be added later.
        seed=recipe.seed,
        save_steps=recipe.save_every,
        save_total_limit=2,
        logging_steps=1,
        disable_tqdm=True,
    )
    lora_config = LoraConfig(
        task_type="CAUSAL_LM", r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear"
    )
    trainer = GRPOTrainer(
        source,
        [answer_reward, format_reward, tool_reward, score_well_formedness, count_tool_calls],
        config,
        Dataset.from_list([{"prompt": format_question(row), "answer": list(row.targets)} for row in rows]),
        # AutoTokenizer rebuilds some tokenizers, and would save one that is not the model's own.
        processing_class=transformers.PreTrainedTokenizerFast.from_pretrained(source),
        peft_config=lora_config if recipe.rank else None,
        rollout_func=generate_rollouts,
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def _has_bfloat16(has_gpu: bool) -> bool:
    """Whether the hardware supports bfloat16. Emulated bfloat16 is slower than float32."""
    if has_gpu:
        return bool(torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class MetricsCallback(transformers.TrainerCallback):  # type: ignore[misc]
    """Logs each step, plots at each checkpoint, and stops early if there is no learning signal."""

    def __init__(self, output_directory: Path, on_step: Callable[[metrics.StepMetrics], None]) -> None:
        self._output_directory = output_directory
        self._on_step = on_step

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if not metrics.extract_step_metrics([logs | {"step": state.global_step}]):  # The final summary is logged too.
            return
        steps = metrics.extract_step_metrics(state.log_history)
        if state.is_world_process_zero:
            metrics.write_log(steps, self._output_directory)
            self._on_step(steps[-1])
        if len(steps) == min(metrics.EARLY_STOP_STEPS, state.max_steps):
            metrics.require_learning_signal(steps)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            metrics.plot_metrics(metrics.extract_step_metrics(state.log_history), self._output_directory)


def run_training(trainer: Any, checkpoint: Path | None) -> None:
    # PEFT would cast each adapter's input to float32, and autocast would cast it back.
    with disable_input_dtype_casting(trainer.model):
        trainer.train(checkpoint and str(checkpoint))


def restore_checkpoint(trainer: Any, checkpoint: Path) -> None:
    """Load the `checkpoint` of a completed run. Resuming with `trainer.train` would run one extra step."""
    trainer._load_from_checkpoint(str(checkpoint))
    trainer.state = transformers.TrainerState.load_from_json(checkpoint / "trainer_state.json")


def save_model(trainer: Any, output_directory: Path) -> None:
    """Save the merged model in `output_directory`, and the LoRA adapter, if any, in a subdirectory."""
    # In bfloat16, much of an adapter's change to the weights would be lost to rounding.
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False).to("cpu", torch.float32)
    if hasattr(model, "merge_and_unload"):
        model.save_pretrained(output_directory / ADAPTER_DIRECTORY)
        model = model.merge_and_unload()
    model.config.use_cache = True  # The trainer disables it.
    with tempfile.TemporaryDirectory(dir=output_directory, prefix=".") as temporary_directory:
        model.save_pretrained(temporary_directory)
        trainer.processing_class.save_pretrained(temporary_directory)
        for path in Path(temporary_directory).iterdir():
            path.replace(output_directory / path.name)

"""Per-step training metrics: the log, the plot and the early stopping check."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from art.core.errors import ArtError
from art.core.filesystem import replace_atomically, write_atomically

LOG_FILE = "log.jsonl"
PLOT_FILE = "curves.png"
EARLY_STOP_STEPS = 10
"""Training stops if this many initial steps have no reward variance."""

StepMetrics = dict[str, float]

_METRICS = {
    "reward": ("reward", "Weighted reward"),
    "answer": ("rewards/answer_reward/mean", "Answer reward"),
    "format": ("rewards/format_reward/mean", "Format reward"),
    "tools": ("rewards/tool_reward/mean", "Tool reward"),
    "well_formed": ("rewards/well_formed/mean", "Well-formed programs"),
    "tool_calls": ("rewards/tool_calls/mean", "Tool calls a run"),
    "tokens": ("completions/mean_length", "Tokens by the model"),
    "tied": ("frac_reward_zero_std", "Questions whose rollouts tie"),
}


class NoLearningSignalError(ArtError):
    """GRPO learns from differences between the rollouts of one question, and there were none."""


def extract_step_metrics(history: Iterable[Mapping[str, Any]]) -> list[StepMetrics]:
    """Return each step's means from the trainer's log `history`, which checkpoints preserve across a resume."""
    return [
        {"step": entry["step"]} | {name: round(entry[key], 4) for name, (key, _) in _METRICS.items()}
        for entry in history
        if "reward" in entry
    ]


def require_learning_signal(steps: Sequence[StepMetrics]) -> None:
    """Raises NothingToLearn, with the likely cause, if every rollout of each question had the same reward."""
    if any(step["tied"] < 1 for step in steps):
        return
    if all(step["answer"] == 1 for step in steps):
        cause = "The model already answers all questions correctly: use harder questions."
    elif not any(step["well_formed"] for step in steps):
        cause = "It never finished a program: show it a demonstration with --task, or raise --max-tokens."
    elif not any(step["answer"] for step in steps):
        cause = (
            "It never found a correct answer: check --target and --scorer, add easier rows, or try 'art learn' first."
        )
    else:
        cause = "Its runs do not vary: raise --temperature or --rollouts."
    raise NoLearningSignalError(
        f"Nothing can be learned: in {len(steps)} steps, all rollouts of a question had the same reward. {cause}"
    )


def write_log(steps: Sequence[StepMetrics], output_directory: Path) -> None:
    write_atomically(output_directory / LOG_FILE, "".join(f"{json.dumps(step)}\n" for step in steps))


def plot_metrics(steps: Sequence[StepMetrics], output_directory: Path) -> None:
    """Plot each step as a point, and a moving average over a tenth of the steps as a line."""
    import numpy as np
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 5.5), layout="constrained")
    step_numbers = [step["step"] for step in steps]
    window = max(1, len(steps) // 10)
    for axes, (name, (_, title)) in zip(figure.subplots(2, 4, sharex=True).flat, _METRICS.items(), strict=True):
        values = [step[name] for step in steps]
        axes.plot(step_numbers, values, ".", color="C0", alpha=0.3)
        axes.plot(step_numbers[window - 1 :], np.convolve(values, np.ones(window) / window, "valid"), color="C0")
        axes.set(title=title, ylim=(0, 1.05 * max(1, *values)))
    figure.supxlabel("Step")
    with replace_atomically(output_directory / PLOT_FILE) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=90)

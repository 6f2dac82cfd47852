"""`art train`."""

import time
from argparse import Namespace
from dataclasses import fields

from art.cli.arguments import build_columns, build_options, create_solver
from art.cli.console import Console
from art.evaluation.labelled import read_labelled
from art.training import Recipe, Training
from art.training.metrics import LOG_FILE, PLOT_FILE, NoLearningSignalError, StepMetrics
from art.training.output_directory import find_last_checkpoint


def train_model(arguments: Namespace, console: Console) -> int:
    rows, _ = read_labelled(arguments.file, build_columns(arguments), arguments.limit)
    recipe = _build_recipe(arguments)
    output_directory = arguments.output
    start_time = time.monotonic()

    def print_metrics(metrics: StepMetrics) -> None:
        values = ", ".join(f"{name.replace('_', ' ')} {value:.2f}" for name, value in metrics.items() if name != "step")
        elapsed_seconds = time.monotonic() - start_time
        console.print_message(f"Step {metrics['step']}/{recipe.steps}, {elapsed_seconds:,.0f} s: {values}")

    with create_solver(arguments) as solver:
        training = Training(
            solver,
            rows,
            output_directory,
            recipe,
            options=build_options(arguments),
            scorer=arguments.scorer,
            percent_as_fraction=arguments.percent_as == "fraction",
            concurrency=arguments.concurrency,
        )
        try:
            result = training.train(print_metrics)
        except NoLearningSignalError as error:
            console.print_message(str(error), "warning")
            return 1
        except KeyboardInterrupt:
            if step := find_last_checkpoint(output_directory)[0]:
                console.print_message(
                    f"Step {step} is kept. Run the same command to resume, or --steps {step} to stop."
                )
            raise
    if result:
        usage = (
            f"Use it with --model local:{output_directory}" if result.is_loadable else "Serve it, or convert it to GGUF"
        )
        console.print_result(
            f"Wrote the model to {output_directory}, with {LOG_FILE} and {PLOT_FILE}. {usage}. "
            "Keep the same --task and --notation."
        )
    return 0


def _build_recipe(arguments: Namespace) -> Recipe:
    # --steps is stored as `updates`, because `steps` is also the name of a solver setting.
    values = vars(arguments) | {"steps": arguments.updates}
    return Recipe(**{field.name: values[field.name] for field in fields(Recipe) if values[field.name] is not None})

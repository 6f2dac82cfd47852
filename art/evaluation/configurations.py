"""The configurations that an experiment compares. Each is one strategy on one model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from art.batch.fingerprint import compute_fingerprint, compute_settings_fingerprint
from art.core.errors import SetupError
from art.evaluation.baselines import build_instruction
from art.evaluation.scoring.plugins import UserFunction, is_function_reference, load_function
from art.evaluation.strategies import ToollessSolver, Variant, resolve_variant
from art.project.settings import PATH_SETTINGS, Settings
from art.runtime.request import Options
from art.solver import Solver

_URL_CREDENTIALS_AND_QUERY = re.compile(r"(?<=://)[^/]*@|\?.*")


@dataclass(frozen=True)
class Configuration:
    name: str
    variant: Variant
    solver: Solver
    function: UserFunction | None = None

    @property
    def is_dry_run(self) -> bool:
        """Whether calls to tools with side effects must be withheld."""
        return self.variant.base == "art" and not self.solver.settings.allow_effects

    def uses_library(self, has_training_rows: bool) -> bool:
        return self.variant.base.startswith("art") or (self.variant.base == "few-shot" and not has_training_rows)

    def compute_fingerprint(self, options: Options, has_training_rows: bool) -> dict[str, str]:
        """Hash only the inputs that this strategy uses, so that a library edit does not invalidate baselines."""
        if self.function:
            return {"function": self.function.digest}
        if self.uses_library(has_training_rows):
            return compute_fingerprint(self.solver, options)
        baseline_options = {"describe": build_instruction(options), "seed": options.get("seed")}
        return compute_settings_fingerprint(self.solver.settings, baseline_options)

    def get_redacted_settings(self) -> dict[str, Any]:
        """Return the settings without secrets: `base_url` loses its credentials, and a table keeps only its keys."""
        settings = self.solver.settings.model_dump(mode="json")
        if settings["base_url"]:
            settings["base_url"] = _URL_CREDENTIALS_AND_QUERY.sub("", settings["base_url"])
        return {name: sorted(value) if isinstance(value, dict) else value for name, value in settings.items()}


def create_configurations(
    strategy_names: Sequence[str], models: Sequence[str], solver_arguments: Mapping[str, Any]
) -> list[Configuration]:
    """Create and validate a configuration for each strategy and model."""
    base_settings = Solver(**solver_arguments).settings
    configurations: dict[str, Configuration] = {}
    for model in models or [""]:
        for strategy_name in strategy_names:
            variant = resolve_variant(strategy_name, base_settings.strategies)
            function = load_function(variant.base) if is_function_reference(variant.base) else None
            varies_by_model = len(models) > 1 and not function and "model" not in variant.settings
            name = f"{variant.name} on {model}" if varies_by_model else variant.name
            overrides = ({"model": model} if model else {}) | dict(variant.settings)
            solver = _create_solver(variant, _apply_overrides(solver_arguments, base_settings, overrides))
            configurations.setdefault(name, Configuration(name, variant, solver, function))
    return list(configurations.values())


def _create_solver(variant: Variant, arguments: dict[str, Any]) -> Solver:
    arguments["tool_options"] = arguments.pop("tools", None)
    solver_class = Solver
    if variant.base == "art-no-tools":
        solver_class = ToollessSolver
        arguments["notation"] = "art"  # The only notation in which the model can write a step's result.
    try:
        solver = solver_class(**arguments)
    except SetupError as error:
        raise SetupError(f"Strategy '{variant.name}': {error}") from None
    solver.libraries.watch = False
    return solver


def _apply_overrides(
    arguments: Mapping[str, Any], base_settings: Settings, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Merge `overrides` into `arguments`. `base_url` and `api_key_env` do not carry over to another endpoint."""
    merged = dict(arguments)
    if model := overrides.get("model"):
        provider = model.partition(":")[0]
        has_separate_endpoint = model in base_settings.models or provider == "local"
        changes_provider = "model" in arguments and provider != base_settings.model.partition(":")[0]
        if has_separate_endpoint or changes_provider:
            merged.pop("base_url", None)
            merged.pop("api_key_env", None)
    if overrides.get("base_url", base_settings.base_url) != base_settings.base_url:
        merged.pop("api_key_env", None)
    path_lists = {name: [*merged.get(name, ()), *overrides[name]] for name in PATH_SETTINGS if name in overrides}
    return merged | dict(overrides) | path_lists

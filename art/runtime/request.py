"""The options of one question, and the validated request that is built from them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from art.core.errors import SetupError, format_unknown_name
from art.core.events import Listener, ignore_event
from art.core.result import Result
from art.core.serialization import replace_surrogates
from art.library.parser import parse_run
from art.library.task import Demonstration
from art.notations.references import escape_references
from art.runtime.answer_spec import AnswerSpec, create_answer_spec
from art.runtime.settings import RunSettings, ensure_list
from art.runtime.voting import MAX_SAMPLES, get_sampling_parameters
from art.tools.executor import Approver

MAX_QUESTION_LENGTH = 2_000_000
"""In characters."""
MAX_INHERITED_TURNS = 7
"""The number of its own earlier turns that a result contributes to `history`."""

_SETTING_OPTIONS = ("temperature", "samples", "fallback")


class Options(TypedDict, total=False):
    """The keyword arguments of `Solver.solve`. None is equivalent to omitting the key."""

    task: str | None
    """The task whose demonstrations are selected first."""
    describe: str | None
    """The instruction of a new task."""
    context: Any
    """Passed to tools through `ToolContext`. It is never part of a prompt."""
    history: Sequence[Result | Demonstration | tuple[str, str | None] | Mapping[str, Any]] | None
    """Earlier turns: results or their JSON, (question, answer) pairs, or chat messages with `role` and `content`."""
    answer_type: Any
    """A type that pydantic validates, or a JSON Schema."""
    choices: Sequence[str] | None
    allow_tools: Collection[str] | None
    allow_tasks: Collection[str] | None
    exclude_tasks: Collection[str] | None
    hide: Callable[[Demonstration], bool] | None
    """Demonstrations for which this returns True are excluded."""
    approve: Approver | None
    temperature: float | None
    seed: int | None
    samples: int | None
    """The maximum number of runs. The majority answer is returned."""
    fallback: bool | None
    """Whether to request a direct answer if the program fails."""
    on_event: Listener | None
    log_fields: Mapping[str, Any] | None
    """Extra fields for the record in the run log. The runtime ignores them."""


@dataclass(frozen=True)
class SolveRequest:
    """A question with its validated options. Build it with `create_request`."""

    question: str
    settings: RunSettings
    """The settings with the task's table and the caller's options applied."""
    answer_spec: AnswerSpec
    task: str | None
    description: str
    context: Any
    history: tuple[Demonstration, ...]
    allowed_tools: frozenset[str] | None
    allowed_tasks: frozenset[str] | None
    excluded_tasks: frozenset[str]
    hide: Callable[[Demonstration], bool] | None
    approve: Approver | None
    temperature: float | None
    seed: int | None
    listener: Listener
    options: Options
    """The caller's options, which a paused run and the run log store."""


def create_request(question: str, options: Options, settings: RunSettings) -> SolveRequest:
    """Validate `question` and `options`. Raises SetupError for an invalid value, and TypeError for an unknown key."""
    question = check_question(question, options)
    settings = resolve_settings(settings, options)
    return SolveRequest(
        question=question,
        settings=settings,
        answer_spec=create_answer_spec(question, options.get("answer_type"), options.get("choices") or ()),
        task=options.get("task"),
        description=options.get("describe") or "",
        context=options.get("context"),
        history=parse_history(options),
        allowed_tools=_parse_names(options.get("allow_tools")),
        allowed_tasks=_parse_names(options.get("allow_tasks")),
        excluded_tasks=_parse_names(options.get("exclude_tasks")) or frozenset(),
        hide=options.get("hide"),
        approve=options.get("approve"),
        temperature=settings.temperature,
        seed=options.get("seed"),
        listener=options.get("on_event") or ignore_event,
        options=options,
    )


def create_sample_request(request: SolveRequest, sample_index: int) -> SolveRequest:
    """Return `request` with the temperature and seed of the sample at `sample_index`."""
    options = get_sample_options(sample_index, request.settings, request.options)
    return replace(request, temperature=options["temperature"], seed=options["seed"], options=options)


def get_sample_options(sample_index: int, settings: RunSettings, options: Options) -> Options:
    temperature, seed = get_sampling_parameters(sample_index, settings.temperature, options.get("seed"))
    return options | {"temperature": temperature, "seed": seed}


def check_question(question: str, options: Mapping[str, Any]) -> str:
    """Validate `question` and the keys of `options`. Return `question` stripped, with normalized line endings."""
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(format_unknown_name("option", name, Options.__annotations__))
    if options.get("samples") not in (None, *range(1, MAX_SAMPLES + 1)):
        raise SetupError(f"samples must be an integer from 1 to {MAX_SAMPLES}, not {options['samples']!r}.")
    if not isinstance(question, str):
        raise TypeError(f"The question must be text, not {type(question).__name__}.")
    if len(question) > MAX_QUESTION_LENGTH:
        raise SetupError(
            f"The question is longer than {MAX_QUESTION_LENGTH:,} characters: pass long texts with --docs."
        )
    question = replace_surrogates(question).replace("\r\n", "\n").strip()
    if not question:
        raise SetupError("The question is empty.")
    return question


def resolve_settings(settings: RunSettings, options: Options) -> RunSettings:
    """Apply the named task's table to `settings`, and then the options that override a setting."""
    overrides = {name: value for name in _SETTING_OPTIONS if (value := options.get(name)) is not None}
    settings = settings.apply_task_settings(options.get("task"))
    return settings.model_copy(update=overrides) if overrides else settings


def _parse_names(names: Collection[str] | None) -> frozenset[str] | None:
    return None if names is None else frozenset(ensure_list(names))


def parse_history(options: Options) -> tuple[Demonstration, ...]:
    """Convert the `history` option to turns. If its first item is a result, that result's earlier turns precede it."""
    turns: list[Demonstration] = []
    for item in options.get("history") or ():
        if program := _get_program(item):
            turn = parse_run(program)
            if not turns:
                turns.extend(turn.earlier_turns[-MAX_INHERITED_TURNS:])
            turns.append(replace(turn, earlier_turns=()))
        elif isinstance(item, Demonstration):
            turns.append(item)
        elif isinstance(item, Result):
            turns.append(_create_turn(item.question, item.answer))
        elif isinstance(item, Mapping) and item.get("role") == "user" and "content" in item:
            turns.append(_create_turn(item["content"], None))
        elif isinstance(item, Mapping) and item.get("role") == "assistant" and "content" in item:
            has_open_question = turns and turns[-1].answer is None and not turns[-1].steps
            question = turns.pop().input if has_open_question else ""
            turns.append(_create_turn(question, item["content"]))
        elif isinstance(item, tuple | list) and len(item) == 2:
            turns.append(_create_turn(*item))
        else:
            raise SetupError(
                "history takes earlier results, (question, answer) pairs, or user and assistant messages with role "
                "and content."
            )
    return tuple(turn for turn in turns if turn.input or turn.answer)


def _get_program(history_item: object) -> str | None:
    """Return the program of a result, or of a result's JSON data."""
    if isinstance(history_item, Result):
        return history_item.program
    program = history_item.get("program") if isinstance(history_item, Mapping) else None
    return program if isinstance(program, str) else None


def _create_turn(question: object, answer: object) -> Demonstration:
    answer_text = escape_references(replace_surrogates(str(answer)), 0) if answer else None
    return Demonstration(replace_surrogates(str(question or "")), (), answer_text)

"""The public facade: builds the dependencies of a question and calls the pipeline."""

import asyncio
import copy
import os
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, Unpack

from art.core.concurrency import run_in_thread, run_sync
from art.core.errors import AccessError, ModelError, SetupError
from art.core.events import Finished
from art.core.model import Embedder, Message, Model, Request, estimate_tokens
from art.core.result import Result, get_failure_status
from art.core.serialization import text_of
from art.core.tool import Tool
from art.core.transcript import Transcript
from art.models.factory import create_model
from art.models.retry import generate_completion
from art.models.scripted import ScriptedModel
from art.project import run_log
from art.project.feedback import mark_run
from art.project.migrations import migrate_paused_run
from art.project.registry import Registry
from art.project.settings import load_settings
from art.project.trust import TEMPLATE_DIRECTORY, find_project
from art.prompt.builder import PromptBuilder
from art.retrieval.base import Retriever
from art.retrieval.embedders import open_embedder
from art.retrieval.selection import SelectedDemonstration
from art.retrieval.snapshot import Snapshot
from art.runtime.analysis import analyze_question
from art.runtime.concurrent_map import amap_concurrently, map_concurrently
from art.runtime.event_stream import EventStream
from art.runtime.example_messages import Style, build_example_messages
from art.runtime.notation_selection import select_notation
from art.runtime.paused_run import PausedRun, extract_paused_data
from art.runtime.pipeline import Dependencies, RunCancelledError, answer_question, plan_run
from art.runtime.planner import create_direct_plan, create_plan
from art.runtime.request import Options, SolveRequest, check_question, create_request
from art.runtime.request_builder import RequestBuilder
from art.runtime.run_state import RunState, generate_run_id
from art.runtime.settings import ensure_list
from art.runtime.tracing import record_run, start_run_span
from art.runtime.validators import select_validators
from art.tools.decorator import tool
from art.tools.executor import Approver

PathLike = str | os.PathLike[str]

SERVER_CONCURRENCY = 16


class Solver:
    """Answers questions. One instance serves any number of threads and event loops at once.

    `tools` takes tools, plain functions and directories of tool files. `approve` is called for each call that needs
    approval, and `log` appends each run to the run log. Other keywords are the settings of art.toml.
    Models, tasks and tools are loaded on first use.

    Example:
        with Solver(tables=["sales.csv"]) as solver:
            print(solver.solve("What was the revenue in May?").answer)
    """

    simulates_tools: ClassVar[bool] = False
    """Whether the model writes the result of each tool call itself, as in the `art-no-tools` baseline."""

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        tools: Iterable[Callable[..., Any] | PathLike] | PathLike = (),
        project: PathLike | None = None,
        embedder: str | Embedder | None = None,
        retriever: Retriever | None = None,
        approve: Approver | None = None,
        log: bool = False,
        tool_options: Mapping[str, Mapping[str, Any]] | None = None,
        **settings: Any,
    ) -> None:
        tool_items = [*ensure_list(settings.pop("tool_folders", None) or ()), *ensure_list(tools)]
        settings["tool_folders"] = [item for item in tool_items if not callable(item)]
        settings["tools"] = tool_options
        if isinstance(model, str):
            settings["model"] = model
        if isinstance(embedder, str):
            settings["embedder"] = embedder
        self.project = find_project(project)
        self.settings = load_settings(self.project, settings)
        self._custom_model = None if isinstance(model, str) else model
        self._models: dict[str, Model] = {}
        if embedder is None or isinstance(embedder, str):
            embedder = open_embedder(self.settings.embedder)
        self.embedder = embedder
        inline_tools = [item if isinstance(item, Tool) else tool(item) for item in tool_items if callable(item)]
        self.libraries = Registry(self.settings, self.project, inline_tools, embedder, self._ask_model, retriever)
        template_directory = self.project / TEMPLATE_DIRECTORY if self.project else None
        self._prompt_builder = PromptBuilder(template_directory, self.settings.instructions)
        self._approve = approve
        self._logs_runs = log
        self._fixed_snapshot: Snapshot | None = None

    @property
    def model(self) -> Model:
        return self._custom_model or self._get_model(self.settings.model)

    @property
    def concurrency(self) -> int:
        """The default number of concurrent runs."""
        settings = self.settings
        if not settings.model.startswith("local:"):
            return SERVER_CONCURRENCY
        return settings.slots * (1 if self._custom_model else settings.max_engine_count)

    def solve(self, question: str, **options: Unpack[Options]) -> Result:
        """Answer `question`. If there is no answer, the result's `status` and `reason` explain why.

        Raises SetupError for an invalid file, setting or argument, and ModelError if the model fails before any step.
        """
        return run_sync(self.asolve(question, **options))

    async def asolve(self, question: str, **options: Unpack[Options]) -> Result:
        """`solve` on the caller's event loop, which also runs the async tools."""
        request = self._create_request(question, options)
        return await self._run_request(request, Transcript(request.question))

    def solve_many(
        self, questions: Iterable[str], *, concurrency: int | None = None, **options: Unpack[Options]
    ) -> Generator[Result]:
        """Yield the result of each question, in order. `questions` is consumed lazily, so it can have any length.

        The failure of one question becomes its result. SetupError and AccessError affect all, and are raised.
        """
        _reject_single_question(questions)
        return map_concurrently(partial(self._solve_item, options), questions, concurrency or self.concurrency)

    def asolve_many(
        self, questions: Iterable[str], *, concurrency: int | None = None, **options: Unpack[Options]
    ) -> AsyncGenerator[Result]:
        """`solve_many` for `async for`."""
        _reject_single_question(questions)
        return amap_concurrently(partial(self._solve_item, options), questions, concurrency or self.concurrency)

    def stream(self, question: str, **options: Unpack[Options]) -> EventStream:
        """Return an iterator over the events of the run. The last event is `Finished`, which has the result."""
        return EventStream(lambda listener: self.asolve(question, **options | {"on_event": listener}))

    def resume(self, saved: Result | Mapping[str, Any], *, approved: bool, **options: Unpack[Options]) -> Result:
        """Resume a `needs_approval` run, in any process. Pass `context` and `answer_type` again."""
        return run_sync(self.aresume(saved, approved=approved, **options))

    async def aresume(self, saved: Result | Mapping[str, Any], *, approved: bool, **options: Unpack[Options]) -> Result:
        """`resume` on the caller's event loop."""
        data = migrate_paused_run(extract_paused_data(saved))
        saved_options = await run_in_thread(partial(self.libraries.migrate_options, data.get("options", {})))
        paused_run = PausedRun.load({**data, "options": saved_options}, options)
        paused_run.ledger.decisions[paused_run.key] = approved is True
        request = self._create_request(paused_run.transcript.question, paused_run.options)
        return await self._run_request(request, paused_run.transcript, paused_run)

    async def acontinue_transcript(self, transcript: Transcript, **options: Unpack[Options]) -> Result:
        """Let the model continue after the last step of `transcript`."""
        return await self._run_request(self._create_request(transcript.question, options), transcript)

    def feedback(self, run: Result | str, *, correct: bool, answer: str | None = None, note: str | None = None) -> None:
        """Label a result, or the logged run with the id `run`, as correct or not. `answer` is the expected answer."""
        if isinstance(run, Result):
            record = next(run_log.list_runs(run.id), None) or run_log.build_record(run, self.settings, self.project, {})
        else:
            record = run_log.find_run(run)
        mark_run(record, correct, None if answer is None else text_of(answer), note)

    def create_variant(self, snapshot: Snapshot, model_override: Model | None = None, **settings: Any) -> Self:
        """Return a copy that uses `snapshot` and `settings`, has no approver and does not log its runs."""
        variant = copy.copy(self)
        variant.settings = self.settings.model_copy(update=settings)
        variant._fixed_snapshot = snapshot
        variant._custom_model = model_override or self._custom_model
        variant._approve = None
        variant._logs_runs = False
        return variant

    def create_dry_run_solver(self) -> Self:
        """Return a variant in which every tool with side effects needs approval, so that a run pauses at its call."""
        snapshot = self._get_snapshot()
        tools = {
            name: definition if definition.read_only else replace(definition, approval=True)
            for name, definition in snapshot.tools.items()
        }
        return self.create_variant(replace(snapshot, tools=tools))

    def prompt(self, question: str, **options: Unpack[Options]) -> tuple[Request, list[SelectedDemonstration]]:
        """Return the first request of a run and its demonstrations. No model is loaded, so tokens are estimated."""
        request = self._create_request(question, options)
        if request.settings.direct:
            plan = create_direct_plan(request, self.model)
        else:
            snapshot = self._get_snapshot()
            notation_name = select_notation(request.settings, self.model)
            plan = plan_run(analyze_question(request, snapshot), self._create_dependencies(snapshot), notation_name)
        state = RunState(request, plan, Transcript(request.question))
        request_builder = RequestBuilder(self._prompt_builder, self.model.context, _estimate_token_count)
        return run_sync(request_builder.build_request(state)), state.demonstrations

    def examples(self, question: str, *, style: Style = "openai", **options: Unpack[Options]) -> list[Any]:
        """Return the demonstrations for `question` as chat messages with tool calls, for use in other software.

        No model is loaded. With `style="pydantic-ai"` the result is a `message_history` of that library.
        """
        analysis = analyze_question(self._create_request(question, options), self._get_snapshot())
        plan = create_plan(analysis, ScriptedModel(()), "native")
        return build_example_messages(plan, self._prompt_builder, style)

    def close(self) -> None:
        """Stop the embedded engine and any MCP servers, which otherwise run until the process exits."""
        self.libraries.close()
        for model in self._models.values():
            model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _solve_item(self, options: Options, question: str) -> Result:
        try:
            check_question(question, options)
        except SetupError as error:
            return Result(generate_run_id(), question, "bad_row", reason=str(error))
        try:
            return await self.asolve(question, **options)
        except AccessError:
            raise
        except ModelError as error:
            return Result(generate_run_id(), question, get_failure_status(error), reason=str(error))

    async def _run_request(
        self, request: SolveRequest, transcript: Transcript, paused_run: PausedRun | None = None
    ) -> Result:
        start_time = time.perf_counter()
        with start_run_span(self.model) as span:
            is_direct = request.settings.direct and not transcript.segments
            snapshot = None if is_direct else self._fixed_snapshot or await run_in_thread(self._get_snapshot)
            try:
                result = await answer_question(request, self._create_dependencies(snapshot), transcript, paused_run)
            except RunCancelledError as cancellation:
                self._finalize_result(cancellation.result, request, start_time)
                raise asyncio.CancelledError from None
            result = self._finalize_result(result, request, start_time)
            if span:
                record_run(span, result)
        request.listener(Finished(result))
        return result

    def _finalize_result(self, result: Result, request: SolveRequest, start_time: float) -> Result:
        """Return `result` with its duration, and append it to the run log."""
        result = replace(result, seconds=round(time.perf_counter() - start_time, 3))
        if self._logs_runs:
            run_log.append_record(run_log.build_record(result, self.settings, self.project, request.options))
        return result

    def _create_request(self, question: str, options: Options) -> SolveRequest:
        return create_request(question, options | {"approve": options.get("approve") or self._approve}, self.settings)

    def _create_dependencies(self, snapshot: Snapshot | None) -> Dependencies:
        validators = select_validators(self.settings.disabled_validators)
        return Dependencies(self.model, self._prompt_builder, validators, snapshot, self.simulates_tools)

    def _get_snapshot(self) -> Snapshot:
        return self._fixed_snapshot or self.libraries.get_snapshot()

    def _get_model(self, name: str) -> Model:
        if name in self._models:
            return self._models[name]
        # With setdefault, concurrent callers get the same instance.
        return self._models.setdefault(name, create_model(self.settings.get_model_settings(name)))

    async def _ask_model(self, model_name: str, prompt: str) -> str:
        request = Request((Message("user", prompt),), self.settings.max_tokens)
        text, finish, _ = await generate_completion(self._get_model(model_name), request)
        if finish.reason == "length":
            raise ModelError(f"The reply of {model_name} was truncated at max_tokens={request.max_tokens}.")
        return text


async def _estimate_token_count(text: str) -> int:
    return estimate_tokens(text)


def _reject_single_question(questions: Iterable[str]) -> None:
    if isinstance(questions, str):
        raise TypeError("questions must be a list of questions, not a string. Call solve for a single question.")

"""The state that all requests share: the solver, the queue for its model, and the runs that wait for approval."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Annotated, Any, cast

from fastapi import Depends, Request

from art.core.errors import SetupError
from art.core.events import Event, Listener, StepStarted, ignore_event
from art.core.result import Result
from art.improve.pending_call import amend_pending_call
from art.project import approvals, run_log
from art.project.approvals import ApprovalNotFoundError, PendingApproval
from art.runtime.request import Options, check_question
from art.solver import Solver
from art.web.environment import describe_environment_mismatch
from art.web.errors import ApiError
from art.web.keys import get_current_key
from art.web.permissions import can_view_run, resolve_context


class Service:
    """At most `concurrency` runs execute at once, and `queue_size` more wait.

    `flags` are the command-line flags of `solver`, which `art resume` needs to continue a run that paused here.
    """

    def __init__(
        self,
        solver: Solver,
        default_options: Options,
        concurrency: int,
        queue_size: int,
        report_directories: Sequence[Path],
        flags: Mapping[str, Any] | None = None,
    ) -> None:
        self.solver = solver
        self.default_options = default_options
        self.report_directories = report_directories
        self.active_run_ids: set[str] = set()
        """The runs whose id a client has, and whose log record is missing or out of date until they end."""
        self._slots = asyncio.Semaphore(concurrency)
        self._remaining_capacity = concurrency + queue_size
        self._flags = flags or {}

    def merge_options(self, request_options: Options) -> Options:
        """Return `default_options` overridden by `request_options`. The current key sets the user and context."""
        request_options = request_options | Options(
            context=resolve_context(request_options.get("context")), log_fields={"user": get_current_key().name}
        )
        options = self.default_options.copy()
        if request_options.get("answer_type") or request_options.get("choices"):
            options |= Options(answer_type=None, choices=None)
        excluded_tasks = [*(options.get("exclude_tasks") or ()), *(request_options.get("exclude_tasks") or ())]
        overrides = cast(Options, {name: value for name, value in request_options.items() if value is not None})
        return options | overrides | Options(exclude_tasks=excluded_tasks)

    @asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[None]:
        """Wait until a run may use the model. Raise ApiError if the queue is full."""
        if not self._remaining_capacity:
            raise ApiError(429, "queue_full", "The queue is full. Retry shortly, or start with a larger --queue.")
        self._remaining_capacity -= 1
        try:
            async with self._slots:
                yield
        finally:
            self._remaining_capacity += 1

    async def solve_question(
        self, question: str, request_options: Options, listener: Listener | None = None
    ) -> dict[str, Any]:
        options = self.merge_options(request_options)
        check_question(question, options)
        started_run_ids: set[str] = set()

        def handle_event(event: Event) -> None:
            if isinstance(event, StepStarted):
                started_run_ids.add(event.run)
                self.active_run_ids.add(event.run)
            (listener or ignore_event)(event)

        try:
            async with self.acquire_slot():
                event_option = Options(on_event=handle_event if listener else None)
                result = await self.solver.asolve(question, **options | event_option)
        finally:
            self.active_run_ids -= started_run_ids
        return self._publish_result(result, options, self._flags, Path.cwd())

    async def decide_approval(
        self, approval_id: str, approved: bool, listener: Listener | None = None
    ) -> dict[str, Any]:
        """Resume a paused run, with the context and the user that it started with."""
        with self._lock_approval(approval_id) as approval:
            options = approval.record_decision("approved" if approved else "refused", get_current_key().name).options
            async with self.acquire_slot():
                event_option = Options(on_event=listener)
                result = await self.solver.aresume(approval.paused, approved=approved, **options | event_option)
            return self._publish_result(result, options, approval.flags, approval.working_directory)

    async def amend_approval(self, approval_id: str, argument: str, reasoning: str) -> dict[str, Any]:
        """Change the argument of a pending call, which then waits under a new approval id."""
        with self._lock_approval(approval_id) as approval:
            amended = await amend_pending_call(self.solver, approval, argument, reasoning)
            amended = amended.record_decision("amended", get_current_key().name)
            approvals.save_approval(amended)
            run_log.append_record(amended.run)
        return amended.run | {"pending": amended.run["pending"] | {"id": amended.id}}

    def find_approval(self, run_id: str) -> PendingApproval | None:
        """Return the call that the run waits for, if this server can resume that run."""
        approval = approvals.load_approval(run_id)
        return approval if approval and self._can_resume(approval) else None

    def list_approvals(self) -> list[PendingApproval]:
        return [approval for approval in approvals.list_approvals() if self._can_resume(approval)]

    def get_run_record(self, run_id: str) -> run_log.RunRecord:
        """`run_id` must be complete. A run that the current key may not see is reported as missing."""
        record = next(run_log.list_runs(run_id), None)
        if not record and (approval := self.find_approval(run_id)):
            record = approval.run
        if record and record["id"] == run_id and can_view_run(record, self.solver.project):
            return record
        raise ApiError(404, "no_such_run", f"The log has no run '{run_id}'. It drops the oldest as it grows.")

    def _can_resume(self, approval: PendingApproval) -> bool:
        """In another project, or with other tool directories, a tool of the same name could do something else."""
        run = approval.run
        is_from_project = bool(run) and run_log.is_from_project(run, self.solver.project)
        return is_from_project and not describe_environment_mismatch(run, self.solver)

    @contextmanager
    def _lock_approval(self, approval_id: str) -> Iterator[PendingApproval]:
        run_id = approval_id.partition("-")[0]
        with approvals.lock_approval(run_id) as approval:
            if approval.id != approval_id:
                raise ApprovalNotFoundError(f"No call waits under the id '{approval_id}'. It was decided or changed.")
            if not self._can_resume(approval):
                raise SetupError(f"This server lacks the run's project, data or tools. Use 'art resume {run_id}'.")
            self.active_run_ids.add(run_id)
            try:
                yield approval
            finally:
                self.active_run_ids.discard(run_id)

    def _publish_result(
        self, result: Result, options: Options, flags: Mapping[str, Any], working_directory: Path
    ) -> dict[str, Any]:
        """Return the response body for `result`. A paused run is stored, and only its approval id is returned."""
        body = result.to_dict() | dict(options.get("log_fields") or {})
        # The paused state is never sent to the client, which could change its results or calls.
        if paused := body.pop("paused"):
            record = run_log.build_record(result, self.solver.settings, self.solver.project, options)
            approval = PendingApproval(paused, record, flags, options.get("context"), working_directory)
            approvals.save_approval(approval)
            body["pending"]["id"] = approval.id
        return body


async def _get_service(request: Request) -> Service:
    return cast(Service, request.app.state.service)


ServiceDependency = Annotated[Service, Depends(_get_service)]

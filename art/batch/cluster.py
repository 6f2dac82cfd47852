"""Runs a batch's rows on Ray. The journal stays in the driver process, so a job resumes as it does on one machine."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from art.batch.executor import create_interrupted_record
from art.batch.record import (
    MODEL_ERROR,
    BeforeEffect,
    Record,
    Strategy,
    create_solve_strategy,
    list_tools_with_effects,
    run_row,
)
from art.batch.rows import Row
from art.batch.solver_serialization import SerializedSolver
from art.core.errors import ArtError, SetupError, create_missing_extra_error
from art.runtime.request import Options
from art.solver import Solver

_MAX_ROW_ATTEMPTS = 4
_MAX_START_ATTEMPTS = 10


class Worker:
    """A Ray actor that runs rows concurrently on its own Solver. Call `start_solver` again after a restart."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._strategy: Strategy | None = None

    async def start_solver(self, serialized_solver: SerializedSolver, options: Options) -> None:
        if self._strategy is None:
            directory = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="art-worker-"))
            self._strategy = create_solve_strategy(
                self._resources.enter_context(serialized_solver.create_solver(Path(directory))), options
            )

    async def solve_row(self, row: Row) -> Record | ArtError | None:
        """Return None before `start_solver`. Errors are returned, because Ray adds a traceback to raised ones."""
        try:
            return await run_row(self._strategy, row, lambda tool: None) if self._strategy else None
        except ArtError as error:
            return error

    async def close(self) -> None:
        self._resources.close()


class Cluster:
    """A strategy that sends each row to the worker with the fewest active rows."""

    def __init__(
        self, workers: Sequence[Any], serialized_solver: Any, options: Options, effect_tools: Sequence[str]
    ) -> None:
        self.workers = workers
        self._serialized_solver = serialized_solver
        self._options = options
        self._effect_tools = effect_tools
        self._active_row_counts = [0] * len(workers)
        self._startup_references: dict[int, Any] = {}

    async def __call__(self, row: Row, before_effect: BeforeEffect) -> Record:
        for _ in range(_MAX_ROW_ATTEMPTS):
            worker_index = self._active_row_counts.index(min(self._active_row_counts))
            self._active_row_counts[worker_index] += 1
            try:
                outcome = await self._send_row(worker_index, row, before_effect)
            finally:
                self._active_row_counts[worker_index] -= 1
            if isinstance(outcome, ArtError):
                raise outcome
            if outcome:
                return outcome
        return Record(MODEL_ERROR, reason=f"The row's Ray worker died or ran out of memory {_MAX_ROW_ATTEMPTS} times.")

    async def _send_row(self, worker_index: int, row: Row, before_effect: BeforeEffect) -> Record | ArtError | None:
        """Return None if the worker died and `row` can be retried safely."""
        from ray.exceptions import NodeDiedError, OutOfMemoryError, RayActorError, RayError, WorkerCrashedError

        worker = self.workers[worker_index]
        was_sent = False
        if worker_index not in self._startup_references:
            self._startup_references[worker_index] = worker.start_solver.options(
                max_task_retries=_MAX_START_ATTEMPTS
            ).remote(self._serialized_solver, self._options)
        try:
            await self._startup_references[worker_index]
            # A worker cannot write to the journal, so assume that every tool with side effects runs until it returns.
            for tool in self._effect_tools:
                before_effect(tool)
            was_sent = True
            outcome: Record | ArtError | None = await worker.solve_row.remote(row)
        except RayError as error:
            # Ray has already retried a startup that ended in RayActorError, so that error is permanent.
            has_worker_died = isinstance(error, OutOfMemoryError | NodeDiedError | WorkerCrashedError) or (
                was_sent and isinstance(error, RayActorError)
            )
            if not has_worker_died:
                cause = str(error).strip().splitlines()[-1]
                return SetupError(f"A Ray worker failed ({cause}). Is the same ART installed on every node?")
            self._startup_references.pop(worker_index, None)
            return create_interrupted_record(self._effect_tools) if was_sent and self._effect_tools else None
        if outcome is None:
            self._startup_references.pop(worker_index, None)
        return outcome


@contextmanager
def open_cluster(address: str, workers: int | None, solver: Solver, options: Options) -> Iterator[Cluster]:
    serialized_solver = SerializedSolver.from_solver(solver)
    effect_tools = list_tools_with_effects(solver)
    _connect_to_ray(address, workers)
    import ray

    # Workers mostly wait for the model, so they reserve no CPU, and can always be scheduled.
    actor_class = ray.remote(num_cpus=0, max_restarts=-1, scheduling_strategy="SPREAD")(Worker)
    actors: list[Any] = [
        actor_class.remote() for _ in range(workers or int(ray.cluster_resources().get("CPU", 0)) or 1)
    ]
    try:
        yield Cluster(actors, ray.put(serialized_solver), options, effect_tools)
    finally:
        ray.wait([worker.close.remote() for worker in actors], num_returns=len(actors), timeout=5)
        ray.shutdown()


def _connect_to_ray(address: str, cpu_count: int | None) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        # A cluster runs any code that it receives, so a local one listens only on loopback and requires a token.
        os.environ.update(
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)
        )
    try:
        import ray
    except ImportError:
        raise create_missing_extra_error("--ray", "ray") from None
    if ray.is_initialized():
        raise SetupError("This process is already connected to Ray: call ray.shutdown() before running the batch.")
    try:
        if address == "local":
            # Even with the dashboard and usage statistics off, this server queries cloud metadata addresses.
            with patch("ray._private.node.Node.start_api_server"):
                ray.init(address, num_cpus=cpu_count, include_dashboard=False, logging_level=logging.ERROR)
        else:
            ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise SetupError(f"Cannot reach Ray at '{address}': {str(error).splitlines()[0]}") from None
    except RuntimeError as error:  # The message lists the cluster's and this process's versions on several lines.
        raise SetupError(
            f"Cannot use Ray at '{address}': {' '.join(str(error).split())} "
            "Every node needs the same versions of Ray and Python as this process."
        ) from None

"""ART. Its shipped libraries are loaded in every mode, as they are for a user."""

import runpy

from job import calc

from art import Solver, tool


def _create_ask_function(job, task=None, **settings):
    solver = Solver(job.model, base_url=job.url, **job.sampling, **settings)
    return lambda question: solver.solve(question, task=task).answer


def create_named_task_solver(job):
    """The peers' tool, and a task that is named."""
    return _create_ask_function(job, "quick_sums", tools=[tool(calc, read_only=True)])


def create_default_solver(job):
    """The defaults: shipped tools, and shipped demonstrations that are chosen for each question."""
    return _create_ask_function(job)


def create_few_shot_solver(job, **settings):
    tools = runpy.run_path(job.tools)["TOOLS"] if job.tools else []
    paths = {"tables": job.database, "library": job.library}
    return _create_ask_function(job, tools=tools, **{name: [path] for name, path in paths.items() if path}, **settings)


def create_solver_without_reuse(job):
    return create_few_shot_solver(job, reuse=False)

"""The code that runs in the sandbox, as the package `sandbox`. It may use only Python 3.10's standard library."""

PURE_JOB_PREFIX = "pure "
"""Starts the line of a job that may run in a shared interpreter."""

PREIMPORTED_MODULES = (
    "calendar",
    "collections",
    "datetime",
    "functools",
    "itertools",
    "json",
    "math",
    "re",
    "statistics",
    "string",
)

"""Turns a row's reference SQL into expected result sets, by running it through the project's `sql` tool."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from art.batch.rows import Row
from art.core.concurrency import run_sync
from art.core.errors import SetupError
from art.core.serialization import truncate_text
from art.core.table import ResultTable
from art.core.tool import Tool
from art.core.transcript import Call, Outcome, Segment, Transcript
from art.evaluation.scoring.result_sets import format_table
from art.solver import Solver
from art.tools.executor import ToolExecutor

_MAX_TARGET_LENGTH = 2000


class ReferenceQueryRunner:
    """Runs reference queries with the permissions of `context`. The data is opened only if a row has a query."""

    def __init__(self, solver_keywords: Mapping[str, Any], context: Any = None) -> None:
        self._solver_keywords = solver_keywords
        self._context = context
        self._solver: Solver | None = None

    def resolve_row(self, row: Row) -> Row:
        """Return `row` with its expected tables, and their text as targets. If every query fails, set `problem`."""
        if row.problem or not row.reference_queries:
            return row
        outcomes = [self._execute_query(query, row) for query in row.reference_queries]
        # Convert the values to JSON data, the form in which a record stores the answer's table.
        tables = tuple(ResultTable(**outcome.table.to_dict()) for outcome in outcomes if outcome.table)
        errors = [outcome.text for outcome in outcomes if not outcome.table]
        if not tables:
            return replace(row, problem=f"the reference SQL failed: {errors[0]}")
        for error in errors:
            logging.getLogger("art").warning("Line %d: one of the reference queries failed: %s", row.line, error)
        targets = dict.fromkeys(truncate_text(format_table(table), _MAX_TARGET_LENGTH) for table in tables)
        return replace(row, expected_tables=tables, targets=tuple(targets))

    def close(self) -> None:
        if self._solver:
            self._solver.close()

    @cached_property
    def _tools(self) -> Mapping[str, Tool]:
        self._solver = Solver(**self._solver_keywords)
        tools = self._solver.libraries.get_snapshot().tools
        if "sql" not in tools:
            raise SetupError("The rows have reference SQL, but there is no `sql` tool. Pass --table or --database.")
        return {"sql": tools["sql"]}

    def _execute_query(self, query: str, row: Row) -> Outcome:
        transcript = Transcript("")  # Without a question, no term changes the query.
        transcript.append(Segment("model", "", Call("sql", query)))
        context = self._context if row.context is None else row.context
        return run_sync(ToolExecutor(self._tools, transcript, context=context).run_open_step())

"""Upgrades of files that earlier releases stored. No other module knows their formats."""

import logging
from collections.abc import Callable, Collection, Mapping
from functools import cache
from itertools import takewhile
from typing import Any

from art.core.transcript import Call, Transcript
from art.library.task import Task
from art.notations.syntax import read_marker, strip_quotation_backticks

_RETIRED_TOOL_NAMES = "arrange gaps shape walk"
_RETIRED_TASK_NAMES = """
    algebra anagrams areas_and_volumes arguments arithmetic averages balanced_brackets best_option calculus
    chances changing_state clock_times code code_reading comparisons constants counting_things date_differences
    date_shifts dates defined_operations described_objects differences discounts_and_tax document_questions
    equal_groups equations expressions facts figures fractions free_form free_time gains_and_losses geometry
    given_text interest language lengths_and_weights letter_counts letter_positions list_operations lists logic
    money multi_hop multiple_choice_maths number_bases number_order number_theory open_brackets orderings
    other_units pay_and_budgets percentages powers_and_roots rates relative_dates reversing rewriting routes
    running_code search sequences several_steps shopping simple_interest small_tables splitting spoken_sums
    statistics strings swaps table_queries tables temperatures today truth_tellers truth_values units unknowable
    unknown_numbers weekdays word_games word_order word_problems yes_or_no
"""


def is_retired_tool(name: str, known_names: Collection[str]) -> bool:
    """Whether `name` is a tool that version 0.1 shipped and that is not in `known_names`. Logs a warning if so."""
    if name in known_names or name not in _RETIRED_TOOL_NAMES.split():
        return False
    _warn_retired("tool", name)
    return True


def drop_retired_tasks(
    values: Mapping[str, Any], load_tasks: Callable[[], Collection[Task]], configured_names: Collection[str] = ()
) -> dict[str, Any]:
    """Return stored settings or options without the names of tasks and clusters that only version 0.1 shipped.

    `load_tasks` is called only if `values` contains such a name. `configured_names` are the keys of `[tasks]`.
    """
    load_tasks = cache(load_tasks)

    def is_retired_name(key: str, name: str | None) -> bool:
        if name is None or name not in _RETIRED_TASK_NAMES.split() or (key == "task" and name in configured_names):
            return False
        is_task = key != "cluster" and any(task.name == name for task in load_tasks())
        is_cluster = key != "task" and any(task.cluster == name for task in load_tasks())
        if not (is_task or is_cluster):
            _warn_retired("task", name)
        return not (is_task or is_cluster)

    migrated = dict(values)
    for key in ("allow_tasks", "exclude_tasks"):
        if names := migrated.get(key):
            names = [names] if isinstance(names, str) else names
            migrated[key] = [name for name in names if not is_retired_name(key, name)]
    if is_retired_name("task", migrated.get("task")):
        del migrated["task"]
    if is_retired_name("cluster", migrated.get("cluster")):
        del migrated["cluster"]
        migrated["retrieve"] = True  # A table with a cluster selects by similarity, not from the task's own file.
    for key in migrated.keys() & {"tasks", "strategies"}:
        migrated[key] = {name: drop_retired_tasks(table, load_tasks) for name, table in migrated[key].items()}
    return migrated


def migrate_paused_run(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the data of a paused run in version 3. Versions 1 and 2 stored no corrections."""
    if data.get("version") not in (1, 2):
        return data
    segments = _convert_signed_thinking(data["transcript"]["segments"])
    transcript_data = {**data["transcript"], "segments": segments, "corrections": []}
    if data["version"] == 1:
        transcript_data = _unquote_pending_call(transcript_data)
    return {**data, "version": 3, "transcript": transcript_data}


def _unquote_pending_call(transcript_data: dict[str, Any]) -> dict[str, Any]:
    """Remove the backticks around quotations of the question, as version 1 did before it requested approval."""
    transcript = Transcript.from_dict(transcript_data)
    call = transcript.last_meaning
    if not isinstance(call, Call) or not read_marker(transcript.segments[-1].text.lstrip()):
        return transcript_data
    argument = strip_quotation_backticks(call.argument, transcript.question, transcript.steps[:-1])
    *earlier_segments, last_segment = transcript_data["segments"]
    last_segment = {**last_segment, "call": {**last_segment["call"], "argument": argument}}
    return {**transcript_data, "segments": [*earlier_segments, last_segment]}


def _convert_signed_thinking(segments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add Pydantic AI's `response` to each reply whose signatures version 0.1 stored in the provider's own format."""
    converted_segments = []
    for index, segment in enumerate(segments):
        opaque = segment.get("opaque", {})
        if "reply" in opaque and "response" not in opaque["reply"]:
            # The other calls of a reply are the following segments, which have no `reply` of their own.
            following = (later_segment.get("opaque", {}) for later_segment in segments[index + 1 :])
            calls = [entry["call"] for entry in (opaque, *takewhile(lambda entry: entry.keys() == {"call"}, following))]
            if response := _build_signed_response(opaque["reply"], segment["text"], calls):
                segment = {**segment, "opaque": {**opaque, "reply": {**opaque["reply"], "response": response}}}
        converted_segments.append(segment)
    return converted_segments


def _build_signed_response(reply: Mapping[str, Any], text: str, calls: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the JSON of a Pydantic AI ModelResponse, or None if nothing in `reply` or `calls` is signed."""
    parts: list[dict[str, Any]] = []
    for block in reply.get("blocks", ()):
        if signature := block.get("signature") or block.get("data"):
            parts.append(
                {
                    "part_kind": "thinking",
                    "content": block.get("thinking", ""),
                    "id": block["type"] if block["type"] == "redacted_thinking" else None,
                    "signature": signature,
                    "provider_name": "anthropic",
                }
            )
    for detail in reply.get("reasoning_details", ()):
        parts.append(
            {
                "part_kind": "thinking",
                "content": detail.get("text") or detail.get("summary") or "",
                "id": detail.get("id"),
                "signature": detail.get("signature") or detail.get("data"),
                "provider_name": "openrouter",
                "provider_details": detail,
            }
        )
    if text.strip():
        parts.append({"part_kind": "text", "content": text})
    for call in calls:
        part = {
            "part_kind": "tool-call",
            "tool_name": call["name"],
            "args": call["arguments"],
            "tool_call_id": call["id"],
        }
        if details := call["opaque"].get("extra_content", {}).get("google"):
            part |= {"provider_name": "google", "provider_details": details}
        parts.append(part)
    provider_name = next((part["provider_name"] for part in parts if "provider_name" in part), None)
    return {"kind": "response", "parts": parts, "provider_name": provider_name} if provider_name else None


@cache
def _warn_retired(kind: str, name: str) -> None:
    logging.getLogger("art").warning("The %s '%s' is no longer shipped, so naming it has no effect.", kind, name)

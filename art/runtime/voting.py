"""Self-consistency: runs a question several times and selects the majority answer."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from art.core.errors import AccessError, ModelError, SetupError
from art.core.model import Usage
from art.core.normalization import get_answer_key
from art.core.result import Result
from art.core.tool import Tool

MAX_SAMPLES = 100
SAMPLING_TEMPERATURE = 0.7
"""The temperature of samples after the first, unless the user has set one above 0."""


def reject_side_effects(tools: Mapping[str, Tool]) -> None:
    """Raise SetupError unless all `tools` are replayable. Call this before running a question several times."""
    if names := sorted(name for name, tool in tools.items() if not tool.is_replayable):
        raise SetupError(
            f"These tools have side effects or need approval, and would run repeatedly: {', '.join(names)}. "
            "Mark them read_only=True, list them in exclude_tools, or pass --allow-effects."
        )


def get_sampling_parameters(
    sample_index: int, temperature: float | None, seed: int | None
) -> tuple[float | None, int | None]:
    """Return the temperature and seed of a sample. Sample 0 uses `temperature` and `seed` unchanged."""
    if sample_index == 0:
        return temperature, seed
    return temperature or SAMPLING_TEMPERATURE, (seed or 0) * MAX_SAMPLES + sample_index


async def select_by_vote(run_sample: Callable[[int], Awaitable[Result]], sample_count: int) -> Result:
    """Run up to `sample_count` samples in sequence, until the remaining samples cannot change the winner."""
    results = [await run_sample(0)]
    if sample_count == 1:
        return results[0]
    warnings = []
    while len(results) < sample_count and not results[-1].pending:
        if _is_decided(results, remaining_count=sample_count - len(results)):
            break
        try:
            results.append(await run_sample(len(results)))
        except AccessError:
            raise
        except ModelError as error:
            warnings.append(f"The vote ended after {len(results)} of {sample_count} samples: {error}")
            break
    usage = sum((result.usage for result in results), Usage())
    if results[-1].pending:
        return replace(results[-1], usage=usage)
    winning_indexes = next(iter(_group_by_answer(results)), [])
    winner = results[winning_indexes[0] if winning_indexes else 0]
    return replace(
        winner,
        usage=usage,
        votes=tuple(result.answer for result in results),
        agreement=len(winning_indexes) / len(results) if winning_indexes else None,
        warnings=(*winner.warnings, *warnings),
    )


def _group_by_answer(results: Sequence[Result]) -> list[list[int]]:
    """Group the indexes of `results` by answer, largest group first. Declines form a group; failures are omitted."""
    groups: dict[object, list[int]] = {}
    for index, result in enumerate(results):
        if result.answer is not None or result.status == "declined":
            answer = None if result.answer is None else get_answer_key(result.answer)
            groups.setdefault((type(answer), answer), []).append(index)
    return sorted(groups.values(), key=lambda group: (-len(group), group[0]))


def _is_decided(results: Sequence[Result], remaining_count: int) -> bool:
    """Return whether the largest group wins whatever the remaining samples answer. The earlier group wins a tie."""
    if not (groups := _group_by_answer(results)):
        return False
    leader, *other_groups = groups
    return len(leader) >= remaining_count and all(
        (len(leader), group[0]) > (len(group) + remaining_count, leader[0]) for group in other_groups
    )

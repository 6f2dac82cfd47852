"""Runs on each protocol while a fifth of the requests fail."""

import random
import re
from collections import Counter

import pytest
from providers import ScriptedReply

from art import tool

RUNS = 40
FAILURES = [
    *({"fault": fault} for fault in ("break", "stall", "error", "garbage")),
    *({"finish": finish} for finish in (None, "abort")),
    {"status": 429, "headers": {"retry-after-ms": "5"}},
    {"status": 503},
]


@pytest.mark.parametrize("name", ["compatible", "ollama", "llamacpp", "openai", "anthropic", "gemini", "openrouter"])
def test_injected_faults_do_not_change_answers_or_repeat_calls(start_provider, name):
    payments = Counter()
    attempts = Counter()
    failures = []

    @tool(repeatable=True)  # Only the retry logic may prevent a duplicate call.
    async def pay(amount: int) -> int:
        payments[amount] += 1
        return amount * 2

    def generate_reply(text):
        number = re.search(r"(?m)^(\d{4})", text)[1]
        results = re.findall(r"^#\d: (\d+)", text, re.MULTILINE)
        attempts[number, len(results)] += 1
        generator = random.Random(f"{name} {number} {len(results)} {attempts[number, len(results)]}")
        full_text = f"Ans: €{results[0]}" if results else f"Q1: [pay] {number}"
        if generator.random() >= 0.2:
            return ScriptedReply(full_text, fault="split" if generator.random() < 0.05 else None)
        failures.append(number)
        return ScriptedReply(
            full_text[:-1], **generator.choice(FAILURES)
        )  # Without its last digit, a fragment is a wrong amount.

    _, solver = start_provider(name, generate_reply, strict=False, tools=[pay], shipped_tools=False, stall_seconds=0.5)
    numbers = range(1000, 1000 + RUNS)
    answers = [result.answer for result in solver.solve_many(map(str, numbers))]
    assert answers == [f"€{number * 2}" for number in numbers]
    assert payments == dict.fromkeys(numbers, 1)
    assert 0.1 < len(failures) / attempts.total() < 0.3

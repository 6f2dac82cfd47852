"""What `art train` and `art learn` gain from the same rows: python benchmarks/training.py OUT [PART...]

The parts are train, learn, learn-longer and compare. The questions are generated, and all share one short prompt.
"""

import json
import random
import resource
import subprocess
import sys
import time
from pathlib import Path

MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
# Its 60 steps of 3 questions use each of the 180 rows once.
RECIPE = "--steps 60 --questions 3 --rollouts 4 --learning-rate 4e-4 --temperature 0.8 --kl 0 --max-tokens 40"
# By default `art learn` stops in less than half the training time. With these flags it solves every row.
LONGER = "--attempts 8 --rounds 3"

# Each problem type: its formula, the training wording and a held-out wording.
KINDS = [
    (
        lambda a, b, c: a + b,
        "{who} has {a} {things} and finds {b} more. How many now?",
        "{who} is given {b} {things} on top of {a}. What is the total?",
    ),
    (
        lambda a, b, c: a - b,
        "{who} has {a} {things} and loses {b}. How many are left?",
        "Of {a} {things}, {who} sells {b}. How many remain?",
    ),
    (
        lambda a, b, c: a * b,
        "{who} has {b} boxes of {a} {things} each. How many in all?",
        "Each of {b} shelves holds {a} {things}. What is the total?",
    ),
    (
        lambda a, b, c: a // b,
        "{who} shares {a} {things} equally among {b} friends. How many does each get?",
        "{a} {things} are split evenly into {b} bags. How many are in a bag?",
    ),
    (
        lambda a, b, c: a - b,
        "{who} has {b} {things} and wants {a}. How many more are needed?",
        "{who} owns {b} {things}. How many must be added to reach {a}?",
    ),
    (
        lambda a, b, c: a - b + c,
        "{who} has {a} {things}, loses {b} and finds {c}. How many now?",
        "From {a} {things}, {who} sells {b}, then buys {c}. What is the total?",
    ),
]
NAMES = ["Ana", "Ben", "Chen", "Dina", "Eli", "Omar", "Rosa", "Sam"]
THINGS = ["coins", "cards", "pens", "shells", "stamps", "beads", "books", "nails"]

SETTINGS = f"""model = "{MODEL}"
shipped_tasks = false
allow_tools = ["calc"]
max_steps = 3

[strategies.before]
[strategies.trained]
model = "local:trained"
[strategies.learned]
library = "learned"
[strategies.learned-longer]
library = "learned-longer"
[strategies.before-free]
grammar = false
[strategies.trained-free]
model = "local:trained"
grammar = false
"""
DEMONSTRATIONS = """Input: 2 rows of 4 eggs?
Q1: [calc] 2 * 4
#1: 8
Q2: [EOQ]
Ans: #1
----
Input: 3 cats and 6 dogs?
Q1: [calc] 3 + 6
#1: 9
Q2: [EOQ]
Ans: #1
"""
# The prompt has only the demonstrations: on a CPU, each prompt token slows every rollout.
PREAMBLE = """{% for _, demonstrations in tasks %}{% for demonstration in demonstrations %}
{{ demonstration.program }}
----
{% endfor %}{% endfor %}
"""


def write_project(output_directory: Path) -> None:
    for name in ("task_library", "templates", "learned", "learned-longer"):
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    (output_directory / "art.toml").write_text(SETTINGS)
    (output_directory / "task_library/stories.art").write_text(DEMONSTRATIONS)
    (output_directory / "templates/preamble.jinja").write_text(PREAMBLE)
    generator = random.Random(0)
    used = set()
    for name, count, wording in (("train", 180, 0), ("fresh", 60, 0), ("reworded", 60, 1)):
        rows = []
        while len(rows) < count:
            formula, *wordings = KINDS[len(rows) % len(KINDS)]
            a = generator.randint(100, 999)
            b = generator.randint(11, 99)
            c = generator.randint(11, 99)
            a -= a % b if "equally" in wordings[0] else 0
            if (a, b) not in used:  # Each pair of numbers is unique across all files.
                used.add((a, b))
                question = wordings[wording].format(
                    who=generator.choice(NAMES), things=generator.choice(THINGS), a=a, b=b, c=c
                )
                rows.append({"question": question, "answer": formula(a, b, c)})
        (output_directory / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def run_art(output_directory: Path, command: str) -> None:
    started = time.monotonic()
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(
        [sys.executable, "-m", "art", *command.split(), "--project=.", "--task=stories"],
        cwd=output_directory,
        check=True,
    )
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    print(f"art {command}: {time.monotonic() - started:.0f} s, and {cpu:.0f} s of CPU\n", flush=True)


def run_training(output_directory: Path) -> None:
    run_art(output_directory, f"train train.jsonl -o trained {RECIPE}")


def run_learning(output_directory: Path, library: str = "learned", flags: str = "") -> None:
    (output_directory / library / "stories.art").write_text(
        DEMONSTRATIONS
    )  # The command edits this copy, which overrides the original.
    run_art(output_directory, f"learn train.jsonl --library {library} {flags}")


def compare_strategies(output_directory: Path) -> None:
    run_art(
        output_directory, "eval fresh.jsonl reworded.jsonl -o usual --strategy before,trained,learned,learned-longer"
    )
    run_art(output_directory, "eval fresh.jsonl -o free --strategy before-free,trained-free")


PARTS = {
    "train": run_training,
    "learn": run_learning,
    "learn-longer": lambda output_directory: run_learning(output_directory, "learned-longer", LONGER),
    "compare": compare_strategies,
}

if __name__ == "__main__":
    directory, *parts = sys.argv[1:]
    write_project(Path(directory))
    for part in parts or PARTS:
        PARTS[part](Path(directory))

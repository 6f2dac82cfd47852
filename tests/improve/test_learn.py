import re
from dataclasses import replace

import pytest

from art import SetupError, tool
from art.batch.rows import Row
from art.core.errors import AccessError
from art.improve.bootstrap import Lesson
from art.improve.checker import check_tasks
from art.improve.spurious_programs import find_spurious_reason
from art.library.parser import parse_task

ITEMS = ["pens", "cups", "hats", "figs", "maps", "keys", "jars", "nuts"]
ROWS = [Row(f"{n} boxes of 13 {item}?", (str(n * 13),)) for n, item in enumerate(ITEMS, 3)]


def create_responder(can_solve):
    """Return a script that multiplies the question's numbers if `can_solve(request)`, and otherwise answers 0."""

    def create_reply(request):
        if request.prompt[-1].text.startswith("#1:"):
            return "Ans: #1"
        product = " * ".join(re.findall(r"\d+", request.prompt[-1].text))
        return f"Q1: [calc] {product}" if can_solve(request) else "Ans: 0"

    return create_reply


def has_learned_demonstration(request):
    return any("boxes of" in message.text for message in request.prompt[:-1])


SAMPLING_RESPONDER = create_responder(lambda request: request.temperature or has_learned_demonstration(request))


def test_sampled_solutions_are_saved_and_validated(script_solver, tmp_path):
    solver = script_solver(SAMPLING_RESPONDER, library=tmp_path)
    learned = Lesson(solver, "boxes", ROWS + ROWS, options={"describe": "Count."}).learn()
    assert (learned.before.value, learned.after.value, learned.after.rows) == (0, 1, 2)
    assert (learned.written, learned.path, learned.demonstrations) == (True, tmp_path / "boxes.art", 6)
    task = solver.libraries.load_tasks()["boxes"]
    assert (task.description, len(task.demonstrations), check_tasks(solver).problems) == ("Count.", 6, [])
    assert len(solver.model.requests) == 6 * 3 + 2 + 2 * 2  # No row is sampled once it is solved.
    again = Lesson(solver, "boxes", ROWS).learn()
    assert (again.written, again.dropped) == (False, {"already a demonstration": 6})


def test_reasoning_and_recovery_are_kept(script_solver, tmp_path):
    def create_reply(request):
        last = request.prompt[-1].text
        if last.startswith("#"):
            return "Drop the word.\nQ2: [calc] 3 * 13" if "Error" in last else "Ans: 39"
        return "A product.\nQ1: [calc] 3 boxes * 13"

    solver = script_solver(create_reply, library=tmp_path)
    Lesson(solver, "boxes", ROWS[:1], held_out=0, force=True).learn()
    [learned] = solver.libraries.load_tasks()["boxes"].demonstrations
    assert [(step.reasoning, step.result) for step in learned.steps] == [("A product.", None), ("Drop the word.", "39")]
    assert (learned.answer, check_tasks(solver).problems) == ("#2", [])


def test_second_round_uses_first_round(script_solver, tmp_path):
    solver = script_solver(
        create_responder(lambda r: has_learned_demonstration(r) or re.search("pens|cups|hats", r.text)),
        library=tmp_path,
    )
    assert Lesson(solver, "one", ROWS, rounds=1, held_out=0, force=True).learn().demonstrations == 3
    (tmp_path / "one.art").unlink()
    learned = Lesson(solver, "two", ROWS, keep=5, held_out=0, force=True).learn()
    assert learned.demonstrations == 5
    assert not re.search(
        "pens|cups|hats", learned.path.read_text()
    )  # Rows solved on the first attempt have the lowest priority.


def test_harmful_demonstrations_require_force(script_solver, tmp_path):
    solver = script_solver(create_responder(lambda request: not has_learned_demonstration(request)), library=tmp_path)
    lesson = Lesson(solver, "boxes", ROWS)
    learned = lesson.learn()
    assert (learned.written, learned.difference.value, list(tmp_path.iterdir())) == (False, -1, [])
    assert learned.path.read_text().count("Input:") == 6
    request_count = len(solver.model.requests)
    assert replace(lesson, force=True).learn().path == tmp_path / "boxes.art"
    assert len(solver.model.requests) == request_count


def test_teacher_writes_and_student_is_measured(script_solver, tmp_path):
    teacher = script_solver(create_responder(lambda request: True), library=tmp_path)
    learned = Lesson(
        script_solver(create_responder(has_learned_demonstration), library=tmp_path), "boxes", ROWS, teacher
    ).learn()
    assert (learned.before.value, learned.after.value, len(teacher.model.requests)) == (0, 1, 6 * 2)


def test_interrupted_lesson_resumes(script_solver, tmp_path):
    def fail_at_quota(request):
        if len(solver.model.requests) == 13:
            raise AccessError("The quota is spent.")
        return SAMPLING_RESPONDER(request)

    solver = script_solver(fail_at_quota, library=tmp_path)
    with pytest.raises(AccessError):
        Lesson(solver, "boxes", ROWS).learn()
    assert Lesson(solver, "boxes", ROWS).learn().demonstrations == 6
    assert len(solver.model.requests) == 13 + 2 * 3 + 2 + 2 * 2


def test_numeric_variants_are_limited_to_three(script_solver, tmp_path):
    rows = [Row(f"{n} boxes of 13?", (str(n * 13),)) for n in range(2, 10)]
    assert Lesson(script_solver(SAMPLING_RESPONDER, library=tmp_path), "boxes", rows).learn().demonstrations == 3


def test_existing_bytes_are_preserved(script_solver, write_file):
    before = "\ufeff# mine\r\ninput:   hello\r\nans: hi".encode()
    path = write_file("deep/boxes.art", before)
    Lesson(script_solver(SAMPLING_RESPONDER, library=path.parent.parent), "boxes", ROWS).learn()
    after = path.read_bytes()
    assert after.startswith(before + b"\r\n----\r\nInput: ")
    assert (after.count(b"Input:"), after.count(b"\n")) == (6, after.count(b"\r\n"))


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({"library": ()}, {}, "art init"),
        ({}, {"task": "../outside"}, "cannot name a task"),
        ({}, {"rows": ROWS[:1]}, "more rows"),
        ({}, {"held_out": 0}, "--force"),
        ({"tools": [tool(lambda: 1, name="pay")]}, {}, "--allow-effects"),
        ({"tasks": {"boxes": {"direct": True}}}, {}, "without the task's own"),
    ],
)
def test_invalid_setup_is_rejected_before_any_run(script_solver, tmp_path, settings, changes, message):
    solver = script_solver(SAMPLING_RESPONDER, **{"library": tmp_path} | settings)
    with pytest.raises(SetupError, match=message):
        replace(Lesson(solver, "boxes", ROWS), **changes).learn()
    assert solver.model.requests == []


@pytest.mark.parametrize(
    ("question", "steps", "answer", "reason"),
    [
        ("3 and 4?", ["[calc] 3 + 4"], "7", None),
        ("3 and 4, then 5?", ["[calc] 3 + 4", "[calc] 7 * 5"], "#2", None),
        ("$1,200 less 15%?", ["[calc] 1200 * 0.85"], "#1", None),
        ("Minutes in 3 hours?", ["[calc] 3 * 60"], "#1", None),
        ("Wie viele Minuten sind 3 Stunden?", ["[calc] 3 * 60"], "#1", None),
        ("Square 13, add 4.", ["[python] x = 13 ** 2", "[python] x + 4"], "#2", None),
        ("3 and 4?", [], "7", "no tool computed the answer from the question"),
        ("3 and 4?", ["[calc] 7"], "#1", "no tool computed the answer from the question"),
        ("3 and 4?", ["[calc] 3 * 4"], "7", "no tool computed the answer from the question"),
        ("3 and 4?", ["[calc] 3 / 0", "[calc] 3 + 4"], "#2", None),
        ("3 and 4?", ["[calc] 3 * 4", "[calc] 3 + 4"], "#2", "a step was not used"),
        ("3 and 4?", ["[calc] 3 + 4", "[calc] #1 * 4"], "#1", "a step was not used"),
        ("3 and 4?", ["[calc] 5 + 2"], "#1", "no tool computed the answer from the question"),
    ],
)
@pytest.mark.partial_script
def test_spurious_programs_are_detected(script_solver, tmp_path, question, steps, answer, reason):
    solver = script_solver(*(f"Q{n}: {step}" for n, step in enumerate(steps, 1)), f"Ans: {answer}")
    result = solver.solve(question)
    [program] = parse_task(result.program, tmp_path / "t.art").demonstrations
    assert find_spurious_reason(result, program, solver.settings.model_steps) == reason

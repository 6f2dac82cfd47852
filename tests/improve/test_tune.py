import tomllib

import pytest

from art import Row, SetupError, Tuning
from art.improve.tuning import store_task_settings

ROWS = [Row(f"Is {n} nice?", ("yes",)) for n in range(24)]
SETTINGS = "# mine\nmax_steps   = 9  # enough\n"


@pytest.fixture
def project(write_file):
    for cluster in ("birds", "cats", "dogs"):
        write_file(f"task_library/{cluster}/{cluster}_facts.art", f"Input: About {cluster}?\nAns: {cluster} are fine\n")
    write_file(
        "task_library/numbers/niceness.art", "".join(f"Input: Is {n} nice?\nAns: maybe\n" for n in range(90, 93))
    )
    return write_file("art.toml", SETTINGS).parent


def create_responder(text):
    return lambda request: ("Ans: " if len(request.prompt) > 1 else "") + ("yes" if text in request.text else "no")


@pytest.mark.parametrize("task", ["new", "niceness"])
@pytest.mark.parametrize(
    ("trigger_text", "line"), [("dogs are fine", 'cluster = "dogs"'), ("no working", "direct = true")]
)
def test_best_candidate_is_stored_and_used(script_solver, project, task, trigger_text, line):
    solver = script_solver(create_responder(trigger_text), project=project)
    tuned = Tuning(solver, task, ROWS).tune()
    assert (tuned.stored, tuned.best.value, tuned.current.value, tuned.best.rows) == (True, 1, 0, 12)
    assert (project / "art.toml").read_text() == f"{SETTINGS}\n[tasks.{task}]\n{line}\n"
    assert len(tuned.candidates[-1].scores) == 4  # The worst candidates were eliminated in the first stage.
    later = script_solver(create_responder(trigger_text), project=project)
    assert (later.solve("Is 50 nice?", task=task).answer, later.solve("Is 50 nice?").answer) == ("yes", "no")


def test_insignificant_gain_requires_force(script_solver, project):
    solver = script_solver(create_responder("no working"), project=project)
    tuned = Tuning(solver, "new", ROWS[:4]).tune()
    assert (tuned.stored, tuned.difference.value) == (False, 1)
    assert script_solver(create_responder("no working"), project=project).solve("q", task="new").answer == "no"
    assert Tuning(solver, "new", ROWS[:4], force=True).tune().stored
    assert script_solver(create_responder("no working"), project=project).solve("q", task="new").answer == "yes"


def test_arguments_override_task_settings(script_solver, project):
    (project / "art.toml").write_text('[tasks.a]\ndirect = true\n[tasks.b]\ncluster = "numbers"\ndemonstrations = 2\n')

    def count_demonstrations(task, **settings):
        return len(script_solver(project=project, **settings).prompt("Is 5 nice?", task=task)[1])

    assert (count_demonstrations("a"), count_demonstrations("a", direct=False)) == (0, 3)
    assert (count_demonstrations("b"), count_demonstrations("b", demonstrations=3)) == (2, 3)
    assert count_demonstrations("b", exclude_tasks="numbers") == 0


def test_tuning_requires_project(script_solver):
    with pytest.raises(SetupError, match="art init"):
        Tuning(script_solver(), "new", ROWS).tune()


@pytest.mark.parametrize(
    "before",
    [
        "\ufeff# mine\r\n[tasks.t]  # tuned\r\ndirect = true\r\nsamples  = 3\r\n\r\n[steps]\r\na  = 'b'\r\n",
        "# mine\ntasks = { t = { direct = true, samples  = 3 } }\n",
        "# mine\ntasks.t.direct = true\ntasks.t.samples  = 3\nmax_steps = 3",
        "# mine\n[tasks.u]\ndirect = true\n[steps]\n[tasks.t]\nsamples  = 3",
    ],
)
def test_storing_preserves_file_layout(write_file, before):
    path = write_file("art.toml", before)
    store_task_settings(path, "t", {"cluster": "dogs"})
    store_task_settings(path, "new", {"direct": True})
    after = path.read_bytes().decode()
    expected = tomllib.loads(before.lstrip("\ufeff"))
    expected["tasks"] |= {"t": {"samples": 3, "cluster": "dogs"}, "new": {"direct": True}}
    assert tomllib.loads(after.lstrip("\ufeff")) == expected
    assert after.startswith(before[:9]) and "samples  = 3" in after
    assert after.count("\r\n") in (0, after.count("\n"))

import stat
from pathlib import Path

import pytest

from art import SetupError, Solver, tool
from art.core.filesystem import get_data_directory
from art.project import run_log

MARKING_TOOL = "from pathlib import Path\nfrom art import tool\nPath('ran').touch()\n@tool\ndef mine(): ...\n"


def test_discovered_project_requires_trust(run_art, write_file):
    project = write_file("art.toml", "").parent
    write_file("tool_library/mine.py", MARKING_TOOL)
    process = run_art("tools", cwd=project)
    assert "art trust" in process.stderr
    assert not (project / "ran").exists()
    assert "mine" in run_art("tools", "--project", project).stdout
    run_art("trust", cwd=project)
    assert "mine" in run_art("tools", cwd=project / "tool_library").stdout
    run_art("trust", "--revoke", cwd=project)
    assert "mine" not in run_art("tools", cwd=project).stdout


def test_init_keeps_existing_files(run_art):
    Path("art.toml").write_text("max_steps = 3\n")
    assert run_art("init").returncode == 0
    assert Solver().settings.max_steps == 3
    assert Path("task_library").is_dir()


def test_setting_precedence(write_file, monkeypatch):
    project = write_file("art.toml", '\ufeffmax_steps = 1\r\nmax_tokens = 1\r\nmax_seconds = 1\r\ndocs = "d"').parent
    monkeypatch.setenv("ART_MAX_STEPS", "2")
    monkeypatch.setenv("ART_MAX_TOKENS", "2")
    settings = Solver(project=project, max_steps=3).settings
    assert (settings.max_steps, settings.max_tokens, settings.max_seconds, settings.docs) == (3, 2, 1, (project / "d",))


def test_url_and_key_are_not_inherited_by_another_model(write_file):
    text = 'model = "big"\n[models.big]\nmodel = "openai:a"\nbase_url = "http://a"\napi_key_env = "KEY"\ncontext = 99\n'
    project = write_file("art.toml", text + '[models.small]\nmodel = "openai:b"\n').parent

    def get_connection_settings(**arguments):
        settings = Solver(project=project, **arguments).settings
        return settings.model, settings.base_url, settings.api_key_env, settings.context

    assert get_connection_settings() == ("openai:a", "http://a", "KEY", 99)
    assert get_connection_settings(base_url="http://b") == ("openai:a", "http://b", None, 99)
    assert get_connection_settings(model="small") == ("openai:b", None, None, None)
    assert get_connection_settings(model="local:x.gguf") == ("local:x.gguf", None, None, None)


def test_headers_are_not_sent_to_another_url(write_file):
    project = write_file("art.toml", 'model = "openai:a"\nbase_url = "http://a"\nheaders = { X-Key = "k" }\n').parent
    changes = [{}, {"model": "openai:b"}, {"base_url": "http://b"}, {"model": "vllm:a"}]
    assert [bool(Solver(project=project, **change).settings.headers) for change in changes] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [("\nmax_step = 3", "art.toml:2: .*max_steps"), ("\nmax_steps = 0", "art.toml:2"), ("\nmodel = x", "art.toml:2")],
)
def test_invalid_setting_reports_line(write_file, text, message):
    with pytest.raises(SetupError, match=message):
        Solver(project=write_file("art.toml", text).parent)


def test_user_definitions_override_shipped_ones(write_file):
    write_file("task_library/expressions.art", "Description: Mine.\n")
    project = write_file("tool_library/x.py", "from art import tool\n@tool\ndef calc():\n    'Mine.'\n").parent.parent
    snapshot = Solver(project=project, exclude_tools=["python"]).libraries.get_snapshot()
    assert snapshot.tasks["expressions"].description == snapshot.tools["calc"].description == "Mine."
    assert "python" not in snapshot.tools


def test_edited_tool_file_is_reloaded(script_solver, write_file):
    source = "from art import tool\n@tool\ndef version():\n    return {}\n"
    solver = script_solver(*["Q1: [version]", "Ans: #1"] * 2, tools=write_file("tools/v.py", source.format(1)).parent)
    assert solver.solve("q").answer == "1"
    write_file("tools/v.py", source.format(2))
    assert solver.solve("q").answer == "2"


@pytest.mark.parametrize(
    "source", ["\ndef (", "\nimport absent_module", "from art import tool\ntool(lambda *a: 1, name='t')"]
)
def test_invalid_tool_file_reports_line(script_solver, write_file, source):
    with pytest.raises(SetupError, match=r"broken\.py:2"):
        script_solver(tools=write_file("tools/broken.py", source).parent).solve("q")


def test_run_log_is_private_versioned_and_rotated(script_solver, monkeypatch):
    script_solver("Ans: 1").solve("unlogged")
    assert list(run_log.read_records()) == []
    monkeypatch.setattr(run_log, "MAX_BYTES", 2000)
    solver = script_solver(lambda _: "Ans: 1", log=True)
    for number in range(20):
        solver.solve(f"question {number}")
    with (get_data_directory() / "runs.jsonl").open("a") as log:
        log.write('{"torn')
    solver.solve("last")
    records = list(run_log.read_records())
    assert [(record["version"], record["question"]) for record in records[:2]] == [(1, "last"), (1, "question 19")]
    assert len(records) < 12
    assert {stat.S_IMODE(path.stat().st_mode) for path in get_data_directory().glob("*.jsonl")} == {0o600}


def test_tool_options_override_file(write_file):
    project = write_file("art.toml", '[tools.date]\norder = "dmy"').parent
    tools = Solver(project=project, tool_options={"date": {"today": "2020-01-01"}}).settings.tools
    assert tools == {"date": {"order": "dmy", "today": "2020-01-01"}}


def test_edited_helper_module_is_reloaded(script_solver, write_file):
    write_file("tools/_rate.py", "RATE = 1\n")
    directory = write_file(
        "tools/r.py", "from art import tool\nfrom ._rate import RATE\nr = tool(lambda: RATE, name='r')"
    ).parent
    solver = script_solver(*["Q1: [r]", "Ans: #1"] * 2, tool_folders=str(directory))
    assert solver.solve("q").answer == "1"
    write_file("tools/_rate.py", "RATE = 22\n")
    assert solver.solve("q").answer == "22"


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ('[tools.python]\nseconds = 5\n\n[tools.date]\ntoday = "2020-01-01"\norder = "odd"', "6: tools.date.order"),
        ('\ntools.date.order = "odd"', "2: tools.date.order"),
        ('\n[tools]\ndate = { order = "odd" }', "3: tools.date.order"),
        ("\n[tools.searxng]\ncount = 3", "2: tools.searxng.url"),
        ("[models.a]\ncontext = 99\n[models.b]\ncontext = 1", "4: models.b.context"),
    ],
)
def test_invalid_table_setting_reports_line(write_file, text, location):
    with pytest.raises(SetupError, match=rf"art\.toml:{location}: "):
        Solver(project=write_file("art.toml", text).parent).libraries.get_snapshot()


def test_invalid_tool_option_argument_reports_no_line(write_file):
    project = write_file("art.toml", '[tools.date]\norder = "dmy"').parent
    with pytest.raises(SetupError, match=r"^Setting tools\.date\.order"):
        Solver(project=project, tool_options={"date": {"order": "odd"}}).libraries.get_snapshot()


def test_failing_describe_hook_names_tool():
    stock = tool(lambda: 1, name="stock", describe=lambda: 1 / 0)
    with pytest.raises(SetupError, match="Tool 'stock': describe raised ZeroDivisionError"):
        Solver(tools=[stock]).libraries.get_snapshot()

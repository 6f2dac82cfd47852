"""Runs the Python, TOML and task examples in the docs, and parses their shell commands."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from art.cli.parser import build_parser
from art.project.settings import Settings, load_settings
from art.sources.definitions import parse_definitions

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def collect_code_blocks(language):
    return [
        pytest.param(
            code, id=f"{page.name}-{number}", marks=[pytest.mark.default_model] if "= Solver()" in code else []
        )
        for page in PAGES
        for number, code in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S), 1)
    ]


@pytest.mark.parametrize("code", collect_code_blocks("python"))
def test_python_examples_run(code):
    Path("example.py").write_text(code)
    process = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert re.findall(r"print\(.*\)  # (.*)", code) == process.stdout.splitlines() or ")  # " not in code


@pytest.mark.parametrize("text", collect_code_blocks("toml"))
def test_settings_examples_load(write_file, text):
    if "[tables." in text or "[terms." in text:
        definitions = parse_definitions(Path("definitions.toml"), text)
        assert definitions.tables or definitions.terms
        assert definitions.term_errors == {}
    else:
        assert load_settings(write_file("art.toml", text).parent, {}) != Settings()


@pytest.mark.parametrize("text", collect_code_blocks("art"))
def test_task_examples_pass_check(run_art, write_file, text):
    assert run_art("check", write_file("example.art", text)).returncode == 0


@pytest.mark.parametrize("script", collect_code_blocks("sh"))
def test_commands_use_existing_flags(script):
    for line in re.findall(r"^art (.*)", script.replace("\\\n", ""), re.M):
        _, unknown_arguments = build_parser().parse_known_args(shlex.split(line, comments=True))
        assert not [argument for argument in unknown_arguments if argument.startswith("--")], line


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if not re.search(rf"^#? ?\[*{name}\b", page, re.M)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S))
    assert [target for target in targets if not (page.parent / target).exists()] == []

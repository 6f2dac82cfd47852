import re
import shutil
from pathlib import Path

import pytest

TOOL_LIBRARY = Path(__file__).parents[2] / "tool_library"


@pytest.mark.parametrize(
    ("directory", "name", "argument", "expected"),
    [
        ("maths", "algebra", "2x = 9", "4.5"),
        ("units", "convert", "2 km to m", "2000"),
        ("date", "date", "2020-02-28 + 2 days", "2020-03-01"),
        ("text", "sort", "10 9", "9 10"),
    ],
)
def test_copied_tool_directory_works(run_art, directory, name, argument, expected):
    run_art("init")
    copy = Path(shutil.copytree(TOOL_LIBRARY / directory, f"tool_library/{directory}"))
    source = copy / f"{name}.py"
    source.write_text(re.sub(rf'(def |name="|tool_factory\("){name}\b', r"\1mine", source.read_text()))
    process = run_art("tools", "run", "mine", argument)
    assert process.stdout.strip() == expected, process.stderr

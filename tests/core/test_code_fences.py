import pytest

from art.core.code_fences import find_code_blocks, strip_code_fence


@pytest.mark.parametrize(
    "text", ["x + 1", "`x + 1`", "```x + 1```", "```python x + 1```", " ```c++\nx + 1\n  ```\n", "```\nx + 1"]
)
def test_strip_code_fence_returns_code(text):
    assert strip_code_fence(text) == "x + 1"


@pytest.mark.parametrize("text", ["SELECT `a` FROM `b`", "`a` + `b`", "print('```')"])
def test_strip_code_fence_keeps_inner_backticks(text):
    assert strip_code_fence(text) == text


def test_find_code_blocks_skips_prose_and_blank_blocks():
    assert find_code_blocks("Run:\n```py\na\n```\n```\n```\nThen:\n```\nb") == ["a\n", "b"]

"""Parametrizes tests over both sandbox runtimes."""

import pytest
from sandboxes import build_bubblewrap_tool, build_python_tool


@pytest.fixture(params=["wasm", "cpython"])
def build_tool(request):
    return build_python_tool if request.param == "wasm" else build_bubblewrap_tool

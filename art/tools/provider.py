"""The protocol for objects that supply tools."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from art.core.tool import Tool

if TYPE_CHECKING:
    from art.tools.factory import ToolFactory


@runtime_checkable
class ToolProvider(Protocol):
    """Supplies tools: a directory of tool files, an MCP server or a `DataSource`."""

    def get_tools(self) -> Sequence[Tool | ToolFactory]:
        """Return the current tools. A factory among them is called only if its name is enabled and not overridden."""

    def close(self) -> None:
        """Release connections and processes. A later tool call acquires them again."""

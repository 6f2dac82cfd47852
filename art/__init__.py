"""ART: a frozen model answers questions by writing programs of tool calls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from art.batch.rows import Row as Row
    from art.core.conversion import data_of as data_of
    from art.core.data_source import Mention as Mention
    from art.core.errors import ArtError as ArtError
    from art.core.errors import ModelError as ModelError
    from art.core.errors import SetupError as SetupError
    from art.core.errors import ToolError as ToolError
    from art.core.filesystem import cache_folder as cache_folder
    from art.core.filesystem import data_files as data_files
    from art.core.filesystem import file_stamp as file_stamp
    from art.core.filesystem import write_atomically as write_atomically
    from art.core.model import Embedder as Embedder
    from art.core.model import Finish as Finish
    from art.core.model import Message as Message
    from art.core.model import Model as Model
    from art.core.model import Request as Request
    from art.core.model import Usage as Usage
    from art.core.number_parsing import read_amount as read_amount
    from art.core.number_parsing import read_number as read_number
    from art.core.result import Result as Result
    from art.core.serialization import text_of as text_of
    from art.core.tool import Output as Output
    from art.core.tool import Tool as Tool
    from art.core.tool import ToolCall as ToolCall
    from art.core.transcript import Step as Step
    from art.improve.bootstrap import Lesson as Lesson
    from art.improve.draft import Draft as Draft
    from art.improve.terms.proposals import TermProposal as TermProposal
    from art.improve.tuning import Tuning as Tuning
    from art.library.task import Demonstration as Demonstration
    from art.models.scripted import ScriptedModel as ScriptedModel
    from art.retrieval.base import Retriever as Retriever
    from art.retrieval.vector_index import VectorIndex as VectorIndex
    from art.solver import Solver as Solver
    from art.sources.discovery import UserFiles as UserFiles
    from art.sources.discovery import within_limit as within_limit
    from art.sources.encoding import open_text as open_text
    from art.sources.tabular.csv import csv_rows as csv_rows
    from art.sources.tabular.sheet import Sheet as Sheet
    from art.sources.tabular.sheet import open_sheets as open_sheets
    from art.tools.context import ToolContext as ToolContext
    from art.tools.decorator import schema_tool as schema_tool
    from art.tools.decorator import tool as tool
    from art.tools.factory import ToolSetup as ToolSetup
    from art.tools.factory import tool_factory as tool_factory
    from art.tools.process_pool import run_isolated as run_isolated

# Names load on first use, so that `art --help` and worker processes import almost nothing.
_MODULES = {
    "sources.tabular.csv": ["csv_rows"],
    "batch.rows": ["Row"],
    "core.conversion": ["data_of"],
    "core.errors": ["ArtError", "ModelError", "SetupError", "ToolError"],
    "core.filesystem": ["cache_folder", "data_files", "file_stamp", "write_atomically"],
    "core.model": ["Embedder", "Finish", "Message", "Model", "Request", "Usage"],
    "core.number_parsing": ["read_amount", "read_number"],
    "core.result": ["Result"],
    "sources.tabular.sheet": ["Sheet", "open_sheets"],
    "sources.encoding": ["open_text"],
    "core.data_source": ["Mention"],
    "core.tool": ["Output", "Tool", "ToolCall"],
    "core.transcript": ["Step"],
    "sources.discovery": ["UserFiles", "within_limit"],
    "core.serialization": ["text_of"],
    "improve.draft": ["Draft"],
    "improve.bootstrap": ["Lesson"],
    "improve.terms.proposals": ["TermProposal"],
    "improve.tuning": ["Tuning"],
    "library.task": ["Demonstration"],
    "models.scripted": ["ScriptedModel"],
    "retrieval.base": ["Retriever"],
    "retrieval.vector_index": ["VectorIndex"],
    "solver": ["Solver"],
    "tools.context": ["ToolContext"],
    "tools.decorator": ["schema_tool", "tool"],
    "tools.factory": ["ToolSetup", "tool_factory"],
    "tools.process_pool": ["run_isolated"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'art' has no attribute {name!r}")
        return getattr(import_module(f"art.{_HOMES[name]}"), name)

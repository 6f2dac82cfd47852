"""A run that waits for approval, and its serialization as JSON data."""

import hashlib
import json
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

from art.core.errors import SetupError
from art.core.filesystem import get_data_directory
from art.core.model import Usage
from art.core.result import Result
from art.core.transcript import Transcript
from art.runtime.request import Options, parse_history
from art.tools.executor import Ledger

VERSION = 3
"""`art.project.migrations` converts earlier versions."""

_SERIALIZABLE_OPTIONS = (
    "task",
    "describe",
    "history",
    "choices",
    "allow_tools",
    "allow_tasks",
    "exclude_tasks",
    "temperature",
    "seed",
    "fallback",
)
_RESUPPLIED_OPTIONS = ("context", "answer_type")
"""Options that are not saved, and that the caller must pass again."""


def extract_paused_data(saved: Result | Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the paused run's data from a result, from its `to_dict()`, or from its `paused`."""
    data = saved.paused if isinstance(saved, Result) else saved.get("paused", saved)
    if not isinstance(data, Mapping) or "transcript" not in data:
        raise SetupError("This is not a run that waits for approval.")
    return data


@dataclass(frozen=True)
class PausedRun:
    id: str
    transcript: Transcript
    ledger: Ledger
    usage: Usage
    tool: str
    key: str
    """The ledger key of the pending call."""
    options: Options

    def to_dict(self) -> dict[str, Any]:
        options = _drop_unset_options(self.options)
        options["history"] = [{"program": turn.text} for turn in parse_history(self.options)]
        saved_options = {name: options[name] for name in _SERIALIZABLE_OPTIONS if name in options}
        return {
            "version": VERSION,
            "id": self.id,
            "transcript": self.transcript.to_dict(),
            "ledger": self.ledger.to_dict(),
            "usage": dict(vars(self.usage)),
            "tool": self.tool,
            "key": self.key,
            "options": json.loads(json.dumps(saved_options, default=list)),
            "needs": [name for name in _RESUPPLIED_OPTIONS if name in options],
        }

    @classmethod
    def load(cls, saved: Result | Mapping[str, Any], options: Options) -> Self:
        """Deserialize `saved`, which must have the current version. `options` override the saved options."""
        data = extract_paused_data(saved)
        if data.get("version") != VERSION:
            raise SetupError(f"The paused run has version {data.get('version')!r}, but {VERSION} is expected.")
        overrides = _drop_unset_options(options)
        for name in set(data["needs"]) - overrides.keys():
            raise SetupError(f"The run was started with {name}=, which cannot be saved: pass it again.")
        return cls(
            id=data["id"],
            transcript=Transcript.from_dict(data["transcript"]),
            ledger=Ledger.from_dict(data["ledger"]),
            usage=Usage(**data["usage"]),
            tool=data["tool"],
            key=data["key"],
            options=cast(Options, data["options"] | overrides),
        )

    @property
    def is_claimed(self) -> bool:
        """Whether this pause has been resumed on this machine."""
        return self._marker_path.exists()

    def claim_resumption(self, tool_names: Container[str]) -> None:
        """Create a marker file, so that each pause is resumed once on this machine and its call runs once."""
        for name in {self.tool, self.transcript.steps[-1].tool}:
            if name not in tool_names:
                raise SetupError(f"The run needs the tool '{name}': resume it with the tools that it started with.")
        self._marker_path.parent.mkdir(exist_ok=True)
        try:
            self._marker_path.touch(exist_ok=False)
        except FileExistsError:
            raise SetupError(f"Run {self.id} has been resumed already, and its call will not be made twice.") from None

    @property
    def _marker_path(self) -> Path:
        pause_id = f"{self.id} {self.key} {len(self.transcript.steps)}"
        return get_data_directory() / "resumed" / hashlib.sha256(pause_id.encode()).hexdigest()[:32]


def _drop_unset_options(options: Options) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}

"""The `[tools.sql]` table of art.toml."""

from typing import Literal

from pydantic import BaseModel, Field


class SqlSettings(BaseModel, extra="forbid"):
    timeout: float = Field(default=10, gt=0)

    # For files whose format is ambiguous.
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    totals: Literal["skip", "keep"] | None = None
    hidden: Literal["skip", "keep"] | None = None

    # For database servers.
    schemas: tuple[str, ...] | None = None
    schema_cache_seconds: float = Field(default=300, ge=0)
    sample_values: bool = True
    allowed_functions: tuple[str, ...] = ()

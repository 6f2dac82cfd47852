"""Answer extraction and scoring."""

"""Selects the demonstrations and tools for a question."""

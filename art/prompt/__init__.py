"""Prompt rendering within a token budget."""

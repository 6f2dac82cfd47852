"""Readers for the semantic models of other tools."""

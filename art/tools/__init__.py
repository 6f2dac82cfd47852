"""Defining, loading and running tools."""

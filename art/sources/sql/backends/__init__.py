"""Implementations of `SqlBackend`."""

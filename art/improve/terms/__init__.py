"""Deriving the terms of definitions.toml from corrections, demonstrations and other tools' files."""

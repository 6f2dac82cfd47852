"""Notations: the formats in which a model reads and writes programs."""

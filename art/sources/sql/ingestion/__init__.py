"""Conversion of tabular files to typed tables."""
